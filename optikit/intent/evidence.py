"""What the inputs really give: the only material from which a strategy may be made."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from optikit.intent import bounds, english, roles, targets
from optikit.intent.refusals import IncompleteIntentError, listed, not_in_catalogue
from optikit.intent.slots import SURE, Perception, Slot, likely
from optikit.intent.utterance import Quantity, Utterance
from optikit.strategy import Goal, Period

WORDS, PICTURE, ALIGNER = "the words", "the picture", "the aligner"


@dataclass
class Evidence:
    """Each name comes with its source. A doubt is a passage that these rules cannot read in one way."""

    said: Utterance
    entities: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, str] = field(default_factory=dict)
    actions: dict[str, str] = field(default_factory=dict)
    thresholds: list[list[Goal]] = field(default_factory=list)  # for each number, the goals it could be
    params: dict[tuple[str, str], float] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    readings: list[Quantity] = field(default_factory=list)
    unplaced: list[Quantity] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def period(self) -> Period:
        start, duration = self.times.get("start", 0.0), self.times.get("duration")
        return Period.parse({"start": start, "end": None if duration is None else start + duration})

    def setting(self, action: str, name: str) -> float | None:
        """A parameter's value as said, or else its default."""
        return self.params.get((action, name), self.said.catalogue.actions[action].params[name].default)


def gather(said: Utterance, sensed: Perception) -> Evidence:
    """Read the inputs, or raise an `IncompleteIntentError` that says what no model could make up for."""
    found = Evidence(said)
    found.metrics = _sourced([mention.name for mention in said.of_kind("metric")], sensed, "metric")
    _check_is_request(sensed, found)
    _find_entities(sensed, found)
    named = [mention for mention in said.of_kind("action") if not said.is_excluded(mention)]
    found.actions = {mention.name: WORDS for mention in named}
    for quantity in said.quantities:
        _place(quantity, sensed, found)
    _check_has_threshold(found)
    if not found.actions and not said.of_kind("action"):
        found.actions = dict.fromkeys(likely(sensed.chances, "action", SURE), ALIGNER)
    _check_parameters(found)
    found.doubts += _loose_ends(found)
    return found


def _loose_ends(found: Evidence) -> Iterator[str]:
    """Whatever was said that a strategy would otherwise drop without a word."""
    said = found.said
    words = said.free_keys(range(len(said.keys)))
    for word in sorted(english.CONDITIONS.intersection(words)):
        yield f'a strategy has no "{word}"; say what should hold throughout'
    if not english.CLOCK.isdisjoint(words) and "further" not in words:
        yield 'a period counts from deployment, not by the clock; say "for 2 hours" or "in 5 minutes"'
    bounded = {goal.metric for options in found.thresholds for goal in options}
    for mention in said.of_kind("metric"):
        if mention.name not in bounded and english.REPORTS.isdisjoint(
            said.keys[mention.end : mention.end + 4]
        ):
            yield f"{mention.name} has no threshold of its own"


def _sourced(named: list[str], sensed: Perception, slot: Slot) -> dict[str, str]:
    """Words come first: a picture only fills a gap."""
    return dict.fromkeys(named, WORDS) or dict.fromkeys(likely(sensed.pictured, slot, SURE), PICTURE)


def _check_is_request(sensed: Perception, found: Evidence) -> None:
    said = found.said
    only_readings = said.quantities and all(roles.is_reading(said, q) for q in said.quantities)
    asks = not said.quantities and said.key_at(0) in english.QUESTIONS
    doubted = said.words and sensed.chances.get("request", {}).get("yes", 1) < 1 - SURE
    if only_readings or asks or doubted or not (said.mentions or found.metrics or _bounded(said)):
        entity, metric = (next(iter(names)) for names in (said.catalogue.entities, said.catalogue.metrics))
        raise IncompleteIntentError(
            "this asks for no goal to be met; say which metric should stay within which threshold on which "
            f'entity, as in "{_sample(said, metric)} on {entity}"',
            "intent",
        )


def _bounded(said: Utterance) -> bool:
    return any(bounds.is_compared(said, quantity) for quantity in said.quantities)


def _sample(said: Utterance, name: str) -> str:
    metric = said.catalogue.metrics[name]
    return f"keep {name} {'under' if metric.better == 'lower' else 'above'} 15 {metric.unit}".rstrip()


def _find_entities(sensed: Perception, found: Evidence) -> None:
    said, known = found.said, found.said.catalogue.entities
    groups = targets.entity_groups(said)
    found.entities = _sourced([name for group in groups for name in group], sensed, "entity")
    # In speech, a strange word is more often a slip of the ear than a name.
    if not sensed.transcript and (other := targets.lookalike(said) if groups else targets.stranger(said)):
        raise not_in_catalogue("entity", other, known)
    if not found.entities or (not groups and said.of_kind("entity")):
        unseen = ", and the picture shows none for certain" if sensed.pictured else ""
        raise IncompleteIntentError(
            f"no entity is named{unseen}; the catalogue has {listed(known)}", "entity"
        )
    if len(groups) > 1:
        apart = " and of ".join(map(listed, groups[:2]))
        found.doubts.append(
            f"it speaks of {apart} apart, and a strategy's goals hold for all of its entities; "
            "list them together, or make a request for each"
        )


def _place(quantity: Quantity, sensed: Perception, found: Evidence) -> None:
    said = found.said
    role, parameters = roles.time_role(said, quantity), roles.parameters(said, quantity)
    parameters = [pair for pair in parameters if pair[0] in found.actions] or parameters
    has_metric = any(said.kind_at(at) == "metric" for at in bounds.clause(said, quantity))
    is_goal = has_metric and bounds.is_compared(said, quantity)
    if roles.is_reading(said, quantity):
        found.readings.append(quantity)
    elif role and role not in found.times:
        found.times[role] = quantity.seconds or 0.0
    elif len(parameters) == 1 and parameters[0] not in found.params and not is_goal:
        action, name = parameters[0]
        found.params[action, name] = quantity.measured_as(said.catalogue.actions[action].params[name]) or 0
        found.actions.setdefault(action, WORDS)
    elif not role and (goals := _goals(quantity, sensed, found)):
        found.thresholds.append(goals)
    else:
        found.unplaced.append(quantity)
        found.doubts.append(
            f'it is not clear what "{quantity}" is for; say "under 15 ms" or "for 10 minutes"'
        )


def _goals(quantity: Quantity, sensed: Perception, found: Evidence) -> list[Goal]:
    said, goals = found.said, []
    if bounds.is_change(said, quantity):
        return []
    for name in _subjects(quantity, sensed, found):
        metric = said.catalogue.metrics[name]
        operator = bounds.operator(said, quantity, metric) or _predicted_operator(sensed)
        if operator and (value := quantity.measured_as(metric)) is not None:
            goals.append(Goal.parse({"metric": name, "operator": operator, "value": value}))
    return goals


def _subjects(quantity: Quantity, sensed: Perception, found: Evidence) -> list[str]:
    """The metrics in the number's own clause; else any, unless the clause is about something else."""
    said, words = found.said, bounds.clause(found.said, quantity)
    own = [m.name for m in said.of_kind("metric") if m.start in words]
    own = own or [
        m.name for m in said.of_kind("metric") if 0 <= m.start - quantity.end <= 1
    ]  # "9 ms of delay"
    if own:
        return list(dict.fromkeys(own))
    # "Nudge this under 9 ms" points at a metric, and "jitter on this" at an entity.
    pointers = {at for at in words if said.keys[at] in english.POINTERS}
    telling = [
        at
        for at in words
        if said.is_strange(at) or (at in pointers and said.key_at(at - 1) not in english.PLACES)
    ]
    if telling and said.is_strange(telling[-1]) and bounds.is_compared(said, quantity):
        raise not_in_catalogue("metric", said.words[telling[-1]], said.catalogue.metrics)
    return list(found.metrics)


def _predicted_operator(sensed: Perception) -> str | None:
    """Only speech loses a short word such as "under"."""
    sides = likely(sensed.chances, "bound", SURE) if sensed.transcript else []
    return {"below": "<", "above": ">"}[sides[0]] if len(sides) == 1 else None


def _check_has_threshold(found: Evidence) -> None:
    said, metrics = found.said, found.said.catalogue.metrics
    if not found.metrics:
        raise IncompleteIntentError(f"no metric is named; the catalogue has {listed(metrics)}", "metric")
    if found.thresholds or any(
        usable(q, name, said) is not None for q in found.unplaced for name in found.metrics
    ):
        return
    name, cause = next(iter(found.metrics)), ""
    if found.unplaced:
        changes = bounds.is_change(said, found.unplaced[0])
        problem = (
            "is a change, not a level" if changes else f"cannot be put in {metrics[name].unit or 'its unit'}"
        )
        cause = f' ("{found.unplaced[0]}" {problem})'
    raise IncompleteIntentError(
        f"no threshold is given for {name} on {listed(found.entities)}{cause}; say, for example, "
        f'"{_sample(said, name)}"',
        "threshold",
    )


def usable(quantity: Quantity, metric: str, said: Utterance) -> float | None:
    """The threshold that a number would be for this metric, if it can be one."""
    if bounds.is_change(said, quantity) or roles.time_role(said, quantity):
        return None
    return quantity.measured_as(said.catalogue.metrics[metric])


def _check_parameters(found: Evidence) -> None:
    for action in found.actions:
        for name, parameter in found.said.catalogue.actions[action].params.items():
            if (value := found.setting(action, name)) is None:
                raise IncompleteIntentError(f'{action} needs "{name}", {parameter}', "parameter")
            if not parameter.allows(value):
                raise IncompleteIntentError(
                    f"the {name} of {action} should be {parameter}, not {value:g}", "parameter"
                )
