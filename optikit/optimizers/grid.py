"""Grid search: every configuration where the budget allows, else an even grid of about that size."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from optikit.core.evaluation import Evaluation
from optikit.optimizers.base import Optimizer
from optikit.optimizers.problem import Problem
from optikit.space import Choice, Dimension, Int, Params, Permutation, Space


class GridSearch(Optimizer):
    class Settings(Optimizer.Settings):
        batch_size: int = Field(default=32, ge=1, le=100_000)

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        self._adopted: set[bytes] = set()
        self._points = self._walk()

    def propose(self) -> list[Params]:
        return list(itertools.islice(self._points, self.settings.batch_size))

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        """Nothing is learnt."""

    def adopt(self, params: Sequence[Params], evaluations: Sequence[Evaluation]) -> None:
        self._adopted = {self.space.pack(one) for one in params}

    def _walk(self) -> Iterator[Params]:
        """Each setting of the free parameters at every loss key, so that trainings are spread first."""
        costly, horizon = self.problem.key_space, self.problem.horizon
        free = self.space.subspace(name for name in self.space if name not in costly)
        keys = list(itertools.islice(self._shuffled_grid(costly, horizon), horizon))
        for setting in self._shuffled_grid(free, math.ceil(self.problem.budget / len(keys))):
            for key in keys:
                params = {name: key[name] if name in key else setting[name] for name in self.space}
                if not self._adopted or self.space.pack(params) not in self._adopted:
                    yield params

    def _shuffled_grid(self, space: Space, points: int) -> Iterator[Params]:
        # Shuffled, since a walk in order that the budget cut short would leave one side of the space unseen.
        axes = grid_axes(space, points)
        for number in self.rng.permutation(math.prod(map(len, axes.values()))).tolist():
            params = {}
            for name, values in axes.items():
                number, position = divmod(number, len(values))
                params[name] = values[position]
            yield params


def grid_axes(space: Space, points: int) -> dict[str, list[Any]]:
    """Values for each parameter, added in turn until the grid has `points` or the space has no more."""
    counts = {name: dimension.count for name, dimension in space.items()}
    levels = dict.fromkeys(space, 1)
    while math.prod(levels.values()) < points:
        growing = [name for name in space if levels[name] < counts[name]]
        if not growing:
            break
        levels[min(growing, key=levels.__getitem__)] += 1
    return {name: _spread(space[name], count) for name, count in levels.items()}


def _spread(dimension: Dimension, count: int) -> list[Any]:
    if isinstance(dimension, Permutation):
        return [_nth_permutation(dimension.size, i * dimension.count // count) for i in range(count)]
    shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    values = dimension.decode(shares[:, None])
    if isinstance(dimension, Choice) or (isinstance(dimension, Int) and len(set(values)) < count):
        return [dimension.values[round(share * (dimension.count - 1))] for share in shares]
    return values


def _nth_permutation(size: int, number: int) -> tuple[int, ...]:
    """The permutation at `number` in dictionary order."""
    digits = []
    for base in range(1, size + 1):
        number, digit = divmod(number, base)
        digits.append(digit)
    unused = list(range(size))
    return tuple(unused.pop(digit) for digit in reversed(digits))
