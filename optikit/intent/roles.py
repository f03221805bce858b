"""What a number may be for, other than a threshold: a reading, a time or an action's parameter."""

from typing import Literal

from optikit.intent import english
from optikit.intent.bounds import is_compared
from optikit.intent.catalogue import FILLERS
from optikit.intent.utterance import Quantity, Utterance


def is_reading(said: Utterance, quantity: Quantity) -> bool:
    """Whether the number is reported or asked about, as in "latency was 40 ms"."""
    sentence = said.back_to(quantity.start, english.SENTENCE_ENDS)
    if said.key_at(sentence.start) in english.QUESTIONS:
        return True
    stretch = said.back_to(quantity.start, english.PAUSES)
    words, is_purpose = (
        said.free_keys(stretch),
        said.keys[stretch.start - 1 : stretch.start + 1] == ["so", "that"],
    )
    if (
        english.REPORTS.isdisjoint(words)
        or is_purpose
        or any(_demands(words, at) for at in range(len(words)))
    ):
        return False
    # "Make sure that latency is under 9 ms, loss is under 2%" goes on demanding.
    demanded = not english.DEMANDS.isdisjoint(said.free_keys(sentence))
    return not (demanded and is_compared(said, quantity) and {"is", "are"} & set(words))


def _demands(words: list[str], position: int) -> bool:
    return words[position] in english.DEMANDS and words[position : position + 2] != ["lower", "than"]


def time_role(said: Utterance, quantity: Quantity) -> Literal["duration", "start"] | None:
    if quantity.unit is None or not quantity.seconds or quantity.unit.size < 1:
        return None
    cue = said.key_at(said.before(quantity.start, english.HEDGES))
    if cue in english.DURATIONS:
        return "duration"
    if cue in english.DELAYS:
        return "start"
    # "Within 2 hours" bounds no metric, unless the plant measures one in minutes or seconds.
    units = [metric.measure for metric in said.catalogue.metrics.values()]
    slow_metric = any(unit and unit.dimension == "time" and unit.size >= 1 for unit in units)
    return "duration" if cue in english.SPANS and quantity.seconds >= 60 and not slow_metric else None


def parameters(said: Utterance, quantity: Quantity) -> list[tuple[str, str]]:
    """The action and parameter whose name stands next to the number."""
    glue = FILLERS | {"to", "at", "of", "for", "on", ":"}
    telling = [at for at, word in enumerate(said.keys) if word not in glue and said.kind_at(at) != "entity"]
    before = tuple(said.keys[at] for at in telling if at < quantity.start)
    after = tuple(word for word in said.keys[quantity.end :] if word not in FILLERS)
    return [
        (action, name)
        for (action, name), phrases in said.catalogue.parameter_phrases.items()
        if quantity.measured_as(said.catalogue.actions[action].params[name]) is not None
        and any(phrase in (before[-len(phrase) :], after[: len(phrase)]) for phrase in phrases)
    ]
