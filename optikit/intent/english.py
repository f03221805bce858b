"""English as a row of words, each number one word of digits, and the few that say what a number is for."""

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


def _words(text: str) -> frozenset[str]:
    return frozenset(map(key, text.split()))


def _operators(spellings: dict[str, str]) -> dict[tuple[str, ...], str]:
    return {
        tuple(map(key, phrase.split())): operator
        for operator, phrases in spellings.items()
        for phrase in phrases.split(",")
    }


# "better" and "worse" take their direction from the metric.
BOUNDS_BEFORE = _operators(
    {
        "<": "<, under, below, beneath, less than, lower than, fewer than, smaller than, shorter than",
        "<=": "<=, at most, up to, within, less than or equal to, at or below",
        ">": ">, over, above, beyond, past, exceed, exceeding, more than, higher than, greater than, "
        "larger than, longer than",
        ">=": ">=, at least, greater than or equal to, at or above",
        "better": "better than, faster than, quicker than",
        "worse": "worse than, slower than",
    }
)
BOUNDS_AFTER = _operators(
    {
        "<=": "or less, or lower, or below, or under, or fewer, at most, max, maximum, tops",
        ">=": "or more, or higher, or above, or over, at least, minimum",
        "better=": "or better, or faster",
    }
)
BOUNDS_EARLIER = _operators(
    {
        "<=": "cap, capped, limit, limited, ceiling, max, maximum, reduce, lower, cut, decrease, down",
        ">=": "floor, minimum, min, raise, increase, boost",
    }
)
TARGETS = _words("to at of")  # "set latency to 15 ms": that, or better
NEGATIONS = _words("not no never nor stop prevent avoid without")
EXCLUSIONS = _words("not never except excluding without no avoid")
CONDITIONS = _words("if when whenever unless")

DURATIONS = _words("for during next coming following first lasting")
HEDGES = _words("the about another at least most up to")  # between "for" and its duration
SPANS = _words("over within")
DELAYS = _words("in after")
CLOCK = _words("until till tonight tomorrow noon midnight overnight weekend shift")

DEMANDS = _words(
    "keep hold make ensure guarantee must should shall need want require required let please get bring set "
    "maintain allow allowed be stay remain cap limit reduce lower cut raise increase boost give stop prevent"
)
FRESH_DEMANDS = _words("keep hold make ensure guarantee")
REPORTS = _words("is are was were been had hit reached rose fell went stayed reported showed shows measured")
PRESENT = _words("is are")
AIMS = _words("target goal aim objective requirement budget threshold")
QUESTIONS = _words("what why where who which how is are was were did does has")
INQUIRIES = QUESTIONS | _words("show display plot chart list tell")  # as a first word

SENTENCE_ENDS = _words(". ? ! ;")
PAUSES = SENTENCE_ENDS | _words(", : but so while because")
JOINTS = _words("and or nor ,")
ARTICLES = _words("the a an our my its their")
BEFORE_NAMES = ARTICLES | _words("on for")
PLACES = _words("on for of at from to in")
POINTERS = _words("it this that these those them reading value gauge one")
ALL = _words("all every each whole entire")
DEVICES = _words("device entity entities machine node unit network plant equipment")

PLAIN = (
    frozenset(word for table in (BOUNDS_BEFORE, BOUNDS_AFTER, BOUNDS_EARLIER) for p in table for word in p)
    | NEGATIONS | EXCLUSIONS | CONDITIONS | DURATIONS | DELAYS | CLOCK | DEMANDS | REPORTS | QUESTIONS | AIMS
    | PAUSES | JOINTS | ARTICLES | PLACES | POINTERS | ALL | DEVICES
    | _words(
        "i we you do can could would will may have sure with by as then also too both always ever now today "
        "go going rise rising fall falling drop dropping climb well strictly just about around back starting "
        "per message traffic link connection picture photo image shown here there thanks average "
        "rest time moment further notice using via"
    )
)  # fmt: skip
