"""A set of named parameters, and its coding as a unit cube."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optikit.core.errors import InputError, unknown
from optikit.space.dimensions import Dimension, Fixed, Units

Params = dict[str, Any]


class Space(Mapping[str, Dimension]):
    """Parameters by name. A value that is not a Float, Int, Choice or Permutation is fixed."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping) or not all(isinstance(name, str) for name in parameters):
            raise InputError('a space maps names to parameters, as in Space({"x": Float(0, 1)})')
        self._dimensions = {
            name: value if isinstance(value, Dimension) else Fixed(value)
            for name, value in parameters.items()
        }
        self.columns: dict[str, slice] = {}  # each parameter's coordinates in the cube
        self.width = 0
        for name, dimension in self._dimensions.items():
            self.columns[name] = slice(self.width, self.width + dimension.width)
            self.width += dimension.width

    def __getitem__(self, name: str) -> Dimension:
        return self._dimensions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._dimensions)

    def __len__(self) -> int:
        return len(self._dimensions)

    def __repr__(self) -> str:
        return f"Space({self._dimensions})"

    @property
    def count(self) -> float:
        """How many configurations there are: an int, or infinity."""
        counts = [dimension.count for dimension in self.values()]
        return math.inf if math.inf in counts else math.prod(counts)

    def subspace(self, names: Iterable[str]) -> "Space":
        return Space({name: self[name] for name in names})

    def decode(self, position: ArrayLike) -> Params:
        """The configuration at `position`, which has `width` coordinates. Stray ones are clipped."""
        return self.decode_rows(np.asarray(position, dtype=float)[None])[0]

    def decode_rows(self, positions: Units) -> list[Params]:
        if positions.shape[1:] != (self.width,) or np.isnan(positions).any():
            raise InputError(f"a position in this space is {self.width} numbers, none of them NaN")
        units = positions.clip(0, 1)
        columns = [dimension.decode(units[:, self.columns[name]]) for name, dimension in self.items()]
        if not columns:
            return [{} for _ in positions]
        return [dict(zip(self._dimensions, row, strict=True)) for row in zip(*columns, strict=True)]

    def encode(self, params: Mapping[str, Any]) -> Units:
        """A position that decodes to `params`."""
        checked = self.check(params)
        return np.array([unit for name, value in checked.items() for unit in self[name].encode(value)])

    def check(self, params: Mapping[str, Any]) -> Params:
        """`params` as plain values in the space's order, with fixed ones filled in, or an `InputError`."""
        if not isinstance(params, Mapping):
            raise InputError(f"a configuration maps names to values, got {params!r:.60}")
        for name in params:
            if name not in self._dimensions:
                raise unknown("parameter", name, self)
        checked = {}
        for name, dimension in self._dimensions.items():
            if name in params:
                try:
                    checked[name] = dimension.check(params[name])
                except InputError as error:
                    error.locate(name)
                    raise
            elif isinstance(dimension, Fixed):
                checked[name] = dimension.value
            else:
                raise InputError("no value is given", key=name)
        return checked

    def pack(self, params: Mapping[str, Any]) -> bytes:
        """This space's part of `params`, exactly and hashably, as `width` little-endian doubles."""
        numbers: list[float] = []
        for name, dimension in self._dimensions.items():
            numbers += dimension.to_numbers(params[name])
        return struct.pack(f"<{self.width}d", *numbers)

    def unpack(self, packed: bytes) -> Params:
        numbers = struct.unpack(f"<{self.width}d", packed)
        return {
            name: dimension.from_numbers(numbers[self.columns[name]])
            for name, dimension in self._dimensions.items()
        }

    def describe(self) -> dict[str, Any]:
        """The space as JSON, in the form of a search-space file."""
        return {name: dimension.describe() for name, dimension in self._dimensions.items()}


def as_space(space: Mapping[str, Any]) -> Space:
    return space if isinstance(space, Space) else Space(space)
