"""A configuration's time at any number of rounds. It costs no training, so it is solved, not learnt."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from optikit.optimizers.nested.points import Point
from optikit.optimizers.nested.time_solver import TimeSolver
from optikit.optimizers.problem import Problem
from optikit.optimizers.steady.ladder import Ladder
from optikit.optimizers.steady.model import Array, Indices
from optikit.space import Params

# Calls of the time function: for every point, one that is trained, a finalist, and the winner.
_SCREENING, _TRAINED, _FINALIST, _WINNER = 2, 250, 1500, 10_000
_EXHAUSTIVE_UP_TO = 50_000
_OPTIMISM = 0.97  # what solving is expected to leave of a time that was only screened


class Timing:
    """A plain function's: every time is 0."""

    calls = 0

    def __init__(self, ladder: Ladder) -> None:
        self._ladder = ladder

    def times(self, points: Sequence[Point], choices: Indices) -> Array:
        """A row for each point and a column for each choice of rounds."""
        return np.zeros((len(points), len(choices)))

    def allowed_times(self, points: Sequence[Point], choices: Indices) -> Array:
        """As `times`, with infinity where a limit on time is broken."""
        return self.times(points, choices)

    def adopt(self, point: Point, params: Params) -> None:
        """Take in the time-only parameters of a trial from elsewhere."""

    def solve(self, point: Point) -> None: ...

    def settle(self, finalists: Sequence[Point]) -> None:
        """Solve these in earnest, the first most of all."""


class SolvedTiming(Timing):
    """Each point is solved for its longest training, and shorter ones lie on a line to its shortest."""

    def __init__(self, ladder: Ladder, problem: Problem, rng: Generator, effort: float) -> None:
        super().__init__(ladder)
        assert problem.structure
        self._structure, self._effort, self._limit = problem.structure, effort, problem.limits.get("time")
        time_only = [name for name in problem.space if name not in problem.loss_space]
        self._solver = TimeSolver(problem.structure, problem.space, time_only, rng)
        self._shortest_shares: dict[Point, float] = {}

    @property
    def calls(self) -> int:  # type: ignore[override]
        return self._solver.calls

    def times(self, points: Sequence[Point], choices: Indices) -> Array:
        if not self._solver.has_solved:  # solving a few points first gives the others good settings to share
            for point in points[:: math.ceil(len(points) / _SCREENING)]:
                self.solve(point)
        for point in points:
            self._solver.screen(point, _SCREENING)
        longest = np.array([[point.time * (1 if point.effort else _OPTIMISM)] for point in points])
        shortest, span = self._ladder.shortest, self._ladder.longest - self._ladder.shortest
        if not span:
            return longest.repeat(len(choices), axis=1)
        shares = np.array(
            [[self._shortest_shares.get(point, shortest / self._ladder.longest)] for point in points]
        )
        return longest * (shares + (1 - shares) * (choices - shortest) / span)  # type: ignore[no-any-return]

    def allowed_times(self, points: Sequence[Point], choices: Indices) -> Array:
        times, limit = self.times(points, choices), self._limit
        if limit:
            times[(times < (limit.min or 0)) | (times > (math.inf if limit.max is None else limit.max))] = (
                np.inf
            )
        return times

    def adopt(self, point: Point, params: Params) -> None:
        self._solver.adopt(point, params)

    def solve(self, point: Point) -> None:
        self._solver.refine(point, math.ceil(_TRAINED * self._effort))
        ladder, name = self._ladder, self._structure.rounds_param
        if name and ladder.shortest < ladder.longest and 0 < point.time < math.inf:
            shortest = Point(point.params | {name: ladder.shortest}, point.features)
            share = self._solver.adopt(shortest, point.setting or {}) / point.time
            self._shortest_shares[point] = min(max(share, 1e-9), 1)

    def settle(self, finalists: Sequence[Point]) -> None:
        for point in finalists:
            self._solver.refine(point, math.ceil(_FINALIST * self._effort))
        for point in finalists[:1]:
            self._solver.settle(point, *(math.ceil(x * self._effort) for x in (_WINNER, _EXHAUSTIVE_UP_TO)))
