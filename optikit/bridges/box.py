"""What pymoo and mealpy search: a box of plain floats, with a population that suits the budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optikit.core.errors import InputError
from optikit.optimizers.problem import Problem
from optikit.space import Params, Space
from optikit.space.dimensions import Units

SMALL_POPULATION = 20

AMPLE_GENERATIONS = 100


@dataclass(frozen=True)
class Box:
    """A space as floats from `low` to `high`. Decoding stays on our side."""

    space: Space
    low: float = 0.0
    high: float = 1.0

    @property
    def width(self) -> int:
        """Neither library can search no variables, so a space of fixed values gets an idle one."""
        return max(self.space.width, 1)

    def decode(self, positions: ArrayLike) -> list[Params]:
        """A configuration for each row. A coordinate that has become NaN means the middle."""
        rows = np.asarray(positions, dtype=float).reshape(-1, self.width)
        units = (rows - self.low) / (self.high - self.low)
        return self.space.decode_rows(np.where(np.isnan(units), 0.5, units)[:, : self.space.width])

    def decode_one(self, position: ArrayLike) -> Params:
        if np.shape(position) != (self.width,):
            raise InputError(f"one solution is {self.width} numbers, got the shape {np.shape(position)}")
        return self.decode(position)[0]

    def encode(self, params: Mapping[str, Any]) -> Units:
        units = self.space.encode(params) if self.space.width else np.array([0.5])
        return self.low + (self.high - self.low) * units


def peer_population(problem: Problem, usual: int) -> int:
    """A library's usual population is meant for long runs; in a short one it would be random search."""
    return min(usual, max(problem.population(SMALL_POPULATION), problem.horizon // AMPLE_GENERATIONS))
