"""Train next where the whole score is expected to improve most. Time costs no training, so it is solved."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from optikit.core.evaluation import Evaluation
from optikit.optimizers.base import Optimizer
from optikit.optimizers.nested.acquisition import Acquisition
from optikit.optimizers.nested.points import Point, Points, farthest
from optikit.optimizers.nested.surrogate import Forecast, Surrogate
from optikit.optimizers.nested.time_solver import TimeSolver
from optikit.optimizers.problem import Problem
from optikit.space import Params

# Calls of the time function: for every point, a shortlisted one, a finalist, and the winner.
_SCREENING, _SHORTLISTED, _FINALIST, _WINNER = 3, 250, 2500, 10_000
_EXHAUSTIVE_UP_TO = 50_000  # the priorities of eight clients, and a few more
_FINALISTS = 3
_MOST_REFINED = 8  # points, for one choice
_DRAWS = 8
_BLAS = ThreadpoolController()


class Nested(Optimizer):
    class Settings(Optimizer.Settings):
        batch_size: int = Field(default=2, ge=1, le=1024)
        initial_trainings: int | None = Field(default=None, ge=1, le=1024)
        warm_start: bool = False  # learn from what the loss table already holds
        cost_exponent: float = Field(default=0, ge=0, le=4)  # above 0, prefer cheap trainings
        time_effort: float = Field(default=1, gt=0, le=1000)  # scales the calls of the time function

    settings: Settings
    needs_structure = True

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        assert problem.structure
        self.structure = structure = problem.structure
        self._free_time = structure.time_is_free
        # A time that only a training tells is modelled like the loss, over every parameter.
        self.points = Points(problem.loss_space if self._free_time else self.space)
        time_only = [name for name in self.space if name not in self.points.space]
        self.solver = TimeSolver(structure, self.space, time_only, self.rng)
        self.acquisition = Acquisition(structure, problem.limits, settings.cost_exponent)
        self.surrogate = Surrogate(self.acquisition.learnt_limits, structure.loss_floor)
        self._batch: list[Point] = []
        self._warmed = not settings.warm_start

    def propose(self) -> list[Params]:
        if not self._warmed:
            self._warm_up()
        problem = self.problem
        evaluations_left = problem.budget - self.evaluations
        room = min(evaluations_left - 1, (problem.trainings or problem.budget) - self.trainings)
        if room > 0 and self.solver.failures and not problem.format_1:
            self._batch = []  # it becomes a trial, so that the run keeps the reason
            return [self._in_order(self.solver.failures.pop(0))]
        with _BLAS.limit(limits=1):  # at these sizes threads only slow it, and could change its rounding
            self._batch = self._explore(room) if room > 0 else []
            # The last word goes to the leaders, with their times solved in earnest. That trains nothing.
            self._batch = self._batch or self._polish()
            if not self._batch and room == 0 and self.trainings != problem.trainings:
                self._batch = self._explore(1)
        for point in self._batch:
            self.points.keep(point).proposed_time = point.time
        self.time_calls = self.solver.calls
        return [self._in_order(point.params | (point.setting or {})) for point in self._batch]

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        for point, evaluation in zip(self._batch, evaluations, strict=False):
            self._note(point, {} if evaluation.value is None else self._metrics(point, evaluation))

    def adopt(self, params: Sequence[Params], evaluations: Sequence[Evaluation]) -> None:
        for one, evaluation in zip(params, evaluations, strict=True):
            point = self.points.keep(self.points.at(one))
            time = self.solver.adopt(point, one) if self._free_time else math.inf
            point.proposed_time = min(time, math.inf if point.proposed_time is None else point.proposed_time)
            self._note(point, {} if evaluation.value is None else self._metrics(point, evaluation, time))

    def _in_order(self, params: Params) -> Params:
        return self.space.active({name: params[name] for name in self.space if name in params})

    def _warm_up(self) -> None:
        self._warmed = True
        known = self.structure.known_losses() if self._free_time else []
        points = [self.points.keep(self.points.at(params)) for params, _ in known]
        self._screen(points)
        for point, (_, metrics) in zip(points, known, strict=True):
            self._note(point, metrics)
        for leader in self._leaders()[:_MOST_REFINED]:
            self._refine(leader)

    def _metrics(
        self, point: Point, evaluation: Evaluation, time: float | None = None
    ) -> Mapping[str, float]:
        """Where only the score was told, the loss is worked back from it."""
        if "loss" in evaluation.metrics:
            return evaluation.metrics
        weights = self.structure.weights
        time = (point.time if time is None else time) if self._free_time else 0.0
        loss = ((evaluation.value or 0.0) - weights.score(0, time)) / (weights.loss_weight or 1)
        return {"loss": loss, "time": time}

    def _note(self, point: Point, metrics: Mapping[str, float]) -> None:
        if all(
            math.isfinite(metrics.get(name, math.nan)) for name in ("loss", *self.acquisition.learnt_limits)
        ):
            point.metrics, point.failed = dict(metrics), False
            if not self._free_time:
                point.time = point.proposed_time = metrics["time"]
        elif point.metrics is None:
            point.failed = True

    def _leaders(self) -> list[Point]:
        return sorted((point for point in self.points.kept() if point.metrics), key=self.acquisition.rank)

    def _polish(self) -> list[Point]:
        """The leader again, if solving the finalists' times in earnest has shortened its own."""
        if not self._free_time:
            return []
        for finalist in self._leaders()[:_FINALISTS]:
            self.solver.refine(finalist, self._effort(_FINALIST))
        for winner in self._leaders()[:1]:
            self.solver.settle(winner, self._effort(_WINNER), self._effort(_EXHAUSTIVE_UP_TO))
        evaluated = [point for point in self._leaders() if point.proposed_time is not None]
        return [point for point in evaluated[:1] if point.time < (point.proposed_time or 0)]

    def _explore(self, room: int) -> list[Point]:
        """Up to `room` points to train; none if all are tried or ruled out."""
        leaders, failed = self._leaders(), [point for point in self.points.kept() if point.failed]
        if leaders and leaders[0].proposed_time is None:  # the loss table's best, not yet a trial of this run
            return leaders[:1]
        untried = self.points.untried(leaders[:_FINALISTS], self.rng)
        candidates = [point for point in untried if not point.metrics and not point.failed]
        if not candidates:
            return []
        self._screen(candidates)
        design = self.settings.initial_trainings or min(max(self.points.space.width + 1, 3), 10)
        if leaders and max(len(leaders), len(failed)) >= design:
            self.surrogate.learn(leaders, failed, time_too=not self._free_time)
            return self._most_promising(candidates, leaders[0], min(room, self.settings.batch_size))
        batch = self._spread(candidates, leaders, failed, min(room, design - len(leaders)))
        if batch or self.evaluations:
            return batch
        # Nothing meets the limit on time. One trial shows the user how near the fastest comes.
        nearest = min(candidates, key=lambda point: self.acquisition.lateness(point.time))
        self._refine(nearest)
        return [nearest]

    def _spread(
        self, candidates: list[Point], leaders: list[Point], failed: list[Point], count: int
    ) -> list[Point]:
        """A first design: each point is, of a few drawn, the farthest from those before it."""
        leader = leaders[0] if leaders else None
        remaining = list(itertools.compress(candidates, self.acquisition.possible(candidates, leader)))
        batch: list[Point] = []
        while remaining and len(batch) < count:
            drawn = [remaining[i] for i in self.rng.integers(len(remaining), size=_DRAWS)]
            point = farthest(drawn, [*leaders, *failed, *batch])
            remaining.remove(point)
            self._refine(point)
            if self.acquisition.possible([point], leader)[0]:
                batch.append(point)
        return batch

    def _most_promising(self, candidates: list[Point], leader: Point, count: int) -> list[Point]:
        batch: list[Point] = []
        while candidates and len(batch) < count:
            choice = self._choose(candidates, self.surrogate.forecast(candidates, batch), leader)
            if choice is None:
                break
            batch.append(candidates.pop(choice))
        return batch

    def _choose(self, candidates: list[Point], forecast: Forecast, leader: Point) -> int | None:
        """Solving a point's time may change the order, so go on until the first in line is a solved one."""
        for refined in itertools.count():
            times = (
                self.acquisition.hoped_times(candidates)
                if self._free_time
                else self.surrogate.times(candidates)
            )
            merit = self.acquisition.merit(candidates, times, forecast, leader)
            solved = np.array([point.effort > 0 or not self._free_time for point in candidates])
            if refined >= _MOST_REFINED and (merit[solved] > -np.inf).any():
                merit[~solved] = -np.inf
            choice = int(merit.argmax())
            if merit[choice] == -np.inf or solved[choice]:
                break
            self._refine(candidates[choice])
        return None if merit[choice] == -np.inf else choice

    def _screen(self, points: list[Point]) -> None:
        if not self._free_time:
            return
        if not self.solver.has_solved:  # solving a few points first gives the others good settings to share
            for position in self.rng.permutation(len(points))[:_SCREENING]:
                self._refine(points[position])
        for point in points:
            self.solver.screen(point, _SCREENING)

    def _refine(self, point: Point) -> None:
        if self._free_time:
            self.solver.refine(point, self._effort(_SHORTLISTED))

    def _effort(self, calls: int) -> int:
        return math.ceil(calls * self.settings.time_effort)
