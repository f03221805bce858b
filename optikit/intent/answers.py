"""The JSON schemas in which a language model must answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from optikit.intent.catalogue import Catalogue, Parameter
from optikit.intent.evidence import Evidence

Schema = dict[str, Any]

REQUEST, NO_REQUEST = "request", "other"
STATUSES = (REQUEST, NO_REQUEST, "unknown_entity", "unknown_metric", "no_threshold")


def catalogue_schema(catalogue: Catalogue) -> Schema:
    """Any strategy for this plant, in the part of JSON Schema that OpenAI's strict mode takes."""
    number, nothing = {"type": "number"}, {"type": "null"}
    goal = _object(metric=_names(catalogue.metrics), operator=_names(["<", "<=", ">", ">="]), value=number)
    actions = [
        _object(type=_names([name]), params=_object(**{k: _number(p) for k, p in action.params.items()}))
        for name, action in catalogue.actions.items()
    ]
    strategy = _object(
        goals=_list(goal, 1, 2 * len(catalogue.metrics)),
        entities=_list(_names(catalogue.entities), 1, len(catalogue.entities)),
        actions=_list({"anyOf": actions} if actions else nothing, 0, len(actions)),
        period=_object(start=number, end={"anyOf": [number, nothing]}),
    )
    return _object(status=_names(STATUSES), strategy={"anyOf": [strategy, nothing]})


def evidence_schema(found: Evidence, *, propose: bool) -> Schema:
    """Only the strategies that the inputs bear out, and the answer that there is no request."""
    goals = [
        {"enum": [goal.model_dump() | {"value": plain(goal.value)} for goal in options]}
        for options in found.thresholds
    ]
    choices = [[_action(found, name) for name in found.actions]]
    if propose and not found.actions:
        choices = [[_action(found, name)] for name in proposals(found)] or choices
    period = found.period
    strategy = _object(
        goals={"type": "array", "prefixItems": goals, "items": False, "minItems": len(goals)},
        entities={"const": list(found.entities)},
        actions={"enum": choices},
        period={"const": {"start": plain(period.start), "end": period.end and plain(period.end)}},
    )
    refusal = {"const": {"status": NO_REQUEST, "strategy": None}}
    return {"anyOf": [_object(status={"const": REQUEST}, strategy=strategy), refusal]}


def proposals(found: Evidence) -> list[str]:
    """The actions that need no more than the inputs and the catalogue give, and that were not ruled out."""
    ruled_out = {mention.name for mention in found.said.of_kind("action")} - found.actions.keys()
    return [
        name
        for name, action in found.said.catalogue.actions.items()
        if name not in ruled_out and all(found.setting(name, key) is not None for key in action.params)
    ]


def plain(value: float) -> float:
    return int(value) if value == int(value) and abs(value) < 1e15 else value


def _action(found: Evidence, name: str) -> dict[str, Any]:
    params = found.said.catalogue.actions[name].params
    return {"type": name, "params": {key: plain(found.setting(name, key) or 0) for key in params}}


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _list(item: Schema, fewest: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}


def _names(names: Sequence[str] | Mapping[str, object]) -> Schema:
    return {"type": "string", "enum": list(names)}


def _number(parameter: Parameter) -> Schema:
    kind = "integer" if parameter.whole else "number"
    return {"type": kind, "minimum": plain(parameter.low), "maximum": plain(parameter.high)}
