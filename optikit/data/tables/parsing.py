"""A CSV, TSV or Parquet file as a `Table`. We find the layout and keep count of the rows; pandas parses."""

import csv
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optikit.core.errors import InputError, located
from optikit.data.limits import MAX_COLUMNS, MAX_VALUES, check_values
from optikit.data.names import counted, folded, tidy
from optikit.data.reading import Reading
from optikit.data.settings import TextSettings
from optikit.data.tables.numbers import looks_numeric, proven_marks, read_numbers
from optikit.data.tables.table import Column, Table

_SAVE_AS_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".h5", ".hdf5"}
_PICKLES = {".pkl", ".pickle", ".joblib", ".pt", ".pth"}
_ARCHIVES = {".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z", ".rar"}
_SEPARATORS = "\t;|,"  # of two that fit alike, the earlier is less likely to be part of a cell
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 4_000_000
_HEAD_CELLS = 5_000

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    names: list[str]  # "" where a column has no name
    header_row: int  # counted from 1; 0 where there is none
    titles: int  # rows with text above the header


def find_layout(path: Path, settings: TextSettings) -> Layout:
    lines = _head(path, settings)
    separator = settings.separator or _likely_separator(lines)
    rows = [
        [] if number in settings.skip_rows else row for number, row in enumerate(_rows(lines, separator), 1)
    ]
    if not any(map(any, rows)):
        raise InputError("the file is empty")
    width = max(map(len, rows))
    if width > MAX_COLUMNS:
        raise InputError(f"the table has {width:,} columns and the limit is {MAX_COLUMNS:,}")
    header_row = (
        _header_row(rows, separator, settings) if settings.header_row is None else settings.header_row
    )
    if header_row and not any(map(any, rows[header_row - 1 : header_row])):
        raise InputError(f"header_row = {header_row}, but that row is empty", remedy="header_row")
    names = rows[header_row - 1] if header_row else [str(n + 1) for n in range(max(map(_filled_width, rows)))]
    cells = [cell for row in rows[header_row:] for cell in row][:_HEAD_CELLS]
    decimal = settings.decimal or ("," if proven_marks(cells) == {","} else ".")
    titles = sum(map(any, rows[: max(header_row - 1, 0)]))
    return Layout(separator, decimal, names + [""] * (width - len(names)), header_row, titles)


def _head(path: Path, settings: TextSettings) -> list[str]:
    lines: list[str] = []
    room = _HEAD_CHARACTERS
    with path.open(encoding=settings.encoding) as file:
        while len(lines) < _HEAD_ROWS + (settings.header_row or 0) and (line := file.readline(room)):
            room -= len(line)
            if room <= 0 and not lines:
                raise InputError(f"the first row is longer than the limit of {_HEAD_CHARACTERS:,} characters")
            if room <= 0:
                break
            lines.append(line)
    return lines


def _rows(lines: list[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    return [list(map(tidy, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def _likely_separator(lines: list[str]) -> str:
    """The separator that cuts most rows into equally many cells and, of two that do, more into numbers."""
    agreeing = {separator: _agreeing_rows(lines, separator) for separator in _SEPARATORS}
    rivals = [mark for mark, rows in agreeing.items() if rows and rows >= 0.6 * max(agreeing.values())]
    if len(rivals) < 2:
        return rivals[0] if rivals else ","

    def merit(separator: str) -> tuple[int, int]:
        cells = [cell for row in _rows(lines, separator)[-20:] for cell in row][-_HEAD_CELLS:]
        return sum(len(cell) for cell in cells if looks_numeric(cell)), agreeing[separator]

    return max(rivals, key=merit)


def _agreeing_rows(lines: list[str], separator: str) -> int:
    try:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # under a wrong separator, a long row is one cell too large to take
        return 0
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing if agreeing > 1 or len(lines) == 1 else 0


def _filled_width(row: Row) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell), default=0)


def _header_row(rows: list[Row], separator: str, settings: TextSettings) -> int:
    """The first row that names every column of the table. Only an index in front may go unnamed."""
    filled = [row for row in rows if any(row)]
    lower_half = filled[len(filled) // 2 :]
    width = Counter(map(_filled_width, lower_half)).most_common(1)[0][0]
    used = [column for column in range(width) if any(any(row[column : column + 1]) for row in lower_half)]
    needed = used[1:] or used
    whole = (n for n, row in enumerate(rows) if len(row) >= width and all(row[column] for column in needed))
    first = next(whole, rows.index(filled[0]))
    if not _is_data(rows[first]):
        return first + 1
    if above := [number for number, row in enumerate(rows[:first], 1) if any(row)]:
        raise InputError(
            f"row {above[-1]} does not name each of the {width} columns below it. Name them, or set "
            'header_row (0 for none); if the commas are decimal commas, set separator = ";"',
            remedy="header_row",
        )
    whole_pairs = width == 2 and all("".join(row).lstrip("-").isdigit() for row in filled)
    if whole_pairs and separator == "," and not settings.separator:
        raise InputError(
            'row 1 may be two numbers or one with a decimal comma; set separator = "," or ";"',
            remedy="separator",
        )
    return 0


def _is_data(row: Row) -> bool:
    """Whether a row is all numbers, other than the 0, 1, 2, ... that stand in for names."""
    cells = [cell for cell in row if cell]
    counting = [[str(number) for number in range(start, start + len(cells))] for start in (0, 1)]
    return all(map(looks_numeric, cells)) and not (len(cells) > 2 and cells in counting)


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
                'encoding (such as "cp1252", or "utf-16" for Excel\'s Unicode text)',
                remedy="encoding",
            ) from None
        except csv.Error as error:
            raise InputError(f"not a readable table: {error}") from None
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
    try:
        frame = _parse(path, layout, settings.encoding, as_text)
    except pd.errors.ParserError as error:
        raise InputError(
            _broken_row(path, layout, settings.encoding) or f"not a readable table: {error}"
        ) from None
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


def _parse(path: Path, layout: Layout, encoding: str, as_text: set[str]) -> pd.DataFrame:
    # pandas cannot take the separator for a decimal mark, and would take a point for one instead.
    clash = layout.separator == layout.decimal
    with path.open(encoding=encoding) as file:
        return pd.read_csv(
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


def _broken_row(path: Path, layout: Layout, encoding: str) -> str | None:
    """What pandas stumbled over, found by going through the file again."""
    number = 0
    with path.open(encoding=encoding) as file:
        lines = (" ".join(line.split()) for line in file) if layout.separator == " " else file
        rows = csv.reader(chain(lines, [""]), delimiter=layout.separator, skipinitialspace=True)
        try:
            for number, row in enumerate(rows, 1):
                if len(row) > len(layout.names):
                    advice = "a cell that holds the separator needs quotes"
                    return f"row {number}: has more cells than the header; {advice}"
        except csv.Error:  # the open quote has swallowed more than a cell may hold
            number, row = number + 1, ["..."]
    # The empty line that was added is a row of its own, unless a quote is still open.
    return f"row {number}: a quote is never closed; the file may be cut short" if row else None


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
                "Name the column, quote a cell that holds the separator, or set header_row",
                remedy="header_row",
            )
        reading.dropped.append(f"{table.paths[0].name}: the first column, an index with no name")
    columns = [column for column in table.columns if column.name]
    if not columns:
        raise InputError("no column has a name")
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise InputError(
            f'{count} columns are called "{name}"; rename them, or set header_row to the true header',
            remedy="header_row",
        )
    return Table(columns, table.paths, table.file_of, table.row_of)
