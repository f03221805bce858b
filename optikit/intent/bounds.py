"""On which side of a number the words want a metric to stay."""

from collections.abc import Mapping

from optikit.intent import english
from optikit.intent.catalogue import Metric
from optikit.intent.utterance import Quantity, Utterance

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_CLAUSE_ENDS = english.PAUSES | english.JOINTS - {"or"}


def clause(said: Utterance, quantity: Quantity) -> range:
    """The words that lead up to a number. A number with a unit of its own ends them, a period does not."""
    start = said.back_to(quantity.start, _CLAUSE_ENDS).start
    earlier = [q.end for q in said.quantities if q.end <= quantity.start and (q.seconds or 0) < 60]
    return range(max([start, *earlier]), quantity.start)


def is_compared(said: Utterance, quantity: Quantity) -> bool:
    return _comparison(said, quantity) is not None


def is_change(said: Utterance, quantity: Quantity) -> bool:
    """ "By 10%" and "2 ms lower" say how far to move, not where to end."""
    after = said.key_at(quantity.end)
    return said.key_at(quantity.start - 1) == "by" or after in ("lower", "higher", "faster", "less", "more")


def operator(said: Utterance, quantity: Quantity, metric: Metric) -> str | None:
    words = clause(said, quantity)
    better, worse = ("<", ">") if metric.better == "lower" else (">", "<")
    compared = _comparison(said, quantity)
    if compared is None:
        if _negations(said, words) or said.key_at(quantity.start - 1) not in english.TARGETS:
            return None
        verbs = [english.BOUNDS_EARLIER.get((word,)) for word in said.free_keys(words)]
        return next(filter(None, reversed(verbs)), f"{better}=")
    compared = compared.replace("better", better).replace("worse", worse)
    negated = _negations(said, words) or (compared[0] == worse and _negation_reaches(said, words))
    return _OPPOSITE[compared] if negated else compared


def _comparison(said: Utterance, quantity: Quantity) -> str | None:
    words = clause(said, quantity)
    before = [word for word in said.keys[words.start : words.stop] if word not in ("about", "around")]
    if found := _longest(english.BOUNDS_BEFORE, [tuple(before[-length:]) for length in range(5, 0, -1)]):
        return found
    after = said.keys[quantity.end : quantity.end + 2]
    next_number = any(quantity.end < q.start <= quantity.end + 2 for q in said.quantities)
    if not next_number and (found := _longest(english.BOUNDS_AFTER, [tuple(after), tuple(after[:1])])):
        return found
    return english.BOUNDS_EARLIER.get(tuple(before[-1:]))


def _longest(table: Mapping[tuple[str, ...], str], phrases: list[tuple[str, ...]]) -> str | None:
    return next((table[phrase] for phrase in phrases if phrase in table), None)


def _negations(said: Utterance, words: range) -> list[int]:
    """Where the words negate a bound. A "not" is spent on ruling out a name, or ended by a fresh verb."""
    ruled_out = (
        mention for mention in said.mentions if mention.kind != "metric" and said.is_excluded(mention)
    )
    spent = {said.before(mention.start, english.BEFORE_NAMES) for mention in ruled_out}
    return [
        at
        for at in words
        if said.keys[at] in english.NEGATIONS
        or (said.keys[at] == "from" and said.key_at(at + 1).endswith("ing"))
        if at not in spent and at not in said.mention_at
        if english.FRESH_DEMANDS.isdisjoint(said.keys[at + 2 : words.stop])
    ]


def _negation_reaches(said: Utterance, words: range) -> bool:
    """It does in "never let latency exceed 9 ms and loss exceed 2%". That of "no more than" does not."""
    earlier = _negations(said, said.back_to(words.start, english.SENTENCE_ENDS))
    has_own_verb = not english.DEMANDS.isdisjoint(said.free_keys(words))
    return not has_own_verb and any(said.key_at(at + 2) != "than" for at in earlier)
