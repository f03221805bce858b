"""A CSV, TSV or Parquet file as a `Table`. pandas parses; this module keeps count of the rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optikit.core.errors import InputError, located
from optikit.data.limits import MAX_VALUES, check_values
from optikit.data.names import counted, folded, tidy
from optikit.data.reading import Reading
from optikit.data.settings import TextSettings
from optikit.data.tables.layout import find_layout
from optikit.data.tables.numbers import read_numbers
from optikit.data.tables.table import Column, Table

_SAVE_AS_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".h5", ".hdf5"}
_PICKLES = {".pkl", ".pickle", ".joblib", ".pt", ".pth"}
_ARCHIVES = {".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z", ".rar"}


def read_table(
    path: Path, settings: TextSettings, reading: Reading, *, as_text: Collection[str] = ()
) -> Table:
    """The file's rows. Columns in `as_text` hold names, so that `007` stays `007`."""
    with located(path):
        _check_kind(path.suffix.lower())
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                columns, first_row = _read_parquet(path, settings), 1
            else:
                columns, first_row = _read_text(path, settings, reading, set(map(folded, as_text)))
        except OSError as error:
            raise InputError(error.strerror or str(error)) from None
        except UnicodeError:
            raise InputError(
                f"not {settings.encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, or set "
                'encoding (such as "cp1252", or "utf-16" for Excel\'s Unicode text)'
            ) from None
        except (csv.Error, pd.errors.ParserError) as error:
            raise InputError(_parser_problem(str(error))) from None
        rows = np.arange(len(columns[0].numbers)) + first_row
        table = Table(columns, [path], np.zeros(len(rows), np.int64), rows)
        return _named_columns(_filled_rows(table, settings, reading), reading)


def _check_kind(suffix: str) -> None:
    if suffix in _PICKLES:
        raise InputError(
            "pickles are never loaded, since one can run any code; save it as CSV, Parquet or .npz"
        )
    if suffix in _SAVE_AS_CSV:
        raise InputError(f"{suffix} files are not read; save the table as CSV or Parquet")
    if suffix in _ARCHIVES:
        raise InputError("this is an archive; unpack it first")


def _read_text(
    path: Path, settings: TextSettings, reading: Reading, as_text: set[str]
) -> tuple[list[Column], int]:
    layout = find_layout(path, settings)
    if layout.titles:
        reading.dropped.append(f"{path.name}: {counted(layout.titles, 'row')} above the header")
    if not layout.header_row:
        reading.notes.append(f"{path.name} has no header, so its columns are called 1, 2 and so on.")
    _check_size(path, len(layout.names))
    # pandas cannot take the separator for a decimal mark, and would take a point for one instead.
    clash = layout.separator == layout.decimal
    with path.open(encoding=settings.encoding) as file:
        frame = pd.read_csv(
            file,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal="." if clash else layout.decimal,
            header=None,
            names=list(range(len(layout.names))),
            skiprows=layout.header_row,
            dtype={at: object for at, name in enumerate(layout.names) if clash or folded(name) in as_text},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    columns = [
        _column(name, frame[at], settings.decimal, layout.decimal) for at, name in enumerate(layout.names)
    ]
    return columns, layout.header_row + 1


def _check_size(path: Path, width: int) -> None:
    """Short rows are padded, so a table can be far larger than its file."""
    if path.stat().st_size * width > MAX_VALUES:
        with path.open("rb") as file:
            rows = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
        check_values(rows * width, "use part of the file")


def _parser_problem(message: str) -> str:
    if match := re.search(r"Expected \d+ fields in line (\d+)", message):
        return f"row {match[1]}: has more cells than the header; a cell that holds the separator needs quotes"
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        return f"row {int(match[1]) + 1}: a quote is never closed; the file may be cut short"
    return f"not a readable table: {message.strip()}"


def _read_parquet(path: Path, settings: TextSettings) -> list[Column]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            check_values(file.metadata.num_rows * file.metadata.num_columns, "use part of the file")
            frame = file.read().replace_schema_metadata().to_pandas()
    except (pyarrow.ArrowException, UnicodeError):
        raise InputError("not a whole Parquet file; it may be damaged or cut short") from None
    if frame.empty:
        raise InputError("the table has no rows of data")
    return [
        _column(tidy(name), cells, settings.decimal, ".")
        for name, cells in frame.items()
        if not name.startswith("__index_level_")
    ]


def _column(name: str, cells: "pd.Series[Any]", stated: str | None, usual: str) -> Column:
    if cells.dtype.kind in "iuf":
        return Column(name, cells.to_numpy(np.float64, na_value=np.nan))
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise InputError(f'column "{name}" holds lists or records; give each number a column') from None
    texts = [*(tidy(str(cell)) for cell in distinct.tolist()), ""]  # an empty cell's code is -1
    numbers = np.array(read_numbers(texts, stated=stated, usual=usual))
    return Column(name, numbers[codes], np.array(texts, dtype=object)[codes])


def _filled_rows(table: Table, settings: TextSettings, reading: Reading) -> Table:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        empty &= column.empty
    skipped = np.isin(table.row_of, settings.skip_rows) & ~empty
    for rows, noun in ((empty, "empty row"), (skipped, "skipped row")):
        if rows.any():
            reading.dropped.append(f"{table.paths[0].name}: {counted(int(rows.sum()), noun)}")
    gone = empty | skipped
    if gone.all():
        raise InputError("the table has no rows of data")
    return table.take(~gone) if gone.any() else table


def _named_columns(table: Table, reading: Reading) -> Table:
    for position, column in enumerate(table.columns):
        if column.name or column.empty.all():
            continue
        if position:
            raise InputError(
                f"row {table.row_of[column.empty.argmin()]}: cell {position + 1} has no name in the header. "
                "Name the column, quote a cell that holds the separator, or set header_row"
            )
        reading.dropped.append(f"{table.paths[0].name}: the first column, an index with no name")
    columns = [column for column in table.columns if column.name]
    if not columns:
        raise InputError("no column has a name")
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise InputError(
            f'{count} columns are called "{name}"; rename them, or set header_row to the true header'
        )
    return Table(columns, table.paths, table.file_of, table.row_of)
