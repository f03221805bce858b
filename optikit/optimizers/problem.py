"""All that an optimizer may know of its task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from optikit.objectives.base import Objective
from optikit.objectives.limits import Limits
from optikit.objectives.loss_time import LossTimeObjective, Weights
from optikit.space import Params, Space

KnownLosses = list[tuple[Params, dict[str, float]]]

SMALLEST_POPULATION = 4
FEWEST_GENERATIONS = 4


@dataclass(frozen=True)
class Structure:
    """The free parts of a loss/time objective. The loss itself is only to be had through `tell`."""

    loss_params: tuple[str, ...]
    weights: Weights
    loss_floor: float | None
    time: Callable[[Mapping[str, Any]], float]
    time_is_free: bool
    cost: Callable[[Mapping[str, Any]], float | None]
    fastest: Callable[[Mapping[str, Any], int], tuple[Params, int] | None]
    known_losses: Callable[[], KnownLosses]

    @classmethod
    def of(cls, objective: Objective | None) -> "Structure | None":
        if not isinstance(objective, LossTimeObjective):
            return None
        return cls(
            objective.loss_params,
            objective.weights,
            objective.loss_floor,
            objective.time_of,
            objective.time_is_free,
            objective.cost,
            objective.fastest,
            objective.known_losses,
        )


@dataclass(frozen=True)
class Problem:
    space: Space
    budget: int
    seed: int = 0
    trainings: int | None = None
    limits: Limits = field(default_factory=dict)
    structure: Structure | None = None

    @cached_property
    def key_space(self) -> Space:
        """The parameters whose distinct values `trainings` counts."""
        return self.space.subspace(self.structure.loss_params) if self.structure else self.space

    @cached_property
    def horizon(self) -> int:
        """How many evaluations the search can count on: the tighter of its two limits."""
        if self.trainings is None or self.trainings >= self.key_space.count:
            return self.budget
        return min(self.budget, self.trainings)

    def population(self, usual: int) -> int:
        """An algorithm's usual population, shrunk where the horizon would leave it too few generations."""
        return min(usual, max(SMALLEST_POPULATION, self.horizon // FEWEST_GENERATIONS))
