"""Tables in which each row is a sample, with numeric and categorical columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.dataset import Dataset, build_dataset
from optikit.data.examples import Encode, Examples, Rows, scaled_arrays
from optikit.data.files import DataFile, label_files
from optikit.data.limits import check_values
from optikit.data.names import counted, in_order, quoted, spelling_key
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.splits import TRAIN
from optikit.data.tables.roles import Roles, assign_roles, good_rows, read_tables
from optikit.data.tables.table import Column, Table


def read(files: list[DataFile], settings: DataSettings, reading: Reading) -> Dataset:
    files = label_files(files, settings, reading)
    table = read_tables(files, settings, reading)
    roles = assign_roles(table, settings, reading)
    if len(files) == 1 and not roles.label:
        names = quoted((column.name for column in table.columns), 10)
        raise InputError(f"label should name the column to predict, one of {names}", file=files[0].path)
    if roles.label is None:
        targets: NDArray[Any] = np.array([file.label for file in files], dtype=object)[table.file_of]
    else:
        targets = roles.label.numbers[:, None] if settings.task == "regression" else table.names(roles.label)
    kept = _distinct_rows(
        table, targets, np.flatnonzero(good_rows(table, roles, settings, reading)), settings, reading
    )
    if settings.split != "time":
        kept = _in_content_order(kept, roles, targets)
    if settings.task == "classification":
        _note_giveaways(roles, targets, kept, reading)
    examples = Examples(
        "table",
        "row",
        lambda index: table.at(kept[index]),
        partial(
            _fit, [c.take(kept) for c in roles.numeric], [c.take(kept) for c in roles.categorical], settings
        ),
        targets[kept],
        table.names(roles.owner)[kept].tolist() if roles.owner else None,
        np.array([file.split or TRAIN for file in files])[table.file_of[kept]],
    )
    return build_dataset(examples, settings, reading)


def _row_hashes(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    frame = pd.DataFrame({at: pd.Series(cells, dtype=cells.dtype) for at, cells in enumerate(columns)})
    return np.asarray(pd.util.hash_pandas_object(frame, index=False), np.uint64)


def _distinct_rows(
    table: Table, targets: NDArray[Any], rows: Rows, settings: DataSettings, reading: Reading
) -> Rows:
    """A row that is repeated whole could otherwise be both trained and tested on."""
    cells = [column.cells for column in table.columns]
    repeats = pd.Series(_row_hashes([targets.ravel(), *cells])[rows]).duplicated().to_numpy()
    if not repeats.any():
        return rows
    found = f"{counted(int(repeats.sum()), 'duplicate row')}, first {table.place(rows[repeats.argmax()])}"
    if not settings.drop_duplicates:
        reading.notes.append(f"Kept {found}.")
        return rows
    reading.dropped.append(f"{found}; drop_duplicates = false keeps them")
    return rows[~repeats]


def _categories(column: Column) -> NDArray[np.object_]:
    """Each cell's category, however it is spelt."""
    codes, distinct = pd.factorize(column.texts)
    return np.array([spelling_key(text) for text in distinct], dtype=object)[codes]


def _in_content_order(rows: Rows, roles: Roles, targets: NDArray[Any]) -> Rows:
    """An order, and so a split, that renaming files or sorting their rows leaves alone."""
    with np.errstate(over="ignore"):
        cells: list[NDArray[Any]] = [column.numbers.astype(np.float32) + 0 for column in roles.numeric]
    cells += [_categories(column) for column in [*roles.categorical, *filter(None, [roles.owner])]]
    return rows[np.argsort(_row_hashes([targets.ravel(), *cells])[rows], kind="stable")]


def _note_giveaways(roles: Roles, targets: NDArray[Any], rows: Rows, reading: Reading) -> None:
    """Point out a column that merely restates the label, as `Attack_label` does `Attack_type`."""
    labels, classes = pd.factorize(targets[rows])
    for column in [*roles.numeric, *roles.categorical]:
        codes, values = pd.factorize(column.cells[rows])
        if 1 < len(values) <= min(100, len(rows) // 10):
            pairs = len(pd.unique(codes * len(classes) + labels))
            if pairs == max(len(values), len(classes)):
                reading.warnings.append(f'column "{column.name}" gives the label away; ignore leaves it out')


def _fit(
    numeric: list[Column], categorical: list[Column], settings: DataSettings, train: Rows
) -> tuple[Encode, dict[str, Any]]:
    """Numbers are standardised, and each category seen in training gets a value that is 0 or 1."""
    cells = {column.name: _categories(column) for column in categorical}
    categories = {name: list(in_order(pd.unique(own[train]))) for name, own in cells.items()}
    width = len(numeric) + sum(map(len, categories.values()))
    check_values(len([*numeric, *categorical][0].numbers) * width, "leave out columns with many categories")
    scale, described = None, {"scaling": None}
    if numeric:
        numbers = np.stack([column.numbers for column in numeric], axis=1)
        scale, described = scaled_arrays(numbers, settings.compression)(train)

    def encode(rows: Rows) -> NDArray[np.float32]:
        inputs = np.zeros((len(rows), width), np.float32)
        if scale:
            inputs[:, : len(numeric)] = scale(rows)
        start = len(numeric)
        for name, known in categories.items():
            position = pd.Index(known, dtype=object).get_indexer(pd.Index(cells[name][rows], dtype=object))
            inputs[np.flatnonzero(position >= 0), start + position[position >= 0]] = 1
            start += len(known)
        return inputs

    return encode, {"numeric": [column.name for column in numeric], "categories": categories, **described}
