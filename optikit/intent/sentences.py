"""Templated sentences about a catalogue, each with what it means."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from optikit.intent.catalogue import Catalogue, Measured, spellings
from optikit.intent.phrasebook import Phrasebook
from optikit.intent.slots import Slot
from optikit.strategy import Strategy

Flaw = Literal["no threshold", "unknown entity", "unknown metric", "remark", "chatter"]
FLAWS: tuple[Flaw, ...] = ("no threshold", "unknown entity", "unknown metric", "remark", "chatter")
Item = TypeVar("Item")

_AMOUNTS = (2, 3, 5, 8, 10, 12, 15, 20, 25, 30, 40, 45, 60)
_DURATIONS = {"ten minutes": 600, "5 minutes": 300, "30 minutes": 1800, "two hours": 7200, "90 seconds": 90}


@dataclass
class Sentence:
    text: str = ""
    slots: dict[Slot, tuple[str, ...]] = field(default_factory=dict)
    strategy: Strategy | None = None  # None: the right answer is a refusal


class Writer:
    def __init__(self, catalogue: Catalogue, book: Phrasebook, random: np.random.Generator) -> None:
        self._catalogue, self._book, self._random = catalogue, book, random

    def write(
        self, *, flaw: Flaw | None = None, spoken: bool = False, shown: tuple[str, str] | None = None
    ) -> Sentence:
        """A request, or what `flaw` leaves of one. It only points at an entity that a picture has `shown`."""
        book = self._book
        if flaw == "chatter":
            return Sentence(self.pick(book.chatter).format(number=self.pick(_AMOUNTS)))
        simple = spoken or flaw is not None
        entities = [shown[0]] if shown else self._some(self._catalogue.entities, simple)
        metrics = [shown[1]] if shown else self._some(self._catalogue.metrics, simple)
        subject = " and ".join(f"the {self._called(name, self._catalogue.entities)}" for name in entities)
        templates = {"no threshold": book.vague_requests, "remark": book.remarks}.get(
            flaw or "", book.requests
        )
        template = self.pick(templates)
        goal, parts = self._goal(metrics[0], template, spoken)
        goals = [goal]
        if shown:
            subject = self.pick(book.pointers)
            parts["metric"] = "the reading" if self._random.random() < 0.5 else parts["metric"]
        if flaw == "unknown entity":
            subject, entities = f"the {self.stranger(book.strange_entities)}", []
        if flaw == "unknown metric":
            parts["metric"], metrics = self.stranger(book.strange_metrics), []
        text = template.format(entity=subject, **parts)
        for metric in metrics[1:] if "{bound}" in template else ():
            goal, parts = self._goal(metric, "", spoken)
            text, goals = self.pick(book.second_goals).format(goal=text, **parts), [*goals, goal]
        content: dict[str, Any] = {"goals": goals, "entities": entities}
        if flaw != "remark":
            text = self._with_action(self._with_period(text, content), content, spoken)
        slots: dict[Slot, tuple[str, ...]] = {
            "request": () if flaw == "remark" else ("yes",),
            "entity": tuple(entities),
            "metric": tuple(metrics[: len(goals)]) if "{metric}" in template else (),
            "bound": tuple({"<": "below", ">": "above"}[goal["operator"][0]] for goal in goals),
            "action": tuple(action["type"] for action in content.get("actions", ())),
        }
        if flaw in ("no threshold", "remark"):
            slots["bound"] = ()
        return Sentence(text, slots, None if flaw else Strategy.parse(content))

    def pick(self, options: Iterable[Item]) -> Item:
        listed = list(options)
        return listed[self._random.integers(len(listed))]

    def stranger(self, names: Iterable[str]) -> str:
        """One of `names` that shares no word with the catalogue."""
        known = {word for phrase in self._catalogue.meanings for word in phrase}
        return self.pick([name for name in names if name.split()[-1] not in known] or ["thingamajig"])

    def _some(self, names: Iterable[str], simple: bool) -> list[str]:
        count = 1 if simple or self._random.random() < 0.85 else 2
        return [str(name) for name in self._random.permutation(list(names))[:count]]

    def _called(self, name: str, entries: Any) -> str:
        names = spellings(name, entries[name])
        return names[0] if self._random.random() < 0.5 else self.pick(names)

    def _goal(self, name: str, template: str, spoken: bool) -> tuple[dict[str, Any], dict[str, str]]:
        metric, book = self._catalogue.metrics[name], self._book
        upper = (metric.better == "lower") == (self._random.random() < 0.85)  # a cap on throughput is rarer
        strict = "{breach}" not in template and self._random.random() < 0.7
        operator = ("<" if upper else ">") + ("" if strict else "=")
        bounds = {"<": book.below, "<=": book.at_most, ">": book.above, ">=": book.at_least}[operator]
        value = self.pick(_AMOUNTS)
        return {"metric": name, "operator": operator, "value": value}, {
            "metric": self._called(name, self._catalogue.metrics),
            "bound": self.pick(bounds),
            "breach": self.pick(book.rises if upper else book.falls),
            "amount": self._amount(value, metric, spoken),
        }

    def _amount(self, value: float, entry: Measured, spoken: bool) -> str:
        in_full = spoken or self._random.random() < 0.3
        return f"{value:g} {entry.measure.spoken if entry.measure and in_full else entry.unit}".rstrip()

    def _with_period(self, text: str, content: dict[str, Any]) -> str:
        if self._random.random() < 0.6:
            return text
        duration = self.pick(_DURATIONS)
        content["period"] = _DURATIONS[duration]
        return self.pick(self._book.periods).format(goal=text, duration=duration)

    def _with_action(self, text: str, content: dict[str, Any], spoken: bool) -> str:
        if not self._catalogue.actions or self._random.random() < 0.4:
            return text
        name = self.pick(self._catalogue.actions)
        action, params = self._catalogue.actions[name], {}
        said = self.pick(self._book.action_phrases.get(name) or spellings(name, action))
        for key, parameter in action.params.items():
            params[key] = parameter.default
            if parameter.default is None or self._random.random() < 0.25:
                drawn = self._random.uniform(parameter.low, parameter.high)
                near = (round(drawn), float(f"{drawn:.2g}"), parameter.high)
                params[key] = value = next(filter(parameter.allows, near), parameter.low)
                said = self.pick(self._book.settings).format(
                    action=said,
                    parameter=key.replace("_", " "),
                    amount=self._amount(value, parameter, spoken),
                )
        content["actions"] = [{"type": name, "params": params}]
        return self.pick(self._book.means).format(goal=text, action=said)
