"""The settings of the loss parameters that might be trained, and what is known of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from optikit.optimizers.grid import grid_points
from optikit.space import Choice, Dimension, Int, Params, Space

MOST_LISTED = 2048
_SAMPLED = 192
_NEIGHBOURS = 48  # of each leader


@dataclass(eq=False)
class Point:
    params: Params
    features: list[float]
    time: float = math.inf  # the shortest found
    setting: Params | None = None  # the time-only parameters that give it
    effort: float = 0  # the hardest search for it so far; infinity once it is proved the shortest
    metrics: dict[str, float] | None = None  # of its training, from this run or from the loss table
    failed: bool = False
    cost: float | None = None
    proposed_time: float | None = None  # the time with which this run has had it evaluated


class Points:
    """All of them where they can be listed; otherwise fresh samples, and neighbours of the leaders."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.listed = space.count <= MOST_LISTED
        self._kept: dict[bytes, Point] = {}
        if self.listed:
            for params in every_setting(space):
                self.keep(self.at(params))

    def at(self, params: Params) -> Point:
        point = self._kept.get(self.space.pack(params))
        if point is None:
            own = {name: params[name] for name in self.space if name in params}
            # An inactive parameter stands in its middle; its parents' features tell it from an active one.
            filled = self.space.filled(own)
            point = Point(
                own, [x for name, value in filled.items() for x in _features(self.space[name], value)]
            )
        return point

    def keep(self, point: Point) -> Point:
        return self._kept.setdefault(self.space.pack(point.params), point)

    def kept(self) -> list[Point]:
        return list(self._kept.values())

    def untried(self, leaders: Sequence[Point], rng: Generator) -> list[Point]:
        points = dict(self._kept)
        if not self.listed:
            positions = [rng.random((_SAMPLED, self.space.width))]
            for leader in leaders:
                spread = 10 ** rng.uniform(-2.5, -0.5, (_NEIGHBOURS, 1))
                steps = spread * rng.standard_normal((_NEIGHBOURS, self.space.width))
                positions.append(self.space.encode(leader.params) + steps)
            for params in self.space.decode_rows(np.concatenate(positions)):
                points.setdefault(self.space.pack(params), self.at(params))
        return [point for point in points.values() if point.proposed_time is None]


def farthest(points: Sequence[Point], others: Sequence[Point]) -> Point:
    """Of `points`, the one whose nearest among `others` is farthest."""

    def clearance(point: Point) -> float:
        return min((math.dist(point.features, other.features) for other in others), default=0)

    return max(points, key=clearance)


def every_setting(space: Space) -> Iterator[Params]:
    return grid_points(space, int(space.count))


def _features(dimension: Dimension, value: Any) -> list[float]:
    if dimension.count == 1:
        return []
    if isinstance(dimension, Choice):
        return [0.7 * (dimension.index(value) == option) for option in range(dimension.count)]
    if isinstance(dimension, Int) and dimension.low > 0:  # from 1 step to 2 matters as much as from 2 to 4
        return [math.log(value / dimension.low) / math.log(dimension.values[-1] / dimension.low)]
    return dimension.encode(value)
