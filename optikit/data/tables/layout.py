"""What the first rows of a text file say about it: its separator, its header and its decimal mark."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from optikit.core.errors import InputError
from optikit.data.limits import MAX_COLUMNS
from optikit.data.names import tidy
from optikit.data.settings import TextSettings
from optikit.data.tables.numbers import looks_numeric, proven_marks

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
        raise InputError(f"header_row = {header_row}, but that row is empty")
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
            'header_row (0 for none); if the commas are decimal commas, set separator = ";"'
        )
    whole_pairs = width == 2 and all("".join(row).lstrip("-").isdigit() for row in filled)
    if whole_pairs and separator == "," and not settings.separator:
        raise InputError('row 1 may be two numbers or one with a decimal comma; set separator = "," or ";"')
    return 0


def _is_data(row: Row) -> bool:
    """Whether a row is all numbers, other than the 0, 1, 2, ... that stand in for names."""
    cells = [cell for cell in row if cell]
    counting = [[str(number) for number in range(start, start + len(cells))] for start in (0, 1)]
    return all(map(looks_numeric, cells)) and not (len(cells) > 2 and cells in counting)
