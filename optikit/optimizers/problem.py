"""All that an optimizer may know of its task."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from optikit.core.errors import InputError
from optikit.objectives.base import Objective, Request
from optikit.objectives.limits import Limits
from optikit.objectives.loss_time import LossTimeObjective, Weights
from optikit.objectives.target import Target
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
    rounds_param: str | None
    digest_of: Callable[[Request], str]
    allowed_rounds: Sequence[int] | None  # in rising order
    resumes: bool  # whether more rounds cost only the difference
    own_seed: int
    target: Target | None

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
            objective.rounds_param,
            objective.digest_of,
            objective.allowed_rounds(),
            objective.loss.resumes,
            objective.loss.seed,
            objective.goal,
        )


@dataclass(frozen=True)
class Problem:
    space: Space
    budget: int
    seed: int = 0
    trainings: int | None = None
    limits: Limits = field(default_factory=dict)
    structure: Structure | None = None
    noisy: bool = False  # whether the objective takes a seed
    total_rounds: int | None = None
    first_space: Space | None = None  # where the search begins, if it may widen its ranges to `space`
    format_1: bool = False  # the run began in a store of that format, and must propose as it did then

    @cached_property
    def loss_space(self) -> Space:
        """The parameters that a loss depends on, and any that decide whether those are active."""
        return self.space.subspace(self.structure.loss_params) if self.structure else self.space

    @cached_property
    def key_space(self) -> Space:
        """Those that tell trainings apart. The rounds do not, since a longer training answers a shorter."""
        rounds = self.structure.rounds_param if self.structure and not self.format_1 else None
        return self.loss_space.subspace(name for name in self.loss_space if name != rounds)

    def loss_key(self, request: Request) -> Hashable:
        """The same for the requests that count as one of `trainings`."""
        packed = self.loss_space.pack(request.params), request.seed
        if self.structure is None or self.format_1:
            return packed
        asked = (*packed, request.rounds)
        if asked not in self._digests:
            try:
                self._digests[asked] = self.structure.digest_of(request)
            except InputError:  # its evaluation fails too, and is stored with the reason
                self._digests[asked] = asked
        return self._digests[asked]

    @cached_property
    def _digests(self) -> dict[Hashable, Hashable]:
        return {}

    def rounds_of(self, request: Request) -> int:
        """0 where the objective has no rounds."""
        structure = self.structure
        if not (structure and structure.rounds_param and structure.allowed_rounds):
            return 0
        return request.rounds or request.params.get(structure.rounds_param, structure.allowed_rounds[-1])

    @cached_property
    def full_trainings(self) -> int:
        """How many trainings of the greatest length all the limits allow."""
        allowed = self.structure.allowed_rounds if self.structure else None
        by_rounds = max(self.total_rounds // allowed[-1], 1) if self.total_rounds and allowed else self.budget
        return min(self.budget, self.trainings or self.budget, by_rounds)

    @cached_property
    def horizon(self) -> int:
        """How many evaluations the search can count on: the tightest of its limits."""
        return self.budget if self.full_trainings >= self.key_space.count else self.full_trainings

    def population(self, usual: int) -> int:
        """An algorithm's usual population, shrunk where the horizon would leave it too few generations."""
        return min(usual, max(SMALLEST_POPULATION, self.horizon // FEWEST_GENERATIONS))
