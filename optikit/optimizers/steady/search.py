"""Choose among a new configuration, more rounds of an old one and another seed, by worth for its cost."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from optikit.core.errors import InputError
from optikit.core.evaluation import Evaluation
from optikit.core.ranking import pareto_front
from optikit.objectives.base import Request
from optikit.optimizers.base import Optimizer
from optikit.optimizers.nested.points import Point, farthest
from optikit.optimizers.problem import Problem
from optikit.optimizers.seeds import checking_seeds, first_noise_seed, repeat_seed, usual_checks
from optikit.optimizers.steady.aims import Attempt, TimeToTarget, Value, WeightedLoss
from optikit.optimizers.steady.belief import Belief, Outlook, Step
from optikit.optimizers.steady.candidates import Candidates
from optikit.optimizers.steady.ladder import Ladder
from optikit.optimizers.steady.timing import SolvedTiming, Timing
from optikit.space import Params, Space

_HOPE = 1.5  # deviations
_LEADERS, _CHALLENGERS, _FINALISTS = 12, 40, 3
_CENTRES = 4  # the leaders around which neighbours are drawn
_DRAWS = 8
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
        self.aim, self.timing, limits = Value(ladder), Timing(ladder), dict(problem.limits)
        if structure:
            self.timing = SolvedTiming(ladder, problem, self.rng, settings.time_effort)
            self.aim = WeightedLoss(ladder, structure.weights, structure.loss_floor)
            limits.pop("time", None)
        self._target = structure.target if structure else None
        if self._target:
            self.aim = TimeToTarget(ladder, self._target)
        self.belief = Belief(self.aim, limits, noisy=problem.noisy, own_limits=not structure)
        self.attempts: dict[Point, dict[int | None, Attempt]] = defaultdict(dict)
        self._checks = problem.noisy * (
            usual_checks(problem.full_trainings) if settings.checks is None else settings.checks
        )
        self._choices = np.array([ladder.longest]) if self._target else ladder.choices(_COARSE)
        self._fine_choices = self._choices if self._target else ladder.choices(_FINE)
        self._kept_for_front = min(problem.budget // 10, _FRONT) if structure else 0
        self._asked: list[Request] = []
        self._batch: list[Step] = []
        self._concluded = False

    def propose(self) -> list[Request]:
        self._batch = []
        with _BLAS.limit(limits=1):  # at these sizes threads only slow it, and could change its rounding
            requests = [] if self._concluded else self._explore()
            if not requests and self._kept_for_front:
                # What the front does not need of the evaluations kept for it goes back to the search.
                room, self._kept_for_front = self._kept_for_front, 0
                requests = self._front(room) or self._explore()
            if not requests and not self._concluded:
                self._concluded, requests = True, self._conclude()
        self._asked += requests
        self.time_calls = self.timing.calls
        return requests

    def observe(self, evaluations: Sequence[Evaluation]) -> None:
        for step, evaluation in zip(self._batch, evaluations, strict=bool(self._batch)):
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
        if (
            (structure := self.problem.structure)
            and outcome.value is not None
            and "loss" not in outcome.metrics
        ):
            # Only the score was told, so the loss is worked back from it.
            weights, time = structure.weights, self.timing.times([point], np.array([rounds]))[0, 0]
            loss = (outcome.value - weights.score(0, time)) / (weights.loss_weight or 1)
            outcome = replace(outcome, metrics={**outcome.metrics, "loss": loss})
        earlier = self.attempts[point].get(seed)
        if earlier is None or rounds >= earlier.rounds:
            self.attempts[point][seed] = Attempt(point, seed, rounds, outcome)

    # Searching

    def _explore(self) -> list[Request]:
        self._plan_batch()
        return [self._request(step.point, step.rounds, step.seed) for step in self._batch]

    def _plan_batch(self) -> None:
        attempts = self._all_attempts()
        succeeded = sum(attempt.outcome.value is not None for attempt in attempts)
        design = self.settings.initial_trainings or self._usual_design()
        if not succeeded or len(attempts) < design:
            self._spread(max(design - len(attempts), self.settings.batch_size if attempts else 1))
            if self._batch or not succeeded:
                return
        self.belief.learn(attempts)
        leaders = self._leaders(self._choices)
        if self.problem.first_space and leaders.points:
            self.candidates.widen_around(leaders.points[0])
        field = leaders.points + self._challengers(leaders)
        kept_rounds = self._rounds_to_check(leaders) * self._checks
        # A long search fits its model less often, or the fits would outlast the evaluations.
        while len(self._batch) < max(self.settings.batch_size, len(attempts) // 50):
            step = self._best_step(field, len(leaders.points), kept_rounds)
            if step is None:
                break
            self._take(step)
            self.belief.suppose(step)

    def _usual_design(self) -> int:
        horizon = self.problem.full_trainings
        wanted = min(max(self.candidates.width + 1, horizon // 8), horizon // 3, 20)
        return max(wanted * (2 if self._pauses else 1), 2)

    def _spread(self, count: int) -> None:
        """A first design: each point is, of a few drawn, the farthest from those before it."""
        untried = [point for point in self.candidates.draw([], self.rng) if point not in self.attempts]
        remaining = self._in_time(untried)
        if untried and not remaining and not self.evaluations:
            # Nothing meets the limit on time. One trial shows the user how near the fastest comes.
            fastest = untried[int(self.timing.times(untried, self._choices)[:, 0].argmin())]
            return self._take(Step(fastest, self._next_seed(fastest), self.ladder.shortest))
        rounds = self.ladder.stops[0] if self._pauses and not self._target else self.ladder.longest
        while remaining and len(self._batch) < count:
            drawn = [remaining[i] for i in self.rng.integers(len(remaining), size=_DRAWS)]
            point = farthest(drawn, [*self.attempts, *(step.point for step in self._batch)][-100:])
            remaining.remove(point)
            step = Step(point, self._next_seed(point), min(rounds, self.problem.total_rounds or rounds))
            if self._share_of_budget(step, self.ladder.longest * self._checks) > 1:
                break
            self._take(step)
        return None

    def _leaders(self, choices: Any) -> Outlook:
        """The best of the points that were trained: by how they keep the limits, then by expected score."""
        trained = [
            point
            for point, own in self.attempts.items()
            if any(one.outcome.value is not None for one in own.values())
        ]
        outlook = self.belief.outlook(trained, choices, self.timing.allowed_times(trained, choices))
        failed = [
            np.mean([one.outcome.value is None for one in self.attempts[point].values()]) for point in trained
        ]
        doubts = np.column_stack([np.maximum(0.5 - outlook.chance, 0), failed, np.isinf(outlook.time)])
        order = np.lexsort((self.belief.scores(outlook), *doubts.T))[:_LEADERS]
        return outlook.take(order[(doubts[order] == doubts[order[0]]).all(axis=1)])

    def _challengers(self, leaders: Outlook) -> list[Point]:
        """The points that could be best, if the model errs a little in their favour."""
        drawn = self.candidates.draw(leaders.points[:_CENTRES], self.rng)
        points = [point for point in dict.fromkeys([*drawn, *self.attempts]) if point not in leaders.points]
        points = self._in_time([point for point in points if self._may_go_on(point)])
        if not points:
            return []
        outlook = self.belief.outlook(points, self._choices, self.timing.allowed_times(points, self._choices))
        doubt = np.round(-np.log(outlook.chance + 1e-300) / 2)
        order = np.lexsort((self.belief.scores(outlook, hope=_HOPE), doubt))
        return [points[row] for row in order[:_CHALLENGERS]]

    def _best_step(self, field: list[Point], leaders: int, kept_rounds: int) -> Step | None:
        outlook = self.belief.outlook(field, self._choices, self.timing.allowed_times(field, self._choices))
        priced = [
            (step, share)
            for row, point in enumerate(field)
            if outlook.time[row] < math.inf and not any(point is step.point for step in self._batch)
            for step in self._steps(outlook, row)
            if (share := self._share_of_budget(step, kept_rounds)) <= 1
        ]
        if not priced:
            return None
        steps, shares = zip(*priced, strict=True)
        worth = self.belief.worth(steps, outlook, leaders)
        if outlook.chance[0] < 0.5:  # until a leader meets the limits, nothing else counts
            worth = np.array([outlook.chance[field.index(step.point)] for step in steps])
        return steps[int(np.argmax(worth / np.array(shares)))]  # type: ignore[no-any-return]

    def _steps(self, outlook: Outlook, row: int) -> list[Step]:
        """Every way to learn more of one point."""
        point, own = outlook.points[row], self.attempts.get(outlook.points[row], {})
        stops = [self.ladder.longest]
        if self._pauses and self._target:  # what takes much longer than the leader is of no use
            useful = (
                1.5 * self.belief.scores(outlook)[0] / max(outlook.time[row], 1e-300) * self.ladder.longest
            )
            stops = [math.ceil(min(useful + self._target.hold, self.ladder.longest))]
        elif self._pauses:
            stops = self.ladder.stops
        steps = [
            Step(point, attempt.seed, stop, attempt)
            for attempt in own.values()
            for stop in stops
            if self._is_unfinished(attempt) and stop > 1.2 * attempt.rounds
        ]
        if self.problem.noisy or not own:
            steps += [Step(point, self._next_seed(point), stop) for stop in stops]
        return steps

    def _share_of_budget(self, step: Step, kept_rounds: int) -> float:
        """What a step takes of the scarcest thing that is left once the conclusion is provided for."""
        problem, planned = self.problem, [*self._batch, step]
        kept = self._checks if self.attempts or self._batch else 0
        wants = [(1, len(planned), problem.budget - self.evaluations - kept - self._kept_for_front)]
        if problem.trainings:
            new = sum(each.attempt is None for each in planned)
            wants.append((step.attempt is None, new, problem.trainings - self.trainings - kept))
        if problem.total_rounds:
            rounds = [self._rounds_paid(each) for each in planned]
            wants.append(
                (
                    rounds[-1],
                    sum(rounds),
                    problem.total_rounds - self.rounds_trained - kept_rounds * bool(kept),
                )
            )
        return max(math.inf if total > left else own / max(left, 1) for own, total, left in wants)

    def _rounds_paid(self, step: Step) -> int:
        resumes = self.problem.structure and self.problem.structure.resumes
        return step.rounds - (step.attempt.rounds if step.attempt and resumes else 0)

    def _take(self, step: Step) -> None:
        self.timing.solve(self.candidates.keep(step.point))
        self._batch.append(step)

    def _next_seed(self, point: Point) -> int | None:
        if not self.problem.noisy:
            return None
        if not self.problem.structure:
            return first_noise_seed(self.problem.seed) + self.evaluations + len(self._batch)
        # All configurations take their seeds in one order, so that they are compared under the same luck.
        seeds = (repeat_seed(self.problem.structure.own_seed, repeat) for repeat in itertools.count())
        return next(seed for seed in seeds if seed not in self.attempts.get(point, {}))

    def _in_time(self, points: list[Point]) -> list[Point]:
        times = self.timing.allowed_times(points, self._choices) if points else np.zeros((0, 1))
        return list(itertools.compress(points, times.min(axis=1) < math.inf))

    def _may_go_on(self, point: Point) -> bool:
        own = self.attempts.get(point, {}).values()
        if any(attempt.outcome.value is None for attempt in own):
            return False
        return self.problem.noisy or not own or any(map(self._is_unfinished, own))

    def _is_unfinished(self, attempt: Attempt) -> bool:
        arrived = attempt.outcome.metrics.get("rounds_to_target", math.inf) if self._target else math.inf
        held = arrived + (self._target.hold if self._target else 0) <= attempt.rounds + 1
        return attempt.rounds < self.ladder.longest and attempt.outcome.value is not None and not held

    @property
    def _pauses(self) -> bool:
        """Whether trainings are cut short. That saves nothing under a limit on their number."""
        return self.problem.total_rounds is not None

    # Concluding

    def _conclude(self) -> list[Request]:
        """The recommendation under seeds that took no part in choosing it, after what is new of the front."""
        leaders, problem = self._finalists(), self.problem
        if leaders is None:
            return []
        room, rounds = problem.budget - self.evaluations, self._rounds_to_check(leaders)
        count = min(self._checks, room, (problem.trainings or problem.budget) - self.trainings)
        if problem.total_rounds:
            count = min(count, (problem.total_rounds - self.rounds_trained) // rounds)
        seeds = checking_seeds(problem.seed, count * bool(leaders.time[0] < math.inf), after=self.evaluations)
        checks = [self._request(leaders.points[0], rounds, seed) for seed in seeds]
        return self._front(min(room - len(checks), _FRONT)) + checks

    def _finalists(self) -> Outlook | None:
        """The leaders, with their times solved in earnest and their rounds chosen finely."""
        if all(attempt.outcome.value is None for attempt in self._all_attempts()):
            return None
        self.belief.learn(self._all_attempts(), refit=True)
        self.timing.settle(self._leaders(self._fine_choices).points[:_FINALISTS])
        return self._leaders(self._fine_choices)

    def _rounds_to_check(self, leaders: Outlook) -> int:
        if self._target and self._pauses:
            needed = self.belief.scores(leaders)[0] / max(leaders.time[0], 1e-300) * self.ladder.longest
            return self.ladder.at_least(math.ceil(min(2 * needed + self._target.hold, self.ladder.longest)))
        return int(leaders.rounds[0])

    def _front(self, room: int) -> list[Request]:
        """Trials that the curves already answer: the best of them, then the front of loss and time."""
        structure = self.problem.structure
        if not structure or room < 1 or self._finalists() is None:
            return []
        attempts = [attempt for attempt in self._all_attempts() if attempt.outcome.value is not None]
        choices = self._fine_choices
        times = self.timing.allowed_times([attempt.point for attempt in attempts], choices)
        entries = [
            (attempt, rounds, curve[rounds - 1] if curve else attempt.outcome.metrics["loss"], time)
            for attempt, own_times in zip(attempts, times.tolist(), strict=True)
            for curve in [attempt.outcome.curves.get("loss")]
            for rounds, time in zip(choices.tolist(), own_times, strict=True)
            if time < math.inf and (rounds <= attempt.rounds if curve else rounds == attempt.rounds)
        ]
        front = [entries[row] for row in pareto_front([e[2] for e in entries], [e[3] for e in entries])]
        best = sorted(front, key=lambda entry: structure.weights.score(*entry[2:]))[:1]
        shown = best + [front[int(row)] for row in np.linspace(0, len(front) - 1, room - 1) if front]
        requests: list[Request] = []
        for attempt, rounds, _, _ in shown:
            request = self._request(attempt.point, rounds, attempt.seed)
            answered = self.problem.loss_key(request) == self.problem.loss_key(
                self._request(attempt.point, attempt.rounds, attempt.seed)
            )
            if answered and not any(self._alike(request, other) for other in (*self._asked, *requests)):
                requests.append(request)
        return requests

    def _alike(self, first: Request, second: Request) -> bool:
        same = (first.seed, first.rounds) == (second.seed, second.rounds)
        return same and self.space.pack(first.params) == self.space.pack(second.params)

    # Between points and requests

    def _all_attempts(self) -> list[Attempt]:
        return [attempt for own in self.attempts.values() for attempt in own.values()]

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
