"""A request's words, with the catalogue's names and the quantities found in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from optikit.core.errors import InputError
from optikit.intent import english
from optikit.intent.catalogue import FILLERS, Catalogue, Kind, Measured
from optikit.intent.english import is_number, key, split
from optikit.intent.units import SECOND, Unit, leading_unit

MAX_CHARACTERS = 2000
_NEVER_NEGATIVE = ("time", "rate", "energy", "frequency")


@dataclass(frozen=True)
class Mention:
    kind: Kind
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Quantity:
    value: float
    unit: Unit | None
    start: int
    end: int

    def measured_as(self, entry: Measured) -> float | None:
        """The value in the entry's unit, or None if it is of another kind. A bare number fits anything."""
        if self.value < 0 and entry.measure and entry.measure.dimension in _NEVER_NEGATIVE:
            return None
        if self.unit is None:
            return self.value
        if entry.measure is None or entry.measure.dimension != self.unit.dimension:
            return None
        return self.unit.convert(self.value, entry.measure)

    @property
    def seconds(self) -> float | None:
        return self.unit.convert(self.value, SECOND) if self.unit and self.unit.dimension == "time" else None

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit.symbol if self.unit else ''}".rstrip()


class Utterance:
    def __init__(self, text: str, catalogue: Catalogue) -> None:
        check_length(text)
        self.catalogue, self.words = catalogue, split(text)
        self.keys = [key(word) for word in self.words]
        self.mention_at: dict[int, Mention] = {}
        self._find_mentions(["entity", "metric", "action"])
        self._find_mentions(["action"])  # "give the camera more bandwidth" has an entity inside its action
        self.mentions = sorted(set(self.mention_at.values()), key=lambda mention: mention.start)
        self.quantities = _with_times_added(self._find_quantities(), self.keys)

    def of_kind(self, kind: Kind) -> list[Mention]:
        return [mention for mention in self.mentions if mention.kind == kind]

    def kind_at(self, position: int) -> Kind | None:
        return mention.kind if (mention := self.mention_at.get(position)) else None

    def key_at(self, position: int) -> str:
        """Beyond either end stands a full stop."""
        return self.keys[position] if 0 <= position < len(self.keys) else "."

    def is_strange(self, position: int) -> bool:
        """Whether a word is neither the catalogue's nor one of the plain words of any request."""
        word = self.key_at(position)
        known = word in english.PLAIN or word in self.catalogue.parameter_words or position in self.mention_at
        return word.isalpha() and not known

    def before(self, position: int, skipping: Iterable[str] = ()) -> int:
        """The position of the nearest earlier word that is not among `skipping`."""
        skipped = frozenset(skipping)
        return next((at for at in range(position - 1, -1, -1) if self.keys[at] not in skipped), -1)

    def back_to(self, position: int, stops: frozenset[str]) -> range:
        """The words between `position` and the nearest earlier stop. A list of entities has no stops."""
        for at in range(position - 1, -1, -1):
            if self.keys[at] in stops and at not in self.mention_at and not self.joins_entities(at):
                return range(at + 1, position)
        return range(position)

    def joins_entities(self, position: int) -> bool:
        glue = english.JOINTS | english.BEFORE_NAMES
        after = next((at for at in range(position, len(self.keys)) if self.keys[at] not in glue), -1)
        sides = self.kind_at(self.before(position, glue)), self.kind_at(after)
        return self.key_at(position) in english.JOINTS and sides == ("entity", "entity")

    def free_keys(self, positions: Iterable[int]) -> list[str]:
        """Without the words inside names: the "drop" of "drop rate" is no verb."""
        return [self.keys[at] for at in positions if at not in self.mention_at]

    def is_excluded(self, mention: Mention) -> bool:
        word = self.key_at(self.before(mention.start, english.BEFORE_NAMES))
        return word in english.EXCLUSIONS or (word == "but" and "all" in self.keys[: mention.start])

    def _find_mentions(self, kinds: list[Kind]) -> None:
        meanings = self.catalogue.meanings
        longest = max(map(len, meanings))
        skipped = {at for at, word in enumerate(self.keys) if word in FILLERS or self.kind_at(at) == "entity"}
        for start in range(len(self.keys)):
            if start in skipped or start in self.mention_at:
                continue
            run = list(islice((at for at in range(start, len(self.keys)) if at not in skipped), longest))
            while run:
                meaning = meanings.get(tuple(self.keys[at] for at in run))
                if meaning and meaning[0] in kinds and self.mention_at.keys().isdisjoint(run):
                    mention = Mention(*meaning, start, run[-1] + 1)
                    self.mention_at |= dict.fromkeys(run, mention)
                    break
                run.pop()

    def _find_quantities(self) -> Iterator[Quantity]:
        for at, word in enumerate(self.words):
            if is_number(word) and at not in self.mention_at:
                unit, length = leading_unit(self.words[at + 1 :], self.catalogue.units)
                if unit is None and self.is_strange(at + 1):  # "15 volts" must not pass for 15 ms
                    unit, length = Unit(self.words[at + 1], "unknown"), 1
                yield Quantity(float(word), unit, at, at + 1 + length)


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the request has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")


def _with_times_added(quantities: Iterable[Quantity], keys: list[str]) -> list[Quantity]:
    """An hour and 30 minutes is one quantity."""
    joined: list[Quantity] = []
    for quantity in quantities:
        touching = joined and keys[joined[-1].end : quantity.start] in ([], ["and"])
        larger, smaller = (joined[-1].seconds or 0) if touching else 0, quantity.seconds or 0
        if larger >= 60 and 1 <= smaller < larger:
            joined[-1] = replace(joined[-1], value=larger + smaller, unit=SECOND, end=quantity.end)
        else:
            joined.append(quantity)
    return joined
