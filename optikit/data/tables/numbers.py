"""Numbers as people write them: with a decimal point or comma, thousands marks, or in hexadecimal."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

_OTHER = {".": ",", ",": "."}


def _written_with(mark: str) -> re.Pattern[str]:
    point, thousands = re.escape(mark), f"[{_OTHER[mark]} ']"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?")


_NUMBER = {mark: _written_with(mark) for mark in _OTHER}
_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,16}")
# Four groups of digits are an IP address far more often than a number of billions.
_ADDRESS = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}")


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def marks_that_fit(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    text = _plain(text)
    return [] if _ADDRESS.fullmatch(text) else [mark for mark in _NUMBER if _NUMBER[mark].fullmatch(text)]


def looks_numeric(text: str) -> bool:
    return bool(marks_that_fit(text) or _HEXADECIMAL.fullmatch(text))


def proven_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some text needs: `0,5` proves the comma, and `1,234` proves nothing."""
    return {marks[0] for text in texts if len(marks := marks_that_fit(text)) == 1}


def read_numbers(texts: Sequence[str], *, stated: str | None, usual: str) -> list[float]:
    """One column's numbers, with NaN for text and for a number that could be read in two ways.

    `stated` is the user's decimal mark, and `usual` the one that the rest of the file suggests.
    """
    proven = {stated} if stated else proven_marks(texts)
    mark = next(iter(proven)) if len(proven) == 1 else usual
    # Only a number such as 1.234,5 shows that the 1.234 beside it has a thousands mark.
    sure = bool(stated) or any(
        "." in text and "," in text and _NUMBER[mark].fullmatch(text) for text in texts
    )
    return [_read(_plain(text), mark, sure=sure) for text in texts]


def _read(text: str, mark: str, *, sure: bool) -> float:
    if _HEXADECIMAL.fullmatch(text):
        return float(int(text, 16))
    if not _NUMBER[mark].fullmatch(text) or _ADDRESS.fullmatch(text):
        return math.nan
    if not sure and mark not in text and _EITHER_WAY.fullmatch(text):
        return math.nan
    return float(re.sub(f"[{_OTHER[mark]} ']", "", text).replace(",", "."))


def explain(text: str) -> tuple[str, str | None]:
    """Why a cell gave no number, to follow the column's name in a message, and the key that may mend it."""
    if not text:
        return "is empty", None
    if len(marks := marks_that_fit(text)) == 2 and _EITHER_WAY.fullmatch(_plain(text)):
        doubt = 'which may have a decimal or a thousands mark; set decimal = "," or "."'
    elif len(marks) == 1:
        doubt = "but other numbers have the other decimal mark; write them alike, or set decimal"
    elif marks:
        return f'holds "{text:.60}", which is not a finite number', None
    else:
        return f'holds "{text:.60}", which is not a number', "categorical"
    return f'holds "{text}", {doubt}', "decimal"
