"""The steps that are open to a search, and what each takes of its limits."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from optikit.core.evaluation import Evaluation
from optikit.optimizers.base import Optimizer
from optikit.optimizers.nested.points import Point
from optikit.optimizers.seeds import first_noise_seed, repeat_seed
from optikit.optimizers.steady.aims import Attempt
from optikit.optimizers.steady.ladder import Ladder
from optikit.optimizers.steady.posterior import Step

_LEAST_EXTENSION = 1.2  # times the rounds that a paused training has


class Steps:
    """What `search` has trained and is about to. `checks` trainings are kept back for its conclusion."""

    def __init__(self, search: Optimizer, ladder: Ladder, checks: int) -> None:
        self._search, self._problem, self._ladder, self._checks = search, search.problem, ladder, checks
        self._structure = search.problem.structure
        self.attempts: dict[Point, dict[int | None, Attempt]] = defaultdict(dict)
        self.batch: list[Step] = []
        self.kept_evaluations = 0  # besides the checks
        self.rounds_of_a_check = ladder.longest
        self.pauses = search.problem.total_rounds is not None  # under any other limit a pause saves nothing

    def note(self, point: Point, seed: int | None, rounds: int, outcome: Evaluation) -> None:
        earlier = self.attempts[point].get(seed)
        if earlier is None or rounds >= earlier.rounds:
            self.attempts[point][seed] = Attempt(point, seed, rounds, outcome)

    def all_attempts(self) -> list[Attempt]:
        return [attempt for own in self.attempts.values() for attempt in own.values()]

    def failed_share(self, point: Point) -> float:
        own = self.attempts.get(point, {}).values()
        return sum(attempt.outcome.value is None for attempt in own) / max(len(own), 1)

    def has_more_to_tell(self, point: Point) -> bool:
        own = self.attempts.get(point, {}).values()
        return not self.failed_share(point) and (
            self._problem.noisy or not own or any(map(self._is_paused, own))
        )

    def anew(self, point: Point, rounds: int) -> Step:
        return Step(point, self._next_seed(point), rounds)

    def open_to(self, point: Point, stops: list[int]) -> Iterator[Step]:
        """Every way to learn more of one point."""
        own = self.attempts.get(point, {}).values()
        for attempt, stop in itertools.product(filter(self._is_paused, own), stops):
            if stop > _LEAST_EXTENSION * attempt.rounds:
                yield Step(point, attempt.seed, stop, attempt)
        if self._problem.noisy or not own:
            seed = self._next_seed(point)
            yield from (Step(point, seed, stop) for stop in stops)

    def first_whole(self, point: Point) -> Step | None:
        """Until one training has run to its end, nothing shows how little the beginnings may tell."""
        longest = self._ladder.longest
        if not self.pauses or any(attempt.rounds >= longest for attempt in self.all_attempts()):
            return None
        return next((step for step in self.open_to(point, [longest]) if self.cost(step) <= 1), None)

    def cost(self, step: Step) -> float:
        """Its share of what is left of the scarcest limit; infinity if it does not fit beside the batch."""
        problem, search, planned = self._problem, self._search, [*self.batch, step]
        checks = self._checks if self.attempts or self.batch else 0  # a first trial comes before all else
        wants = [([1] * len(planned), problem.budget - search.evaluations - checks - self.kept_evaluations)]
        if problem.trainings:
            new = [int(each.attempt is None) for each in planned]
            wants.append((new, problem.trainings - search.trainings - checks))
        if problem.total_rounds:
            left = problem.total_rounds - search.rounds_trained - checks * self.rounds_of_a_check
            wants.append(([*map(self._rounds_paid, planned)], left))
        return max(math.inf if sum(each) > left else each[-1] / max(left, 1) for each, left in wants)

    def affordable_checks(self) -> int:
        problem, search = self._problem, self._search
        counts = [self._checks, problem.budget - search.evaluations]
        if problem.trainings:
            counts.append(problem.trainings - search.trainings)
        if problem.total_rounds:
            counts.append((problem.total_rounds - search.rounds_trained) // self.rounds_of_a_check)
        return min(counts)

    def _rounds_paid(self, step: Step) -> int:
        resumes = self._structure and self._structure.resumes
        return step.rounds - (step.attempt.rounds if step.attempt and resumes else 0)

    def _next_seed(self, point: Point) -> int | None:
        if not self._problem.noisy:
            return None
        if not self._structure:
            return first_noise_seed(self._problem.seed) + self._search.evaluations + len(self.batch)
        # All configurations take their seeds in one order, so that they are compared under the same luck.
        seeds = (repeat_seed(self._structure.own_seed, repeat) for repeat in itertools.count())
        return next(seed for seed in seeds if seed not in self.attempts.get(point, {}))

    def _is_paused(self, attempt: Attempt) -> bool:
        if attempt.rounds >= self._ladder.longest or attempt.outcome.value is None:
            return False
        target = self._structure and self._structure.target
        curve = attempt.outcome.curves.get(target.metric) if target else None
        return not (target and curve and target.rounds_needed(curve, ended=False))
