"""The slots that an aligner predicts, and the labelled examples that it learns them from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from optikit.intent.catalogue import Catalogue

Slot = Literal["request", "entity", "metric", "bound", "action"]
Chances = Mapping[Slot, Mapping[str, float]]  # a slot may have several labels, or none

SURE = 0.8  # the chance from which a prediction may stand in for words


@dataclass(frozen=True)
class Example:
    text: str = ""
    audio: Path | None = None
    image: Path | None = None
    slots: Mapping[Slot, tuple[str, ...]] = field(default_factory=dict)
    generated: bool = False


@dataclass(frozen=True)
class Perception:
    """What the encoders and the aligner make of a request."""

    transcript: str = ""
    chances: Chances = field(default_factory=dict)  # from all inputs
    pictured: Chances = field(default_factory=dict)  # from the picture alone
    notes: tuple[str, ...] = ()


def labels(catalogue: Catalogue) -> dict[Slot, tuple[str, ...]]:
    return {
        "request": ("yes",),
        "entity": tuple(catalogue.entities),
        "metric": tuple(catalogue.metrics),
        "bound": ("below", "above"),
        "action": tuple(catalogue.actions),
    }


def likely(chances: Chances, slot: Slot, at_least: float = 0.5) -> list[str]:
    return [label for label, chance in chances.get(slot, {}).items() if chance >= at_least]
