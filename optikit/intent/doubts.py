"""Whether words are a request at all, and what in them a strategy would drop without saying so."""

from collections.abc import Collection, Iterator

from optikit.intent import bounds, english, roles
from optikit.intent.slots import SURE, Perception, likely
from optikit.intent.utterance import Utterance


def is_no_request(said: Utterance, sensed: Perception) -> bool:
    """A report, a question, chat, or what the aligner is sure asks for nothing."""
    if not said.words:
        return False
    if sensed.chances.get("request", {}).get("yes", 1) < 1 - SURE:
        return True
    if not said.quantities:
        return said.keys[0] in english.QUESTIONS or not (said.mentions or sensed.pictured)
    if all(roles.is_reading(said, quantity) for quantity in said.quantities):
        return True
    return not (said.mentions or sensed.pictured or any(bounds.is_compared(said, q) for q in said.quantities))


def doubts(said: Utterance, sensed: Perception, bounded: Collection[str]) -> Iterator[str]:
    words = said.free_keys(range(len(said.keys)))
    for word in sorted(english.CONDITIONS.intersection(words)):
        yield f'a strategy has no "{word}"; say what should hold throughout'
    if not english.CLOCK.isdisjoint(words) and "further" not in words:
        yield 'a period counts from deployment, not by the clock; say "for 2 hours" or "in 5 minutes"'
    for mention in said.of_kind("metric"):
        only_reported = not english.REPORTS.isdisjoint(said.keys[mention.end : mention.end + 4])
        if mention.name not in bounded and not only_reported:
            yield f"{mention.name} has no threshold of its own"
    if not (_sounds_like_request(said) or likely(sensed.chances, "request", SURE)):
        yield 'it is not clear that this is a request; say "keep" or "must"'


def _sounds_like_request(said: Utterance) -> bool:
    """It has a word of demand, or is as bare as "camera latency under 9 ms"."""
    in_quantities = {at for quantity in said.quantities for at in range(quantity.start, quantity.end)}
    words = [at for at in range(len(said.keys)) if at not in in_quantities]
    demands = not english.DEMANDS.isdisjoint(said.free_keys(words)) or bool(said.of_kind("action"))
    return demands or not any(map(said.is_strange, words))
