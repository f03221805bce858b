"""Which goals a number could be the threshold of."""

from collections.abc import Collection, Sequence

from optikit.intent import bounds, english, roles
from optikit.intent.refusals import IncompleteIntentError, listed, not_in_catalogue
from optikit.intent.slots import SURE, Perception, likely
from optikit.intent.utterance import Quantity, Utterance
from optikit.strategy import Goal


def goals(said: Utterance, quantity: Quantity, metrics: Collection[str], sensed: Perception) -> list[Goal]:
    found = []
    for name in _subjects(said, quantity, metrics):
        operator = bounds.operator(said, quantity, said.catalogue.metrics[name]) or _predicted(sensed)
        if operator and (threshold := value(said, quantity, name)) is not None:
            found.append(Goal.parse({"metric": name, "operator": operator, "value": threshold}))
    return found


def value(said: Utterance, quantity: Quantity, metric: str) -> float | None:
    """The number in the metric's unit, if it can be a threshold of that metric."""
    entry = said.catalogue.metrics[metric]
    # Nobody bounds a metric of milliseconds in minutes: that is a period, oddly put.
    is_period = (quantity.seconds or 0) >= 60 and entry.measure is not None and entry.measure.size < 1
    if is_period or bounds.is_change(said, quantity) or roles.time_role(said, quantity):
        return None
    return quantity.measured_as(entry)


def missing(
    said: Utterance, metric: str, entities: Collection[str], unplaced: Sequence[Quantity]
) -> IncompleteIntentError:
    cause = ""
    if unplaced and bounds.is_change(said, unplaced[0]):
        cause = f' ("{unplaced[0]}" is a change, not a level)'
    elif unplaced:
        cause = f' ("{unplaced[0]}" cannot be one)'
    return IncompleteIntentError(
        f"no threshold is given for {metric} on {listed(entities)}{cause}; "
        f'say, for example, "{sample(said, metric)}"',
        "threshold",
    )


def sample(said: Utterance, name: str) -> str:
    metric = said.catalogue.metrics[name]
    return f"keep {name} {'under' if metric.better == 'lower' else 'above'} 15 {metric.unit}".rstrip()


def _subjects(said: Utterance, quantity: Quantity, metrics: Collection[str]) -> Collection[str]:
    """The metrics in the number's own clause; else any, unless the clause is about something else."""
    words, mentions = bounds.clause(said, quantity), said.of_kind("metric")
    before = [mention.name for mention in mentions if mention.start in words]
    after = [mention.name for mention in mentions if 0 <= mention.start - quantity.end <= 1]  # "9 ms of lag"
    if before or after:
        return dict.fromkeys(before or after)
    telling = [at for at in words if said.is_strange(at) or _points_at_metric(said, at)]
    if telling and said.is_strange(telling[-1]) and bounds.is_compared(said, quantity):
        raise not_in_catalogue("metric", said.words[telling[-1]], said.catalogue.metrics)
    return metrics


def _points_at_metric(said: Utterance, position: int) -> bool:
    """As in "nudge this under 9 ms". In "jitter on this", it points at an entity."""
    return said.keys[position] in english.POINTERS and said.key_at(position - 1) not in english.PLACES


def _predicted(sensed: Perception) -> str | None:
    """Only speech loses a short word such as "under"."""
    sides = likely(sensed.chances, "bound", SURE) if sensed.transcript else []
    return {"below": "<", "above": ">"}[sides[0]] if len(sides) == 1 else None
