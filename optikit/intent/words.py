"""English text as a row of words, in which every number is one word of digits."""

import re
import unicodedata
from collections.abc import Callable

from text_to_num import alpha2digit

_TIME = r"(?:second|minute|hour|day|week)"
_BEFORE_DIGITS = [
    (r"n['\u2019]t\b|(?<=\bcan)not\b|(?<=\bdo)nt\b", " not"),
    (r"['\u2019]s\b", ""),
    (r"\bsecond\b", "seconds"),  # or "thirty second" is the 32nd
    (r"\b(this|that|no) one\b", r"\1"),
    (r"\b(?:a )?quarter of an hour\b", "15 minutes"),
    (r"\bhalf an? ", "0.5 "),
    (r"(bits?|bytes?) a (?=second)", r"\1 per "),
    (rf"\b(?:an?|(?<=next )) ?(?={_TIME}s?\b)", "1 "),
    (r"\ba (?=hundred|thousand)", "one "),
]
_AFTER_DIGITS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\bpoint (?=\d)", "0."),
    (r"\b(\d+) and a half\b", r"\1.5"),
    (rf"\b(\d+) ({_TIME}s?) and a half\b", r"\1.5 \2"),
    (r"\bminus (?=\d)|\u2212", "-"),
    (r"(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])", lambda grouped: grouped[0].replace(",", "")),
    (r"(?<=\d),(?=\d)", "."),
    (r"\u2264|=<", "<="),
    (r"\u2265|=>", ">="),
]
_NUMBER = r"(?:(?<![\w.-])-)?(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d{1,2}(?!\d))?"
_WORD = re.compile(rf"\d+(?:st|nd|rd|th)\b|{_NUMBER}|[^\W\d_]+|[<>]=?|[%/,;:.?!]")


def split(text: str) -> list[str]:
    """The words and marks of `text`. Letter case stays, since `MB/s` is not `Mb/s`."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").replace("&", " and ").split())
    for pattern, replacement in _BEFORE_DIGITS:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    text = alpha2digit(text, "en", threshold=0)
    for pattern, rewriting in _AFTER_DIGITS:
        text = re.sub(pattern, rewriting, text, flags=re.IGNORECASE)
    return _WORD.findall(text)


def is_number(word: str) -> bool:
    return re.fullmatch(_NUMBER, word) is not None


def key(word: str) -> str:
    """The same for `Camera` and `cameras`."""
    word = word.casefold()
    return word.removesuffix("s") if len(word) > 3 else word
