"""Choose among a new configuration, more rounds of an old one and another seed, by worth for its cost."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from optikit.core.errors import InputError
from optikit.core.evaluation import Evaluation
from optikit.objectives.base import Request
from optikit.optimizers.base import Optimizer
from optikit.optimizers.nested.points import Point, farthest
from optikit.optimizers.problem import Problem
from optikit.optimizers.seeds import checking_seeds, usual_checks
from optikit.optimizers.steady.aims import Aim, TimeToTarget, WeightedLoss, front_of
from optikit.optimizers.steady.candidates import Candidates
from optikit.optimizers.steady.ladder import Ladder
from optikit.optimizers.steady.model import Indices
from optikit.optimizers.steady.posterior import Posterior, ScoreForecast, Step
from optikit.optimizers.steady.steps import Steps
from optikit.optimizers.steady.timing import SolvedTiming, Timing
from optikit.space import Params, Space

# In deviations. Where candidates are drawn, the leaders' many neighbours would crowd out the far ones.
_HOPE, _HOPE_AMONG_DRAWN = 1.5, 2.5
_LEADERS, _CHALLENGERS, _FINALISTS = 12, 40, 3
_CENTRES = 4  # the leaders around which neighbours are drawn
_DRAWS = 8
_SURE = 0.9  # the chance to meet the limits that a recommendation should have
_COARSE, _FINE = 10, 200  # choices of rounds, while searching and at the end
_FRONT = 30  # evaluations at most
_BLAS = ThreadpoolController()


class Steady(Optimizer):
    class Settings(Optimizer.Settings):
        batch_size: int = Field(default=2, ge=1, le=1024)
        initial_trainings: int | None = Field(default=None, ge=1, le=1024)
        checks: int | None = Field(default=None, ge=0, le=1024)  # fresh seeds for the recommendation
        time_effort: float = Field(default=1, gt=0, le=1000)  # scales the calls of the time function

    settings: Settings
    reads_curves = widens = True

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        structure = problem.structure
        if structure and not structure.time_is_free:
            raise InputError('only a training tells the time of this objective; use "nested"')
        self._rounds_param = structure.rounds_param if structure else None
        self.ladder = ladder = Ladder((structure and structure.allowed_rounds) or [1])
        opened = problem.first_space or self.space
        self.candidates = Candidates(
            self._at_longest(self.space), self._at_longest(opened), sizes=bool(structure)
        )
        self.aim, self.timing, limits = Aim(ladder), Timing(ladder), dict(problem.limits)
        if structure:
            self.timing = SolvedTiming(ladder, problem, self.rng, settings.time_effort)
            self.aim = WeightedLoss(ladder, structure.weights, structure.loss_floor)
            limits.pop("time", None)
        self._target = structure.target if structure else None
        if self._target:
            self.aim = TimeToTarget(ladder, self._target)
        self.posterior = Posterior(self.aim, limits, noisy=problem.noisy, own_limits=not structure)
        checks = usual_checks(problem.full_trainings) if settings.checks is None else settings.checks
        self.steps = Steps(self, ladder, checks * problem.noisy)
        self.steps.kept_evaluations = min(problem.budget // 10, _FRONT) if structure else 0
        self._choices = np.array([ladder.longest]) if self._target else ladder.choices(_COARSE)
        self._fine_choices = self._choices if self._target else ladder.choices(_FINE)
        self._asked: list[Request] = []
        self._concluded = False

    def propose(self) -> list[Request]:
        steps = self.steps
        steps.batch = []
        with _BLAS.limit(limits=1):  # at these sizes threads only slow it, and could change its rounding
            requests = [] if self._concluded else self._explore()
            if not requests and steps.kept_evaluations:
                # What the front does not need of the evaluations kept for it goes back to the search.
                room, steps.kept_evaluations = steps.kept_evaluations, 0
                requests = self._front(room) or self._explore()
            if not requests and not self._concluded:
                self._concluded, requests = True, self._conclude()
        self._asked += requests
        self.time_calls = self.timing.calls
        return requests

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        for step, evaluation in zip(self.steps.batch, evaluations, strict=bool(self.steps.batch)):
            self._note(step.point, step.seed, step.rounds, evaluation)

    def adopt(self, params: Sequence[Params], evaluations: Sequence[Evaluation]) -> None:
        for request, evaluation in zip(self.adopted, evaluations, strict=True):
            point = self.candidates.keep(
                self.candidates.at(self._with_rounds(request.params, self.ladder.longest))
            )
            self.timing.adopt(point, request.params)
            self.timing.solve(point)
            self._note(point, request.seed, self.problem.rounds_of(request) or 1, evaluation)
        self._asked += self.adopted

    def _note(self, point: Point, seed: int | None, rounds: int, outcome: Evaluation) -> None:
        """Where only the score was told, the loss is worked back from it."""
        structure = self.problem.structure
        if structure and outcome.value is not None and "loss" not in outcome.metrics:
            weights, time = structure.weights, self.timing.times([point], np.array([rounds]))[0, 0]
            loss = (outcome.value - weights.score(0, time)) / (weights.loss_weight or 1)
            outcome = replace(outcome, metrics={**outcome.metrics, "loss": loss})
        self.steps.note(point, seed, rounds, outcome)

    def _explore(self) -> list[Request]:
        attempts = self.steps.all_attempts()
        succeeded = any(attempt.outcome.value is not None for attempt in attempts)
        design = self.settings.initial_trainings or self._usual_design()
        if not succeeded or len(attempts) < design:
            self._spread(max(design - len(attempts), self.settings.batch_size if attempts else 1))
        if succeeded and not self.steps.batch:
            self.posterior.learn(attempts)
            # A long search fits its model less often, or the fits would outlast the evaluations.
            self._take_worthiest(max(self.settings.batch_size, len(attempts) // 50))
        return [self._request(step.point, step.rounds, step.seed) for step in self.steps.batch]

    def _usual_design(self) -> int:
        horizon = self.problem.full_trainings
        return max(min(max(self.candidates.width + 1, horizon // 5), horizon // 3, 20), 2)

    def _spread(self, count: int) -> None:
        """A first design: each point is, of a few drawn, the farthest from those before it."""
        steps, ladder = self.steps, self.ladder
        untried = [point for point in self.candidates.draw([], self.rng) if point not in steps.attempts]
        if not untried and self.problem.noisy:  # those that failed may fare better under another seed
            untried = [point for point in steps.attempts if steps.failed_share(point) == 1]
        remaining = self._in_time(untried)
        if untried and not remaining and not self.evaluations:
            # Nothing meets the limit on time. One trial shows the user how near the fastest comes.
            fastest = untried[int(self.timing.times(untried, self._choices)[:, 0].argmin())]
            self._take(steps.anew(fastest, ladder.shortest))
        rounds = ladder.stops[0] if steps.pauses and not self._target else ladder.longest
        while remaining and len(steps.batch) < count:
            drawn = [remaining[i] for i in self.rng.integers(len(remaining), size=_DRAWS)]
            point = farthest(drawn, [*steps.attempts, *(step.point for step in steps.batch)][-100:])
            remaining.remove(point)
            step = steps.anew(point, min(rounds, self.problem.total_rounds or rounds))
            if steps.cost(step) > 1:
                break
            self._take(step)

    def _take_worthiest(self, count: int) -> None:
        leaders = self._leaders(self._choices)
        if self.problem.first_space:
            self.candidates.widen_around(leaders.points[0])
        field = leaders.points + self._challengers(leaders)
        self.steps.rounds_of_a_check = max(self._rounds_to_check(leaders)[:_FINALISTS])
        if not self._target and (step := self.steps.first_whole(leaders.points[0])):
            self._take(step)
            self.posterior.suppose(step)
        while len(self.steps.batch) < count and (step := self._worthiest(field, len(leaders.points))):
            self._take(step)
            self.posterior.suppose(step)

    def _take(self, step: Step) -> None:
        self.timing.solve(self.candidates.keep(step.point))
        self.steps.batch.append(step)

    def _forecast(self, points: list[Point], choices: Indices) -> ScoreForecast:
        return self.posterior.forecast(points, choices, self.timing.allowed_times(points, choices))

    def _leaders(self, choices: Indices, sure: float = 0.5) -> ScoreForecast:
        """The best of the points that were trained: by how they keep the limits, then by expected score."""
        failed = {
            point: share for point in self.steps.attempts if (share := self.steps.failed_share(point)) < 1
        }
        forecast = self._forecast(list(failed), choices)
        risks = np.column_stack(
            [np.maximum(sure - forecast.chance, 0), [*failed.values()], np.isinf(forecast.time)]
        )
        order = np.lexsort((self.posterior.scores(forecast), *risks.T))[:_LEADERS]
        return forecast.take(order[(risks[order] == risks[order[0]]).all(axis=1)])

    def _challengers(self, leaders: ScoreForecast) -> list[Point]:
        """The points that could be best, if the model errs a little in their favour."""
        drawn = self.candidates.draw(leaders.points[:_CENTRES], self.rng)
        others = [
            point for point in dict.fromkeys([*drawn, *self.steps.attempts]) if point not in leaders.points
        ]
        points = self._in_time(list(filter(self.steps.has_more_to_tell, others)))
        if not points:
            return []
        forecast = self._forecast(points, self._choices)
        doubt = np.round(-np.log(forecast.chance + 1e-300) / 2)
        hope = _HOPE if self.candidates.are_listed else _HOPE_AMONG_DRAWN
        order = np.lexsort((self.posterior.scores(forecast, hope=hope), doubt))
        return [points[row] for row in order[:_CHALLENGERS]]

    def _worthiest(self, field: list[Point], leaders: int) -> Step | None:
        forecast, taken = self._forecast(field, self._choices), {step.point for step in self.steps.batch}
        priced = [
            (step, cost)
            for point, time, stops in zip(field, forecast.time, self._stops(forecast), strict=True)
            if time < math.inf and point not in taken
            for step in self.steps.open_to(point, stops)
            if (cost := self.steps.cost(step)) <= 1
        ]
        if not priced:
            return None
        steps = [step for step, _ in priced]
        worth = self.posterior.worth(steps, forecast, leaders)
        if forecast.chance[0] < 0.5:  # until a leader meets the limits, nothing else counts
            worth = np.array([forecast.chance[field.index(step.point)] for step in steps])
        return steps[int(np.argmax(worth / np.array([cost for _, cost in priced])))]

    def _stops(self, forecast: ScoreForecast) -> list[list[int]]:
        """For each point, the rounds at which its training might end."""
        if self.steps.pauses and self._target:
            return [
                [rounds]
                for rounds in self._rounds_to_match(forecast, self.posterior.scores(forecast)[0], 1.5)
            ]
        return [self.ladder.stops if self.steps.pauses else [self.ladder.longest]] * len(forecast.points)

    def _rounds_to_match(self, forecast: ScoreForecast, times: Any, margin: float) -> list[int]:
        """Enough for each point to show that it holds the target within `margin` times `times`."""
        assert self._target
        rounds = (
            margin * self.ladder.longest * times / np.clip(forecast.time, 1e-300, 1e300) + self._target.hold
        )
        return [math.ceil(each) for each in np.fmin(rounds, self.ladder.longest)]

    def _rounds_to_check(self, leaders: ScoreForecast) -> list[int]:
        if self.steps.pauses and self._target:
            return [
                *map(self.ladder.at_least, self._rounds_to_match(leaders, self.posterior.scores(leaders), 2))
            ]
        return [int(rounds) for rounds in leaders.rounds]

    def _in_time(self, points: list[Point]) -> list[Point]:
        times = self.timing.allowed_times(points, self._choices) if points else np.zeros((0, 1))
        return list(itertools.compress(points, times.min(axis=1) < math.inf))

    def _conclude(self) -> list[Request]:
        """The recommendation under seeds that took no part in choosing it, after what is new of the front."""
        leaders, checks = self._finalists(), []
        if leaders and leaders.time[0] < math.inf:
            rounds = self.steps.rounds_of_a_check = self._rounds_to_check(leaders)[0]
            seeds = checking_seeds(self.problem.seed, self.steps.affordable_checks(), after=self.evaluations)
            checks = [self._request(leaders.points[0], rounds, seed) for seed in seeds]
        return self._front(min(self.problem.budget - self.evaluations - len(checks), _FRONT)) + checks

    def _finalists(self) -> ScoreForecast | None:
        """The leaders, with their times solved in earnest and their rounds chosen finely."""
        attempts = self.steps.all_attempts()
        if all(attempt.outcome.value is None for attempt in attempts):
            return None
        self.posterior.learn(attempts, refit=True)
        # The best of those that just meet a limit is likely to have done so by luck.
        sure = _SURE if self.problem.noisy else 0.5
        self.timing.settle(self._leaders(self._fine_choices, sure).points[:_FINALISTS])
        return self._leaders(self._fine_choices, sure)

    def _front(self, room: int) -> list[Request]:
        """New trials that the curves already answer: the best of them, then the front of loss and time."""
        problem = self.problem
        if not problem.structure or room < 1 or self._finalists() is None:
            return []
        attempts = [attempt for attempt in self.steps.all_attempts() if attempt.outcome.value is not None]
        times = self.timing.allowed_times([attempt.point for attempt in attempts], self._fine_choices)
        requests: list[Request] = []
        for attempt, rounds in front_of(attempts, self._fine_choices, times, problem.structure.weights, room):
            request, whole = (self._request(attempt.point, n, attempt.seed) for n in (rounds, attempt.rounds))
            is_new = not any(self._alike(request, other) for other in (*self._asked, *requests))
            if is_new and problem.loss_key(request) == problem.loss_key(whole):
                requests.append(request)
        return requests

    def _alike(self, first: Request, second: Request) -> bool:
        same = (first.seed, first.rounds) == (second.seed, second.rounds)
        return same and self.space.pack(first.params) == self.space.pack(second.params)

    def _at_longest(self, space: Space) -> Space:
        """The loss parameters, with the rounds fixed."""
        names = [name for name in self.problem.loss_space if name != self._rounds_param]
        return Space.narrowed(self._with_rounds(dict(space.subspace(names)), self.ladder.longest))

    def _with_rounds(self, params: Params, rounds: int) -> Params:
        name = self._rounds_param
        return params | {name: rounds} if name is not None and name in self.space else params

    def _request(self, point: Point, rounds: int, seed: int | None) -> Request:
        """Rounds that the space allows are a parameter; any others are asked for beside the parameters."""
        allowed = self.ladder.at_least(rounds)
        merged = self._with_rounds(point.params | (point.setting or {}), allowed)
        params = self.space.active({name: merged[name] for name in self.space if name in merged})
        return Request(params, None if rounds == allowed else rounds, seed)
