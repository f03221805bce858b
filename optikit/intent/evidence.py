"""What the inputs really give: the only material from which a strategy may be made."""

from dataclasses import dataclass, field

from optikit.intent import bounds, roles, targets, thresholds
from optikit.intent.doubts import doubts, is_no_request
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
    if is_no_request(said, sensed):
        raise _no_intent(said)
    found = Evidence(said)
    found.metrics = _sourced([mention.name for mention in said.of_kind("metric")], sensed, "metric")
    _find_entities(sensed, found)
    named = [mention for mention in said.of_kind("action") if not said.is_excluded(mention)]
    found.actions = {mention.name: WORDS for mention in named}
    for quantity in said.quantities:
        _place(quantity, sensed, found)
    _check_has_threshold(found)
    if not found.actions and not said.of_kind("action"):
        found.actions = dict.fromkeys(likely(sensed.chances, "action", SURE), ALIGNER)
    _check_parameters(found)
    found.doubts += doubts(said, sensed, {goal.metric for options in found.thresholds for goal in options})
    return found


def _no_intent(said: Utterance) -> IncompleteIntentError:
    entity, metric = (next(iter(names)) for names in (said.catalogue.entities, said.catalogue.metrics))
    return IncompleteIntentError(
        "this asks for no goal to be met; say which metric should stay within which threshold on which "
        f'entity, as in "{thresholds.sample(said, metric)} on {entity}"',
        "intent",
    )


def _sourced(named: list[str], sensed: Perception, slot: Slot) -> dict[str, str]:
    """Words come first: a picture only fills a gap."""
    return dict.fromkeys(named, WORDS) or dict.fromkeys(likely(sensed.pictured, slot, SURE), PICTURE)


def _find_entities(sensed: Perception, found: Evidence) -> None:
    said, known = found.said, found.said.catalogue.entities
    groups = targets.entity_groups(said)
    found.entities = _sourced([name for group in groups for name in group], sensed, "entity")
    # In speech, a strange word beside a known name is more often a slip of the ear than another name.
    other = targets.lookalike(said) if groups else targets.stranger(said)
    if other and not (groups and sensed.transcript):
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
    elif not role and (goals := thresholds.goals(said, quantity, found.metrics, sensed)):
        found.thresholds.append(goals)
    else:
        found.unplaced.append(quantity)
        found.doubts.append(
            f'it is not clear what "{quantity}" is for; say "under 15 ms" or "for 10 minutes"'
        )


def _check_has_threshold(found: Evidence) -> None:
    said, known = found.said, found.said.catalogue.metrics
    if not found.metrics:
        raise IncompleteIntentError(f"no metric is named; the catalogue has {listed(known)}", "metric")
    loose = (thresholds.value(said, quantity, name) for quantity in found.unplaced for name in found.metrics)
    if not found.thresholds and all(value is None for value in loose):
        raise thresholds.missing(said, next(iter(found.metrics)), found.entities, found.unplaced)


def _check_parameters(found: Evidence) -> None:
    for action in found.actions:
        for name, parameter in found.said.catalogue.actions[action].params.items():
            if (value := found.setting(action, name)) is None:
                raise IncompleteIntentError(f'{action} needs "{name}", {parameter}', "parameter")
            if not parameter.allows(value):
                raise IncompleteIntentError(
                    f"the {name} of {action} should be {parameter}, not {value:g}", "parameter"
                )
