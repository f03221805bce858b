"""What each column of a table is for: the label, an owner, a number, a category, or nothing."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.files import DataFile
from optikit.data.names import counted, folded, natural_key, quoted
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.tables.numbers import looks_numeric
from optikit.data.tables.parsing import read_table
from optikit.data.tables.table import NO_VALUE, Column, Table, join

MAX_CATEGORIES = 100

_COUNTERS = {
    "index",
    "idx",
    "id",
    "row",
    "no",
    "sample",
    "unnamed:0",
    "t",
    "time",
    "timestamp",
    "date",
    "datetime",
}


@dataclass(frozen=True)
class Roles:
    numeric: list[Column]
    categorical: list[Column]
    label: Column | None
    owner: Column | None
    recording: list[Column]


def read_tables(files: list[DataFile], settings: DataSettings, reading: Reading) -> Table:
    """All the files' rows as one table."""
    label = settings.label if settings.task == "classification" else None
    names = [name for name in (label, settings.owner, *settings.recording, *settings.categorical) if name]
    tables = [read_table(file.path, settings, reading, as_text=names) for file in files]
    if settings.columns and len(tables) > 1:
        tables = _common_columns(tables, [*settings.columns, *names, *filter(None, [settings.label])])
    table = join(tables)
    reading.rows = len(table)
    return table


def _common_columns(tables: list[Table], wanted: list[str]) -> list[Table]:
    """The tables without the columns that only some of them have, and that nothing asks for."""
    kept = set.intersection(*({folded(column.name) for column in table.columns} for table in tables))
    kept |= {folded(column.name) for table in tables for column in table.select(wanted)}
    return [replace(table, columns=[c for c in table.columns if folded(c.name) in kept]) for table in tables]


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant to hold numbers, though some cells may not."""
    if column.written is None:
        return True
    is_number = ~np.isnan(column.numbers)
    others = pd.Series(column.written[~is_number]).value_counts()
    words = [text for text in others.index if text.casefold() not in NO_VALUE and not looks_numeric(text)]
    doubtful = sum(map(looks_numeric, others.index))
    numbers = len(pd.unique(column.numbers[is_number])) + doubtful
    # A single number among words, as 0 among GET and POST, is one more category.
    if not words or numbers < 2:
        return not words and numbers > 0
    return numbers > len(words) or bool(others[words].sum() < 0.1 * len(is_number))


def assign_roles(table: Table, settings: DataSettings, reading: Reading) -> Roles:
    label = table.column(settings.label) if settings.label else None
    owner = table.column(settings.owner) if settings.owner else None
    recording = [table.column(name) for name in settings.recording]
    uses = dict.fromkeys(table.select(settings.ignore), "ignored") | dict.fromkeys(recording, "recording")
    uses |= {owner: "client" if settings.client else "group"} if owner else {}
    uses |= {label: "label"} if label else {}

    categorical = set(table.select(settings.categorical))
    numeric = {column for column in table.columns if column not in categorical and holds_numbers(column)}
    inputs = [column for column in _candidates(table, label, settings) if column not in uses]
    if not settings.columns:
        useless = {c: _why_useless(c, c in numeric, settings) for c in inputs if c not in categorical}
        uses |= {column: "dropped" for column, why in useless.items() if why}
        inputs = [column for column in inputs if column not in uses]
        for why in dict.fromkeys(filter(None, useless.values())):
            names = [column.name for column in useless if useless[column] == why]
            reading.dropped.append(f"{counted(len(names), 'column')} ({quoted(names)}): {why}")
    uses |= dict.fromkeys(inputs, "input")
    for column in table.columns:
        reading.column(column.name, "number" if column in numeric else "text", uses.get(column, "ignored"))

    if not inputs:
        left_out = f"; left out: {reading.dropped[-1]}" if reading.dropped else ""
        raise InputError(f"no column is left to learn from{left_out}", file=table.paths[0])
    if settings.window:
        return Roles(inputs, [], label, owner, recording)
    return Roles(
        [c for c in inputs if c in numeric], [c for c in inputs if c not in numeric], label, owner, []
    )


def _candidates(table: Table, label: Column | None, settings: DataSettings) -> list[Column]:
    if label and any("*" not in name and table.column(name) is label for name in settings.columns):
        raise InputError(f'"{label.name}" is the label, so it cannot be an input too', key="columns")
    if settings.columns or settings.join_rows:
        return table.select(settings.columns) or table.columns
    # By name, so that the order of a file's columns changes nothing.
    return sorted(table.columns, key=lambda column: natural_key(folded(column.name)))


def _why_useless(column: Column, numeric: bool, settings: DataSettings) -> str | None:
    if column.empty.all():
        return "empty"
    if not numeric:
        distinct = len(pd.unique(column.texts))
        if settings.window:
            return "text, and a signal is numbers"
        if distinct > min(MAX_CATEGORIES, max(len(column.texts) // 2, 5)):
            return "text that seldom repeats, like a name or a time; categorical keeps it"
        return "constant" if distinct == 1 else None
    values = column.numbers[~np.isnan(column.numbers)]
    if _is_counter(column.name, values, loosely=bool(settings.window) and not settings.join_rows):
        return "an index or a clock; columns keeps it"
    if not settings.join_rows and len(values) == len(column.numbers) and values.min() == values.max():
        return "constant"
    return None


def _is_counter(name: str, values: NDArray[np.float64], *, loosely: bool) -> bool:
    """Whether the values rise like an index or a clock, which may start again with each recording."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(values)
    if not len(steps):
        return folded(name) in _COUNTERS
    if folded(name) in _COUNTERS:
        return bool(np.mean(steps >= 0) >= 0.5 and np.mean(steps < 0) <= 0.2)
    return len(steps) >= 10 and bool(np.mean(steps > 0 if loosely else steps == 1) >= 0.98)


def good_rows(table: Table, roles: Roles, settings: DataSettings, reading: Reading) -> NDArray[np.bool_]:
    """The rows with every needed cell. Any other stops the reading, unless `drop_bad` is set."""
    numeric, named = list(roles.numeric), [*roles.categorical, *roles.recording]
    if roles.label:
        (numeric if settings.task == "regression" else named).append(roles.label)
    bad, problem = table.bad_cells(numeric, [*named, roles.owner] if roles.owner else named)
    if problem is None:
        return ~bad
    if problem.remedy == "categorical" and not settings.window:
        problem = InputError(
            f"{problem.cause} (if the column holds codes, set categorical)",
            file=problem.file,
            remedy="categorical",
        )
    if bad.all():
        cause = f"{problem.cause}; no row is whole, so leave the column out with ignore"
        raise InputError(cause, file=problem.file, remedy="ignore")
    reading.reject(int(bad.sum()), "row", problem, drop=settings.drop_bad)
    return ~bad
