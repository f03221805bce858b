"""The few English words that decide what a number in a request is for."""

from optikit.intent.words import key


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
QUESTIONS = _words("what why where who which how is are was were did does has")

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
    | NEGATIONS | EXCLUSIONS | CONDITIONS | DURATIONS | DELAYS | CLOCK | DEMANDS | REPORTS | QUESTIONS
    | PAUSES | JOINTS | ARTICLES | PLACES | POINTERS | ALL | DEVICES
    | _words(
        "i we you do can could would will may have sure with by as then also too both always ever now today "
        "go going rise rising fall falling drop dropping climb well strictly just about around back starting "
        "per message traffic link connection picture photo image shown here there thanks target average "
        "rest time moment further notice using via"
    )
)  # fmt: skip
