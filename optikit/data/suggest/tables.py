"""Whether a table's rows are separate samples or a signal, and what follows from that."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optikit.data.files import ARRAYS, IMAGES, DataFile, find_files
from optikit.data.names import quoted
from optikit.data.readers.long_tables import recording_rows
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.suggest.suggestion import ENOUGH_HELD_OUT, Rows, Suggestion
from optikit.data.tables.roles import Roles, assign_roles, holds_numbers, read_tables
from optikit.data.tables.table import Column, Table

_LONG_RUN = 100  # rows
_WIDE = 256  # columns
_MOST_CLASSES = 50
_LAGS = 32


def suggest_for_tables(
    files: list[DataFile], settings: DataSettings, rows: Rows | None, suggestion: Suggestion
) -> None:
    table = read_tables(files, settings, Reading())
    roles = assign_roles(table, settings, Reading())
    if roles.label and _is_quantity(roles.label):
        reason = f'"{roles.label.name}" is predicted as a number; task = "classification" makes it classes.'
        suggestion.offer("task", "regression", reason)
    classified = suggestion.settings.get("task") != "regression"
    wide = len(roles.numeric) >= _WIDE and not roles.label
    if rows != "samples" and suggestion.settings.get("join_rows", wide):
        suggestion.offer("join_rows", True, "Each row is a stretch of signal that the next row continues.")
        suggestion.offer_windows((np.bincount(table.file_of) * len(roles.numeric)).tolist(), 1)
        return

    keys = roles.recording or [c for c in (*roles.numeric, *roles.categorical) if _names_recordings(c)]
    channels = [column for column in roles.numeric if column not in keys]
    labels = roles.label.texts if roles.label and classified else None
    every_key = [*keys, *filter(None, [roles.owner])]
    runs = list(recording_rows(table, every_key, labels, np.ones(len(table), bool)))
    if rows is None:
        rows, why = _judge(runs, channels) if classified else ("samples", "the label is a number")
        what = "consecutive instants of a signal" if rows == "signal" else "separate samples"
        other = "samples" if rows == "signal" else "signal"
        suggestion.reasons.append(f"The rows are read as {what}, because {why}; --rows {other} changes that.")
    if rows == "signal":
        _offer_recordings(keys, roles, suggestion)
        suggestion.offer_windows(list(map(len, runs)), max(len(channels), 1))
    else:
        _offer_shares(table, suggestion)


def survey(path: Path, settings: DataSettings) -> dict[str, Any] | None:
    """The columns of a single table whose label is yet to be named. None for any other data."""
    reading = Reading()
    files = find_files(path, settings, reading)
    if settings.label or len(files) > 1 or files[0].suffix in ARRAYS | IMAGES:
        return None
    table = read_tables(files, settings, reading)
    columns = [
        {"name": c.name, "type": "number" if holds_numbers(c) else "text", "values": len(pd.unique(c.cells))}
        for c in table.columns
    ]
    return asdict(reading) | {"columns": columns}


def _is_quantity(label: Column) -> bool:
    if not holds_numbers(label):
        return False
    values = pd.unique(label.numbers[np.isfinite(label.numbers)])
    return len(values) > _MOST_CLASSES or len(values) > max(10, len(label.numbers) // 5)


def _names_recordings(column: Column) -> bool:
    """Whether the column stays put for long stretches, or goes round as a logger polling machines does."""
    codes, distinct = pd.factorize(column.cells)
    if len(distinct) < 2 or len(codes) < _LONG_RUN * len(distinct):
        return False
    changes = np.flatnonzero(np.diff(codes)) + 1
    if np.diff(changes, prepend=0, append=len(codes)).min() >= _LONG_RUN // 2:
        return True
    return bool(
        np.mean(codes[len(distinct) :] == codes[: -len(distinct)]) > 0.98 and len(changes) > len(codes) / 2
    )


def _judge(runs: list[NDArray[np.int64]], channels: list[Column]) -> tuple[Rows, str]:
    if np.median(list(map(len, runs))) < _LONG_RUN:
        return "samples", "the label changes every few rows"
    if not channels or np.mean([_mostly_one_value(column) for column in channels[:_WIDE]]) > 0.5:
        return "samples", "most columns hold codes or flags, not measurements"
    longest = sorted(runs, key=len)[-9:]
    echoes = [any(_echoes(column.numbers[run[:5_000]]) for column in channels[:32]) for run in longest]
    if np.mean(echoes) < 0.5:
        return "samples", "a row says nothing about the next ones"
    return "signal", "the label holds for long runs in which rows depend on earlier ones"


def _mostly_one_value(column: Column) -> bool:
    return bool(
        np.bincount(pd.factorize(column.numbers, use_na_sentinel=False)[0]).max() > len(column.numbers) / 2
    )


def _echoes(values: NDArray[np.float64]) -> bool:
    """Whether some short lag has an autocorrelation that independent rows would not reach by chance."""
    values = values[np.abs(values) < 1e100]
    if len(values) <= _LAGS or values.min() == values.max():
        return False
    values = values - values.mean()
    strongest = max(abs(values[lag:] @ values[:-lag]) for lag in range(1, _LAGS + 1))
    return bool(strongest > max(0.1, 5 / np.sqrt(len(values))) * (values @ values))


def _offer_recordings(keys: list[Column], roles: Roles, suggestion: Suggestion) -> None:
    if not keys:
        return
    names = [column.name for column in keys]
    suggestion.offer(
        "recording", names, f"A recording is a run of rows with one label and one {quoted(names)}."
    )
    if roles.label and not roles.owner:
        for column in keys:
            pairs = pd.DataFrame({"group": column.cells, "label": roles.label.cells}).drop_duplicates()
            if len(pairs) >= 1.5 * pairs["group"].nunique():  # otherwise a client would see a single class
                suggestion.offer(
                    "group", column.name, f'Clients are given different values of "{column.name}".'
                )


def _offer_shares(table: Table, suggestion: Suggestion) -> None:
    if (share := float(f"{ENOUGH_HELD_OUT / len(table):.1g}")) < 0.1:
        suggestion.offer("validation", share)
        suggestion.offer("test", share)
