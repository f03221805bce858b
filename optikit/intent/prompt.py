"""What a language model is told: the catalogue, the words and the predicted slots."""

import json
from typing import Protocol

from optikit.intent.answers import NO_REQUEST, REQUEST, Schema
from optikit.intent.catalogue import Catalogue, Entry
from optikit.intent.slots import Chances, likely

Messages = list[dict[str, str]]

_RULES = f"""\
Translate a plant operator's words into a network strategy, in JSON.
The status is "{REQUEST}" if they want a goal met, and "{NO_REQUEST}" for a question, a report or chat. \
If a request lacks something, it is "unknown_entity", "unknown_metric" or "no_threshold".
Use only numbers that were said, in the metric's unit. The period is in seconds, with a null end if not said.
The slots are another model's guesses from the words, the voice and a picture.
"""
_ONLY_ASKED = "List only actions that were asked for. A parameter that was not said takes its default."
_PROPOSE = "If no action was asked for, choose the one that helps most. Parameters take their defaults."


class LanguageModel(Protocol):
    narrowed: bool  # whether its decoding is held to the very strategies that the inputs bear out

    def answer(self, messages: Messages, schema: Schema) -> str: ...


def conversation(words: str, chances: Chances, catalogue: Catalogue, *, propose: bool = False) -> Messages:
    system = "\n".join([_RULES + (_PROPOSE if propose else _ONLY_ASKED), *_described(catalogue)])
    return [{"role": "system", "content": system}, *_demonstration(catalogue), _question(words, chances)]


def _question(words: str, chances: Chances) -> dict[str, str]:
    slots = {slot: likely(chances, slot) for slot in chances}
    hint = f"\nSlots: {json.dumps(slots, ensure_ascii=False)}" if slots else ""
    return {"role": "user", "content": f"Words: {json.dumps(words, ensure_ascii=False)}{hint}"}


def _described(catalogue: Catalogue) -> list[str]:
    lines = ["Entities:", *(_line(name, entity) for name, entity in catalogue.entities.items()), "Metrics:"]
    for name, metric in catalogue.metrics.items():
        lines.append(_line(name, metric, metric.unit, f"{metric.better} is better"))
    lines.append("Actions:")
    for name, action in catalogue.actions.items():
        params = (
            f"{key} is {p}" + ("" if p.default is None else f", default {p.default:g}")
            for key, p in action.params.items()
        )
        lines.append(_line(name, action, *params))
    return lines


def _line(name: str, entry: Entry, *facts: str) -> str:
    aliases = f" ({', '.join(entry.aliases)})" if entry.aliases else ""
    return "; ".join(filter(None, [f"- {name}{aliases}", entry.description, *facts]))


def _demonstration(catalogue: Catalogue) -> Messages:
    entity, (name, metric) = next(iter(catalogue.entities)), next(iter(catalogue.metrics.items()))
    strategy = {
        "goals": [{"metric": name, "operator": "<", "value": 7}],
        "entities": [entity],
        "actions": [],
        "period": {"start": 0, "end": 120},
    }
    return [
        _question("nice weather today", {}),
        {"role": "assistant", "content": json.dumps({"status": NO_REQUEST, "strategy": None})},
        _question(f"{name} on {entity} under 7 {metric.unit} for two minutes", {}),
        {"role": "assistant", "content": json.dumps({"status": REQUEST, "strategy": strategy})},
    ]
