"""What the attempts so far say of every configuration's expected score, and what one more would be worth."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from optikit.objectives.limits import Limits
from optikit.optimizers.nested.points import Point
from optikit.optimizers.steady.aims import Aim, Attempt, excess_readings
from optikit.optimizers.steady.ladder import Reading
from optikit.optimizers.steady.model import NOBODY, Array, CurveModel, Indices, Projection, Sites

_SHIFT = 1.0  # of the origin below the lowest level, in distances from that to the median
_FARTHEST_FLOOR = 100.0  # such distances; an origin further down would flatten all differences
_TAME = 6.0  # such distances above the median, beyond which levels count alike
_MOST_READINGS = 260  # a fit's cost grows with the cube of this
_POOLED_FROM = 4  # seeds of one configuration, once readings are too many
_HUGE = 1e100  # a penalty such as the largest float would overflow the arithmetic
_REFIT_AT = 1.15  # times the readings of the last fit
_SURPRISES = np.linspace(-4.5, 4.5, 31)
_LIKELIHOODS = np.exp(-(_SURPRISES**2) / 2) / np.exp(-(_SURPRISES**2) / 2).sum()


class Step(NamedTuple):
    """Training a point under a seed up to some rounds: anew, or on from where `attempt` stands."""

    point: Point
    seed: int | None
    rounds: int
    attempt: Attempt | None = None


class ScoreForecast(NamedTuple):
    """Some points, each at the rounds that suit it best."""

    points: list[Point]
    rounds: Indices
    time: Array
    level: Projection  # of the logarithm of its lead over the origin
    luck: Array
    chance: Array  # to meet the limits

    def take(self, rows: Indices) -> "ScoreForecast":
        sites, mean, variance, basis = self.level
        level = Projection(sites[rows], mean[rows], variance[rows], basis[:, rows])
        points = [self.points[row] for row in rows]
        return ScoreForecast(
            points, self.rounds[rows], self.time[rows], level, self.luck[rows], self.chance[rows]
        )


class Posterior:
    def __init__(self, aim: Aim, limits: Limits, *, noisy: bool, own_limits: bool) -> None:
        self._aim, self._limits, self._noisy, self._own_limits = aim, limits, noisy, own_limits
        self._model: CurveModel | None = None
        self._excess: CurveModel | None = None
        self._origin = self._typical_jitter = 0.0
        self._fitted_to = 0
        self._numbers: dict[object, int] = {}

    @property
    def model(self) -> CurveModel:
        assert self._model
        return self._model

    def learn(self, attempts: Sequence[Attempt], *, refit: bool = False) -> None:
        """At least one attempt has succeeded. A failure counts as the worst that was seen."""
        attempts = list(attempts)
        sites, values, jitter = self._table(attempts, self._aim.readings)
        values = values.clip(-_HUGE, _HUGE)
        self._origin = _origin(values[np.isfinite(values)], self._aim.floor)
        lead = values - self._origin
        logs = _tamed(np.log(lead))
        jitter = np.nan_to_num(np.minimum(jitter / lead / lead, 0.25))
        self._typical_jitter = float(np.median(jitter[sites.depth == sites.depth.max()]))
        self._model = CurveModel(sites, logs, jitter, noisy=self._noisy, like=self._model)
        if self._limits or (self._own_limits and any(attempt.outcome.violation for attempt in attempts)):
            ladder = self._aim.ladder
            sites, values, jitter = self._table(
                attempts, lambda one: excess_readings(one, self._limits, ladder)
            )
            values = np.nan_to_num(values, nan=np.nanmax(values, initial=1.0))
            self._excess = CurveModel(
                sites, values, np.nan_to_num(jitter), noisy=self._noisy, like=self._excess
            )
        work = sum(attempt.rounds for attempt in attempts)
        if refit or work >= _REFIT_AT * self._fitted_to:
            self._fitted_to = work
            for model in filter(None, (self._model, self._excess)):
                model.fit()

    def forecast(self, points: list[Point], choices: Indices, times: Array) -> ScoreForecast:
        """`times` has a row for each point and a column for each choice of rounds; infinity rules one out."""
        features, depths = np.array([point.features for point in points]), self._aim.ladder.depth(choices)
        best = np.zeros(len(points), np.int64)
        if len(choices) > 1:
            levels = self._origin + np.exp(self.model.means(features, depths))
            excess = np.maximum(self._excess.means(features, depths), 0) if self._excess else 0 * levels
            best = np.lexsort((self._aim.score(levels, times), excess, np.isinf(times)))[:, 0]
        sites, chance = Sites.expected(features, depths[best]), np.ones(len(points))
        if self._excess:
            _, mean, variance, _ = self._excess.project(sites)
            chance = ndtr(-mean / np.sqrt(variance + 1e-12))
        time = times[np.arange(len(points)), best]
        return ScoreForecast(
            points, choices[best], time, self.model.project(sites), self.model.luck(features), chance
        )

    def scores(self, forecast: ScoreForecast, *, hope: float = 0) -> Array:
        """Each point's expected score, or what it is if its level lies `hope` deviations lower."""
        _, mean, variance, _ = forecast.level
        middle = mean - hope * np.sqrt(variance) if hope else mean + variance / 2
        return self._aim.score(self._origin + np.exp(middle + forecast.luck / 2), forecast.time)

    def worth(self, steps: Sequence[Step], forecast: ScoreForecast, leaders: int) -> Array:
        """By how much each step is expected to better the recommendation: its knowledge gradient.

        The recommendation is one of the forecast's first `leaders` points, or the step's own.
        """
        rows = {point: row for row, point in enumerate(forecast.points)}
        own, columns = np.array([rows[step.point] for step in steps]), np.arange(len(steps))
        sites, jitter = self._last_readings(steps)
        seen = self.model.project(sites)
        shifts = self.model.covariance(forecast.level, seen) / np.sqrt(
            seen.variance + self.model.jitter(jitter)
        )
        # The model's own doubt is left out of the mean here. It would count against all that is unexplored.
        middle = forecast.level.mean + forecast.luck / 2

        def after(middle: Array, shift: Array, time: Array) -> Array:
            level = self._origin + np.exp(middle[..., None] + shift[..., None] * _SURPRISES)
            return self._aim.score(level, time[..., None])

        of_leaders = after(middle[:leaders, None], shifts[:leaders], forecast.time[:leaders, None])
        of_own = after(middle[own], shifts[own, columns], forecast.time[own])
        first = int(of_leaders[:, 0, len(_SURPRISES) // 2].argmin())
        gain = of_leaders[first] - np.minimum(of_leaders.min(axis=0), of_own)
        return gain @ _LIKELIHOODS * forecast.chance[own]  # type: ignore[no-any-return]

    def suppose(self, step: Step) -> None:
        """So that the next step of a batch does not ask the same question."""
        self.model.suppose(*self._last_readings([step]))

    def _last_readings(self, steps: Sequence[Step]) -> tuple[Sites, Array]:
        windows = {rounds: self._aim.last_window(rounds) for rounds in {step.rounds for step in steps}}
        depth = np.array([windows[step.rounds] for step in steps])
        owners = np.array([self._owner(step.point, step.seed) for step in steps]).T
        sites = Sites(np.array([step.point.features for step in steps]), depth, *owners)
        return sites, np.full(len(steps), self._typical_jitter)

    def _owner(self, point: Point, seed: int | None) -> tuple[int, int]:
        """Numbers for a training and for its seed."""
        training = self._numbers.setdefault((tuple(point.features), seed), len(self._numbers))
        return training, self._numbers.setdefault(seed, len(self._numbers))

    def _table(
        self, attempts: list[Attempt], read: Callable[[Attempt], list[Reading]]
    ) -> tuple[Sites, Array, Array]:
        failure = [Reading(0.0, math.nan)]
        rows: dict[Point, list[_Row]] = defaultdict(list)
        for attempt in attempts:
            readings = (attempt.outcome.value is not None and read(attempt)) or failure
            rows[attempt.point] += [
                (*reading, *self._owner(attempt.point, attempt.seed)) for reading in readings
            ]
        if sum(map(len, rows.values())) > _MOST_READINGS:
            rows = _thinned({point: _pooled(own) for point, own in rows.items()})
        features = np.array([point.features for point, own in rows.items() for _ in own])
        depth, values, jitter, training, seed = np.array([row for own in rows.values() for row in own]).T
        return Sites(features, depth, training.astype(np.int64), seed.astype(np.int64)), values, jitter


_Row = tuple[float, float, float, int, int]  # a reading, and the numbers of its training and its seed


def _pooled(rows: list[_Row]) -> list[_Row]:
    """One configuration's readings, with the mean in place of many seeds' at one depth."""
    by_depth: dict[float, list[_Row]] = defaultdict(list)
    for row in rows:
        by_depth[row[0]].append(row)
    pooled: list[_Row] = []
    for depth, own in by_depth.items():
        values = np.array([row[1] for row in own])
        many = len(own) >= _POOLED_FROM
        pooled += [(depth, values.mean(), values.var(ddof=1) / len(own), NOBODY, NOBODY)] if many else own
    return pooled


def _thinned(rows: dict[Point, list[_Row]]) -> dict[Point, list[_Row]]:
    """Half of the allowance for the best configurations and the latest, the rest spread over the others."""
    last = {point: np.nan_to_num(max(own)[1], nan=math.inf) for point, own in rows.items()}
    order = list(dict.fromkeys([*list(rows)[-10:], *sorted(rows, key=last.__getitem__)]))
    counts = np.cumsum([len(rows[point]) for point in order])
    half = max(int(np.searchsorted(counts, _MOST_READINGS / 2)), 1)
    stride = max(math.ceil(counts[-1] / (_MOST_READINGS / 2) - 1), 1)
    return {point: rows[point] for point in [*order[:half], *order[half::stride]]}


def _origin(values: Array, floor: float | None) -> float:
    """Levels are modelled by the logarithm of their lead over this, lest bad ones drown the rest."""
    lowest = float(values.min())
    if floor is not None and lowest > floor:
        return max(floor, lowest - _FARTHEST_FLOOR * float(np.median(values) - lowest or lowest))
    spread = np.median(values) - lowest or values.max() - lowest or 1.0
    return lowest - max(_SHIFT * float(spread), abs(lowest) * 1e-9)


def _tamed(logs: Array) -> Array:
    """Far outliers are pulled in, and failures join the worst."""
    good = logs[np.isfinite(logs)]
    lowest, median = good.min(), np.median(good)
    worst = min(good.max(), median + _TAME * (median - lowest)) if median > lowest else good.max()
    failed = worst + (0.25 * (worst - lowest) or 1.0)
    return np.asarray(np.where(np.isfinite(logs), np.minimum(logs, worst), failed))
