"""Respelling a transcript. Wav2Vec2 spells by ear: "ultrasonic module" arrives as "ultrasanic madule"."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from optikit.intent import english
from optikit.intent.catalogue import Catalogue, spellings
from optikit.intent.english import is_number, key, split
from optikit.intent.slots import SURE, Chances, likely
from optikit.intent.units import PERIODS

_CLOSE = 0.8  # the share of letters in common from which words are taken for a name
_CLOSE_IF_EXPECTED = 0.6
_CLOSE_UNIT = 0.7
_CLOSE_OTHER_UNIT = 0.85  # a wrong prefix is wrong a thousandfold
_SOUNDS_LIKE = {"jewels": "joules", "jules": "joules", "hurts": "hertz", "bites": "bytes"}
_MIN_LETTERS = 5
_MAX_WORDS = 5
_KEPT_AT_EDGES = (
    english.NEGATIONS | {word for bound in english.BOUNDS_BEFORE for word in bound} | {"for", "and"}
)


def respell(transcript: str, catalogue: Catalogue, chances: Chances) -> str:
    """Respell near misses of names and units; farther ones if the aligner is sure. Numbers never change."""
    words = split(transcript)
    # A unit that the plant does not use still competes, but where it wins the words stay as heard.
    unusual = {unit.spoken for unit in catalogue.units if unit not in (*catalogue.own_units, *PERIODS)}
    matches = [
        (score, end - start, start, end, spelling, spelling not in unusual or ratio >= _CLOSE_OTHER_UNIT)
        for spelling, closeness, is_unit in _vocabulary(catalogue, chances)
        for score, ratio, start, end in _matches(words, spelling, closeness)
        if not is_unit or (start and is_number(words[start - 1]))
    ]
    taken: set[int] = set()
    # Counting letters that agree, less those that do not, lets a long name beat an exact part of itself.
    for _, _, start, end, spelling, sure in sorted(matches, key=lambda match: (-match[0], match[1:])):
        if taken.isdisjoint(range(start, end)):
            taken.update(range(start, end))
            if sure:
                words[start:end] = [spelling, *[""] * (end - start - 1)]
    return " ".join(filter(None, words))


def _vocabulary(catalogue: Catalogue, chances: Chances) -> Iterator[tuple[str, float, bool]]:
    for kind, entries in catalogue.entries.items():
        expected = likely(chances, kind, SURE)
        for name, entry in entries.items():
            for spelling in spellings(name, entry):
                yield spelling, _CLOSE_IF_EXPECTED if name in expected else _CLOSE, False
    for action in catalogue.actions.values():
        for name in action.params:
            yield name.replace("_", " "), _CLOSE, False
    for unit in catalogue.units:
        yield unit.spoken, _CLOSE_UNIT, True


def _matches(words: list[str], spelling: str, closeness: float) -> Iterator[tuple[float, float, int, int]]:
    wanted = [word.casefold() for word in split(spelling)]
    letters, labels = "".join(wanted), _labels(wanted)
    matcher = SequenceMatcher(None, "", letters, autojunk=False)
    for start in range(len(words)):
        for end in range(start + 1, min(start + len(wanted) + _MAX_WORDS - 2, len(words)) + 1):
            heard = words[start:end]
            edges = {key(heard[0]), key(heard[-1])} - set(map(key, wanted))
            if edges & _KEPT_AT_EDGES or any(map(is_number, set(heard) ^ set(wanted))) or labels - set(heard):
                continue
            matcher.set_seq1("".join(_SOUNDS_LIKE.get(word, word) for word in heard))
            needed = closeness if len(letters) >= _MIN_LETTERS else 1
            if matcher.real_quick_ratio() >= needed and (ratio := matcher.ratio()) >= needed:
                yield (ratio - 0.5) * ratio * len(letters), ratio, start, end


def _labels(words: list[str]) -> set[str]:
    """What alone tells "line a" from "line b" must be heard exactly."""
    return {word for word in words if len(word) == 1}
