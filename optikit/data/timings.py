"""A table of measured timings: one row for each client."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError
from optikit.data.limits import MAX_TIMINGS_BYTES, check_bytes
from optikit.data.names import folded, quoted
from optikit.data.reading import Reading
from optikit.data.settings import TextSettings
from optikit.data.tables.parsing import read_table
from optikit.data.tables.table import Column, Table
from optikit.data.units import SECONDS, split_unit

_HEADERS = {
    "client": ("client", "client name", "client id", "device", "device name", "name"),
    "edge": ("edge", "edge name", "edge id", "edge server", "gateway"),
    "step_time": ("step time", "step", "compute time"),
    "upload_time": ("upload time", "upload"),
}


@dataclass(frozen=True)
class Timings:
    """One entry for each client, in the file's order."""

    client_names: tuple[str, ...]
    edge_names: tuple[str, ...]
    step_time: tuple[float, ...]
    upload_time: tuple[float, ...]
    unit: str | None = None  # as a header such as `step time (ms)` gives it


def read_timings(path: Path, **text_settings: Any) -> Timings:
    """Read the columns client, edge, step time and upload time.

    `encoding`, `separator`, `decimal`, `header_row` and `skip_rows` settle a file that leaves doubt.
    """
    settings = TextSettings.parse({key: value for key, value in text_settings.items() if value is not None})
    if not path.is_file():
        raise InputError("no such file", file=path)
    check_bytes(path.stat().st_size, path, MAX_TIMINGS_BYTES)
    table = read_table(path, settings, Reading(), as_text=_HEADERS["client"] + _HEADERS["edge"])
    (clients, _), (edges, _), (steps, step_unit), (uploads, upload_unit) = (
        _find(table, key) for key in _HEADERS
    )
    if problem := table.bad_cells([steps, uploads], [clients, edges])[1]:
        raise problem
    for column in (steps, uploads):
        if column.numbers[row := int(column.numbers.argmin())] < 0:
            raise table.at(row).error(f'column "{column.name}" is negative: {column.texts[row]}')
    _check_once_each(table, clients)
    upload_times = uploads.numbers * _conversion(path, upload_unit, step_unit)
    return Timings(
        tuple(table.names(clients)),
        tuple(table.names(edges)),
        tuple(steps.numbers.tolist()),
        tuple(float(f"{time:.15g}") for time in upload_times),
        step_unit or upload_unit,
    )


def _find(table: Table, key: str) -> tuple[Column, str | None]:
    """The column that holds `key`, and the unit in its header."""
    headers = [(column, *split_unit(column.name)) for column in table.columns]
    for spelling in map(folded, _HEADERS[key]):
        found = [(column, unit) for column, name, unit in headers if folded(name) == spelling]
        if len(found) > 1:
            raise InputError(f"{key} could be any of {quoted(c.name for c, _ in found)}", file=table.paths[0])
        if found:
            return found[0]
    raise InputError(
        f'no column "{key}" among {quoted((c.name for c in table.columns), 10)}; '
        f"timings need {', '.join(_HEADERS)} (if the header was misread, set header_row or separator)",
        file=table.paths[0],
        remedy="header_row",
    )


def _conversion(path: Path, unit: str | None, wanted: str | None) -> float:
    if unit == wanted:
        return 1.0
    if unit not in SECONDS or wanted not in SECONDS:
        raise InputError(
            f"step time is in {wanted or 'no stated unit'} and upload time in "
            f"{unit or 'no stated unit'}; give both headers one of {', '.join(SECONDS)}, or neither",
            file=path,
        )
    return SECONDS[unit] / SECONDS[wanted]


def _check_once_each(table: Table, clients: Column) -> None:
    first_row: dict[str, int] = {}
    for row, name in enumerate(clients.texts):
        if (earlier := first_row.setdefault(name, row)) != row:
            raise table.at(row).error(
                f'client "{name}" is already in row {table.row_of[earlier]}; '
                "give one row for each client, such as the median of its measurements"
            )
