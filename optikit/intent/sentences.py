"""Templated sentences about a catalogue, each with what it means, and the phrasebook that they come from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from optikit.intent.catalogue import Catalogue, Measured, spellings
from optikit.intent.slots import Slot
from optikit.strategy import Strategy

Templates = tuple[str, ...]
Flaw = Literal["no threshold", "unknown entity", "unknown metric", "remark", "chatter"]
FLAWS: tuple[Flaw, ...] = ("no threshold", "unknown entity", "unknown metric", "remark", "chatter")
Item = TypeVar("Item")

_AMOUNTS = (2, 3, 5, 8, 10, 12, 15, 20, 25, 30, 40, 45, 60)
_DURATIONS = {"ten minutes": 600, "5 minutes": 300, "30 minutes": 1800, "two hours": 7200, "90 seconds": 90}


@dataclass(frozen=True)
class Phrasebook:
    """The templates, and the voices that speak them."""

    requests: Templates = (
        "keep {metric} on {entity} {bound} {amount}",
        "keep {entity} {metric} {bound} {amount}",
        "{metric} of {entity} must stay {bound} {amount}",
        "make sure {entity} has {metric} {bound} {amount}",
        "we need {metric} {bound} {amount} on {entity}",
        "for {entity}, {metric} should be {bound} {amount}",
        "do not let {metric} on {entity} {breach} {amount}",
        "{metric} at {entity} must never {breach} {amount}",
        "please get {metric} for {entity} {bound} {amount}",
        "can you hold {metric} on {entity} {bound} {amount}",
        "{entity} {metric} {bound} {amount}",
        "ensure {metric} {bound} {amount} for {entity}",
    )
    vague_requests: Templates = (
        "improve {metric} on {entity}",
        "{metric} of {entity} should be better",
        "do something about {metric} at {entity}",
        "we need good {metric} for {entity}",
    )
    remarks: Templates = (
        "what is {metric} on {entity}",
        "{metric} on {entity} was {bound} {amount} yesterday",
        "is {metric} of {entity} {bound} {amount}",
        "why did {metric} at {entity} {breach} {amount}",
        "{entity} reported {metric} of {amount} this morning",
        "the log shows {metric} {bound} {amount} for {entity}",
        "show me a chart of {metric} for {entity}",
        "who installed {entity}",
    )
    chatter: Templates = (
        "good morning",
        "what time is lunch",
        "thanks, that is all",
        "order {number} boxes of gloves",
        "the meeting starts in {number} minutes",
        "tell me a joke",
        "keep the door closed",
    )
    below: Templates = ("under", "below", "less than", "lower than")
    at_most: Templates = ("at most", "no more than", "no higher than")
    above: Templates = ("above", "over", "more than", "higher than")
    at_least: Templates = ("at least", "no less than", "no lower than")
    rises: Templates = ("exceed", "go above", "rise over")
    falls: Templates = ("fall below", "drop under", "go below")
    second_goals: Templates = ("{goal} and {metric} {bound} {amount}",)
    periods: Templates = ("{goal} for {duration}", "for the next {duration}, {goal}")
    means: Templates = ("{goal}, and {action}", "{action} and {goal}", "{goal}; {action}")
    settings: Templates = ("{action} with {parameter} {amount}", "{action} at {parameter} {amount}")
    pointers: Templates = ("this", "this device", "that machine")
    action_phrases: Mapping[str, Templates] = field(default_factory=dict)  # in place of the catalogue's
    strange_entities: Templates = (
        *("boiler", "forklift", "welder", "chiller", "crane", "lathe", "furnace", "scanner", "turbine"),
        *("paint booth", "air dryer", "mixing tank", "gate controller", "label printer", "door sensor"),
    )
    strange_metrics: Templates = ("humidity", "pressure", "noise", "torque", "cost", "voltage", "uptime")
    voices: Templates = (  # espeak-ng's accent+variant
        *("en-us", "en-us+m3", "en-us+f2", "en-us+klatt", "en-us+m7"),
        *("en-gb", "en-gb+f3", "en-gb+m1", "en-gb-x-gbclan+f1", "en-gb-x-gbclan+m6"),
    )


@dataclass
class Sentence:
    text: str = ""
    slots: dict[Slot, tuple[str, ...]] = field(default_factory=dict)
    strategy: Strategy | None = None  # None: the right answer is a refusal
    flaw: Flaw | None = None


class Writer:
    def __init__(self, catalogue: Catalogue, book: Phrasebook, random: np.random.Generator) -> None:
        self._catalogue, self._book, self._random = catalogue, book, random

    def write(
        self, *, flaw: Flaw | None = None, spoken: bool = False, shown: tuple[str, str] | None = None
    ) -> Sentence:
        """A request, or what `flaw` leaves of one. It only points at an entity that a picture has `shown`."""
        book = self._book
        if flaw == "chatter":
            return Sentence(self.pick(book.chatter).format(number=self.pick(_AMOUNTS)), flaw=flaw)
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
        return Sentence(text, slots, None if flaw else Strategy.parse(content), flaw)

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
