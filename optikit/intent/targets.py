"""Which entities the words point at, and whether they name one that the plant does not have."""

from itertools import pairwise, takewhile

from optikit.intent import english
from optikit.intent.utterance import Mention, Utterance


def entity_groups(said: Utterance) -> list[tuple[str, ...]]:
    """The distinct lists of entities that are spoken of together, less those that are ruled out."""
    mentions = said.of_kind("entity")
    groups: list[list[Mention]] = []
    for mention in mentions:
        if groups and said.joins_entities(groups[-1][-1].end):
            groups[-1].append(mention)
        else:
            groups.append([mention])
    excluded = {mention.name for group in groups if said.is_excluded(group[0]) for mention in group}
    names = [[mention.name for mention in group] for group in groups]
    if any(first in english.ALL and second in english.DEVICES for first, second in _plain_pairs(said)):
        names.append(list(said.catalogue.entities))
    kept = (tuple(dict.fromkeys(name for name in group if name not in excluded)) for group in names)
    return list({frozenset(group): group for group in kept if group}.values())


def lookalike(said: Utterance) -> str | None:
    """A phrase that passes for a known entity, or hides beside one: "camera 2", "the thermal camera"."""
    for mention in said.of_kind("entity"):
        start, end = mention.start, mention.end
        if said.is_strange(start - 1) and said.key_at(start - 2) in english.ARTICLES | english.PLACES - {
            "to"
        }:
            return " ".join(said.words[start - 1 : end])
        if _is_label(said, end):
            return " ".join(said.words[start : end + 1])
        if stranger := _listed_after(said, end) or _listed_before(said, start):
            return stranger
    return None


def stranger(said: Utterance) -> str | None:
    """What stands where an entity would: "on the boiler"."""
    for at in range(len(said.keys)):
        previous = said.key_at(at - 1)
        if said.is_strange(at) and (
            previous in english.ARTICLES or previous in english.PLACES - {"to", "from"}
        ):
            return _strange_run(said, at)
    return None


def _plain_pairs(said: Utterance) -> list[tuple[str, str]]:
    words = said.free_keys(range(len(said.keys)))
    return list(pairwise(word for word in words if word not in ("the", "of")))


def _is_label(said: Utterance, position: int) -> bool:
    numbered = any(
        q.start == position and (q.unit is None or q.unit.dimension == "unknown") for q in said.quantities
    )
    word = said.words[position] if position < len(said.words) else ""
    return numbered or (len(word) == 1 and word.isalpha() and word not in ("a", "i", "I"))


def _listed_after(said: Utterance, end: int) -> str | None:
    """ "The camera and the boiler", but not "the camera and hurry up"."""
    if said.key_at(end) not in english.JOINTS:
        return None
    if said.key_at(end + 1) in english.ARTICLES and said.is_strange(end + 2):
        return _strange_run(said, end + 2)
    ends_there = said.key_at(end + 2) not in english.ARTICLES | english.POINTERS
    return (
        said.words[end + 1] if said.key_at(end) != "," and said.is_strange(end + 1) and ends_there else None
    )


def _listed_before(said: Utterance, start: int) -> str | None:
    joint = said.before(start, english.ARTICLES)
    if said.key_at(joint) not in english.JOINTS:
        return None
    run = list(takewhile(said.is_strange, range(joint - 1, -1, -1)))
    is_place = run and said.key_at(said.before(run[-1], english.ARTICLES)) in english.PLACES
    return _strange_run(said, run[-1]) if is_place else None


def _strange_run(said: Utterance, start: int) -> str:
    return " ".join(said.words[at] for at in takewhile(said.is_strange, range(start, start + 3)))
