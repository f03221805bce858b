"""Recordings from tables in which each row is an instant, or a run of instants to be joined to the next."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.files import DataFile
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.splits import rows_by_value
from optikit.data.tables.roles import assign_roles, good_rows, read_tables
from optikit.data.tables.table import Column, Table
from optikit.data.windows import Recording


def from_tables(
    files: list[DataFile], settings: DataSettings, reading: Reading
) -> tuple[list[tuple[DataFile, Recording]], list[str]]:
    """Each recording with its file, and the names of the channels."""
    table = read_tables(files, settings, reading)
    roles = assign_roles(table, settings, reading)
    if len(files) == 1 and not roles.label:
        raise InputError(
            "one file is a single class; name the label column, or give a folder", file=files[0].path
        )
    good = good_rows(table, roles, settings, reading)
    regression = settings.task == "regression"
    labels = table.names(roles.label) if roles.label and not regression else None
    owners = table.names(roles.owner) if roles.owner else None
    found = []
    for rows in recording_rows(table, [*roles.recording, *filter(None, [roles.owner])], labels, good):
        first, file = int(rows[0]), files[table.file_of[rows[0]]]
        values = np.stack([column.numbers[rows] for column in roles.numeric], axis=1)
        targets = roles.label.numbers[rows, None] if roles.label and regression else None
        if settings.join_rows:
            targets = None if targets is None else targets.repeat(values.shape[1], axis=0)
            values = values.reshape(-1, 1)
        label = file.label if labels is None else labels[first]
        owner = None if owners is None else owners[first]
        found.append((file, Recording(table.place(first), values, label, owner, targets)))
    return found, ["signal"] if settings.join_rows else [column.name for column in roles.numeric]


def recording_rows(
    table: Table, keys: list[Column], labels: NDArray[np.object_] | None, good: NDArray[np.bool_]
) -> Iterator[NDArray[np.int64]]:
    """The rows of each recording. Those of different recordings may alternate, as a logger writes them."""
    key = table.file_of
    for column in keys:
        codes, distinct = pd.factorize(column.texts)
        key = pd.factorize(key * len(distinct) + codes)[0]
    # A change of class or a dropped row ends a recording, since a window across either would be false.
    state = np.where(good, 0 if labels is None else pd.factorize(labels)[0], -1)
    for rows in rows_by_value(key):
        runs = np.split(rows, np.flatnonzero(np.diff(state[rows])) + 1)
        yield from (run for run in runs if good[run[0]])
