"""What KOA, the GA and PSO share: a population of positions in the unit cube, and its founding."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from optikit.core.evaluation import Evaluation
from optikit.optimizers.base import Optimizer
from optikit.optimizers.problem import Problem
from optikit.space import Params
from optikit.space.dimensions import Units


class PopulationOptimizer(Optimizer):
    """Founds a population from adopted and random points, then alternates `move` and `select`."""

    class Settings(Optimizer.Settings):
        population: int | None = Field(default=None, ge=2, le=100_000)

    usual_population: ClassVar[int] = 25

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        self.size: int = settings.population or problem.population(self.usual_population)
        self.positions: Units = np.empty((0, self.space.width))
        self.results: list[Evaluation] = []  # one for each position
        self._proposed = self.positions

    @abstractmethod
    def move(self) -> Units:
        """New positions to evaluate."""

    @abstractmethod
    def select(self, positions: Units, evaluations: Sequence[Evaluation]) -> None:
        """Update the population with the outcome of the last `move`."""

    def propose(self) -> list[Params]:
        vacancies = self.size - len(self.results)
        self._proposed = self.rng.random((vacancies, self.space.width)) if vacancies else self.move()
        return self.space.decode_rows(self._proposed)

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        if len(self.results) < self.size:
            self._found(self._proposed, evaluations)
        else:
            self.select(self._proposed, evaluations)

    def adopt(self, params: Sequence[Params], evaluations: Sequence[Evaluation]) -> None:
        best = best_first(evaluations)[: self.size]
        self._found(np.array([self.space.encode(params[i]) for i in best]), [evaluations[i] for i in best])

    def best_member(self) -> int:
        return best_first(self.results)[0]

    def _found(self, positions: Units, evaluations: Sequence[Evaluation]) -> None:
        self.positions = np.concatenate([self.positions, positions])
        self.results += evaluations


def best_first(evaluations: Sequence[Evaluation]) -> list[int]:
    """Indices from the best evaluation to the worst; of equals, the earlier first."""
    return sorted(range(len(evaluations)), key=lambda i: evaluations[i].rank)
