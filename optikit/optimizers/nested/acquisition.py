"""Judging points by the whole score: those trained by what they got, the others by what they promise."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from optikit.objectives.limits import Limits
from optikit.optimizers.nested.gaussian_process import Array
from optikit.optimizers.nested.points import Point
from optikit.optimizers.nested.surrogate import Forecast
from optikit.optimizers.problem import Structure

_OPTIMISM = 0.97  # what solving is expected to leave of a time that was only screened


class Acquisition:
    def __init__(self, structure: Structure, limits: Limits, cost_exponent: float) -> None:
        self._structure, self._weights, self._cost_exponent = structure, structure.weights, cost_exponent
        # A limit on a free time is simply obeyed. Any other has to be learnt from trainings.
        self._time_limit = limits.get("time") if structure.time_is_free else None
        self.learnt_limits = {name: limit for name, limit in limits.items() if limit is not self._time_limit}

    def rank(self, point: Point) -> tuple[float, float]:
        """A trained point's violation and score, at the shortest time known for it."""
        metrics = point.metrics or {}
        violation = sum(limit.excess(metrics[name]) for name, limit in self.learnt_limits.items())
        return violation + self.lateness(point.time), self._weights.score(metrics["loss"], point.time)

    def lateness(self, time: float) -> float:
        if time == math.inf:
            return math.inf
        return self._time_limit.excess(time) if self._time_limit else 0.0

    def hoped_times(self, points: Sequence[Point]) -> Array:
        return np.array([point.time * (1 if point.effort else _OPTIMISM) for point in points])

    def possible(self, points: Sequence[Point], leader: Point | None) -> NDArray[np.bool_]:
        """False where the time breaks its limit, or leaves even the lowest loss behind the leader."""
        if not self._structure.time_is_free:
            return np.ones(len(points), bool)
        times, floor = self.hoped_times(points), self._structure.loss_floor
        possible = np.array([self.lateness(time) == 0 for time in times.tolist()], bool)
        if leader and self.rank(leader)[0] == 0 and (floor is not None or not self._weights.loss_weight):
            possible &= self._slack(times, leader) > self._weights.loss_weight * (floor or 0)
        return possible

    def merit(self, points: Sequence[Point], times: Array, forecast: Forecast, leader: Point) -> Array:
        """The log of the score's expected improvement; until a point is feasible, of the chance to be."""
        merit = forecast.log_chance.copy()
        if self.rank(leader)[0] == 0:
            slack, loss_weight = self._slack(times, leader), self._weights.loss_weight
            merit += forecast.log_improvement(slack / loss_weight) if loss_weight else slack
        if self._cost_exponent:
            merit -= self._cost_exponent * np.log([self._cost(point) for point in points])
        return np.where(self.possible(points, leader), merit, -np.inf)

    def _slack(self, times: Array, leader: Point) -> Array:
        """What these times leave of the leader's score for the weighted loss."""
        weights = self._weights
        return self.rank(leader)[1] + weights.time_weight * np.expm1(-times / weights.time_scale)

    def _cost(self, point: Point) -> float:
        """A training's work or, where the objective does not know it, its simulated time."""
        if point.cost is None:
            point.cost = min(self._structure.cost(point.params) or point.time or 1.0, 1e300)
        return point.cost
