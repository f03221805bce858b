"""A space as the box of plain floats that pymoo and mealpy search. Decoding stays on our side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optikit.core.errors import InputError
from optikit.space import Params, Space
from optikit.space.dimensions import Units


@dataclass(frozen=True)
class Box:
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
