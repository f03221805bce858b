"""Names as people type them: tidied, compared and put in order."""

import re
import unicodedata
from collections.abc import Iterable

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u200b\ufeff]+")
_DIGITS = re.compile(r"([0-9]{1,100})")
_DECIMAL = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?")


def tidy(text: str) -> str:
    """One line with single spaces and composed accents."""
    return _BLANKS.sub(" ", unicodedata.normalize("NFC", text)).strip()


def folded(name: str) -> str:
    """What is left of a name without letter case, spaces and punctuation."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.\-]+", "", plain) or plain


def spelling_key(name: str) -> str:
    """The same for `Worn`, `worn` and `worn.`, but not for `pump 1.1` and `pump 11`."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names, with `pump 2` before `pump 10`."""
    return tuple(sorted(set(names), key=natural_key))


def natural_key(name: str) -> tuple[float, list[int | str], str]:
    parts = _DIGITS.split(name.casefold())
    value = float(name) if _DECIMAL.fullmatch(name) else float("inf")
    return value, [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def quoted(names: Iterable[object], most: int = 5) -> str:
    """A short list for a message."""
    names = list(names)
    shown = ", ".join(f'"{name!s:.60}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
