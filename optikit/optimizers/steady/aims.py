"""What the model learns of a training, its level, and the score that follows from a level and a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from optikit.core.evaluation import Evaluation
from optikit.core.ranking import pareto_front
from optikit.objectives.limits import Limits
from optikit.objectives.loss_time import Weights
from optikit.objectives.target import Target
from optikit.optimizers.nested.points import Point
from optikit.optimizers.steady.ladder import Ladder, Reading
from optikit.optimizers.steady.model import Array, Indices


@dataclass(eq=False)
class Attempt:
    """One configuration under one seed, as far as it has been trained."""

    point: Point
    seed: int | None
    rounds: int
    outcome: Evaluation


class Aim:
    """What a search minimises. Unless a subclass says otherwise, that is a plain function's value."""

    floor: float | None = None  # no level lies below it

    def __init__(self, ladder: Ladder) -> None:
        self.ladder = ladder

    def readings(self, attempt: Attempt) -> list[Reading]:
        """Of an attempt that succeeded."""
        curve = attempt.outcome.curves.get("value")
        return [
            _ending(curve) if curve and np.isfinite(curve).all() else Reading(0.0, attempt.outcome.rank[1])
        ]

    def last_window(self, rounds: int) -> float:
        """The depth of the last reading that a training this long will give."""
        return 0.0

    def score(self, level: Array, time: Array) -> Array:
        return level


class WeightedLoss(Aim):
    def __init__(self, ladder: Ladder, weights: Weights, floor: float | None) -> None:
        super().__init__(ladder)
        self._weights, self.floor = weights, floor or 0.0

    def readings(self, attempt: Attempt) -> list[Reading]:
        return _readings_of("loss", attempt, self.ladder)

    def last_window(self, rounds: int) -> float:
        return self.ladder.last_window(rounds)[0]

    def score(self, level: Array, time: Array) -> Array:
        weights = self._weights
        return weights.loss_weight * level - weights.time_weight * np.expm1(-time / weights.time_scale)


class TimeToTarget(Aim):
    """The level is the rounds needed. A miss means another training, so likely misses lengthen the time."""

    floor = 0.0
    _SPREAD = 0.25  # of the logarithm of the rounds needed, from seed to seed

    def __init__(self, ladder: Ladder, target: Target) -> None:
        super().__init__(ladder)
        self._target = target

    def readings(self, attempt: Attempt) -> list[Reading]:
        curve = attempt.outcome.curves.get(self._target.metric)
        if curve is None:
            return []
        if needed := self._target.rounds_needed(curve, ended=attempt.rounds >= self.ladder.longest):
            return [Reading(0.0, needed, 1 / 12)]
        # It goes on as it went in its second half, on a logarithmic scale of rounds.
        shortfalls = self._target.shortfalls(curve)
        third = math.ceil(len(shortfalls) / 3)
        late, earlier = shortfalls[-third:].mean(), shortfalls[-2 * third :][:third].mean()
        doublings = 0.75 * max(late, 0) / max(earlier - late, 1e-9)
        doublings = min(0.3 + math.log1p(doublings), 3)
        guess = len(curve) * 2**doublings
        return [Reading(0.0, guess, (0.25 * doublings * guess) ** 2)]

    def score(self, level: Array, time: Array) -> Array:
        share = level / self.ladder.longest
        arrives = ndtr(-np.log(share) / self._SPREAD)
        return np.asarray(time * share / np.maximum(arrives, 1e-3 / np.maximum(share, 1) ** 4))


def excess_readings(attempt: Attempt, limits: Limits, ladder: Ladder) -> list[Reading]:
    """How far the attempt is from breaking its nearest limit: below 0 where it meets them all."""
    if not limits:  # the objective has limits of its own, and tells only how far they are broken
        violation = attempt.outcome.violation
        return [
            Reading(float(ladder.depth(attempt.rounds)), 1 + math.log1p(violation) if violation else -1.0)
        ]
    by_depth: dict[float, list[float]] = defaultdict(list)
    for name, limit in limits.items():
        bounds = [(sign, bound) for sign, bound in ((-1, limit.min), (1, limit.max)) if bound is not None]
        readings = _readings_of(name, attempt, ladder)
        if name not in attempt.outcome.curves:  # one number stands for every length
            readings = [
                each._replace(value=readings[0].value) for each in _readings_of("loss", attempt, ladder)
            ]
        for depth, value, _ in readings:
            by_depth[depth] += [sign * (value - bound) / (abs(bound) or 1) for sign, bound in bounds]
    return [Reading(depth, math.asinh(4 * max(excesses))) for depth, excesses in by_depth.items()]


def front_of(
    attempts: Sequence[Attempt], choices: Indices, times: Array, weights: Weights, count: int
) -> list[tuple[Attempt, int]]:
    """Up to `count` attempts with rounds: the best by score, then some along the front of loss and time."""
    losses = np.full(times.shape, np.nan)
    for row, attempt in enumerate(attempts):
        curve = attempt.outcome.curves.get("loss", ())
        if len(curve) == attempt.rounds:
            losses[row, choices <= attempt.rounds] = np.take(curve, choices[choices <= attempt.rounds] - 1)
        else:
            losses[row, choices == attempt.rounds] = attempt.outcome.metrics["loss"]
    front = pareto_front(np.where(np.isinf(times), np.nan, losses).ravel(), times.ravel()).tolist()
    best = sorted(front, key=lambda place: weights.score(losses.item(place), times.item(place)))[:1]
    shown = best + [front[int(place)] for place in np.linspace(0, len(front) - 1, count - 1) if front]
    return [(attempts[place // len(choices)], int(choices[place % len(choices)])) for place in shown]


def _readings_of(metric: str, attempt: Attempt, ladder: Ladder) -> list[Reading]:
    curve = attempt.outcome.curves.get(metric)
    if curve is not None and np.isfinite(curve).all():
        return ladder.readings(curve) if len(curve) == attempt.rounds else [_ending(curve)]
    return [Reading(float(ladder.depth(attempt.rounds)), attempt.outcome.metrics.get(metric, math.nan))]


def _ending(curve: Sequence[float]) -> Reading:
    """Of a training whose length is not the search's to set: where a line through its last quarter ends."""
    tail = np.asarray(curve[-max(len(curve) // 4, 1) :])
    if len(tail) < 4:
        return Reading(0.0, curve[-1])
    end = np.polynomial.Polynomial.fit(np.arange(len(tail)), tail, 1)(len(tail) - 1)
    return Reading(0.0, float(np.clip(end, tail.min(), tail.max())))
