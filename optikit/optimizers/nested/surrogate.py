"""What the trainings so far say about those not yet run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from optikit.objectives.limits import Limits
from optikit.optimizers.nested.gaussian_process import Array, GaussianProcess, Prediction
from optikit.optimizers.nested.points import Point

_MOST_MODELLED = 120  # a fit's cost grows with the cube of this


@dataclass(frozen=True)
class Forecast:
    """The loss at some points, normal in itself or in the logarithm of its lead over `origin`."""

    loss: Prediction
    origin: float | None
    log_chance: Array  # that the training succeeds and meets the limits on its metrics

    def log_improvement(self, to_beat: Array) -> Array:
        """The logarithm of how far the loss is expected to fall below `to_beat`."""
        mean, deviation = self.loss
        if self.origin is None:
            return np.log(deviation) + _log_normal_shortfall((to_beat - mean) / deviation)
        room = np.maximum(to_beat - self.origin, 1e-300)
        margin = (np.log(room) - mean) / deviation
        # For a log-normal loss: room * P(below) - E[loss; below], with the first term taken out.
        ratio = deviation * (deviation / 2 - margin) + log_ndtr(margin - deviation) - log_ndtr(margin)
        return np.log(room) + log_ndtr(margin) + np.log(-np.expm1(np.minimum(ratio, -1e-12)))


class Surrogate:
    """One Gaussian process for the loss, one for each limited metric, and one for failure."""

    def __init__(self, limits: Limits, loss_floor: float | None) -> None:
        self._limits, self._floor = limits, loss_floor
        self._models: dict[str, GaussianProcess] = {}
        self._origin: float | None = None
        self._failure: GaussianProcess | None = None

    def learn(self, best_first: Sequence[Point], failed: Sequence[Point], *, time_too: bool) -> None:
        trained = _thinned(best_first)
        losses = _metric(trained, "loss")
        floor = self._floor or 0.0
        self._origin = floor if losses.min() > floor else None
        targets = {name: _metric(trained, name) for name in self._limits}
        targets["modelled loss"] = _tamed(losses if self._origin is None else np.log(losses - self._origin))
        if time_too:
            targets["modelled time"] = np.log(np.maximum(_metric(trained, "time"), 1e-12))
        for name, values in targets.items():
            start = self._models[name].hyperparameters if name in self._models else None
            self._models[name] = GaussianProcess(_features(trained), values, start)
        if failed := _thinned(failed):
            outcomes = np.repeat([1.0, -1.0], [len(trained), len(failed)])
            self._failure = GaussianProcess(_features([*trained, *failed]), outcomes)

    def forecast(self, points: Sequence[Point], pending: Sequence[Point]) -> Forecast:
        features = _features(points)
        awaited = _features(pending).reshape(len(pending), features.shape[1])
        log_chance = np.zeros(len(points))
        if self._failure:
            mean, deviation = self._failure.predict(features, awaited)
            log_chance += 3 * log_ndtr(mean / deviation)  # a failure teaches little, so it is thrice shunned
        for name, limit in self._limits.items():
            mean, deviation = self._models[name].predict(features, awaited)
            log_chance += 0 if limit.min is None else log_ndtr((mean - limit.min) / deviation)
            log_chance += 0 if limit.max is None else log_ndtr((limit.max - mean) / deviation)
        return Forecast(self._models["modelled loss"].predict(features, awaited), self._origin, log_chance)

    def times(self, points: Sequence[Point]) -> Array:
        features = _features(points)
        return np.exp(self._models["modelled time"].predict(features, features[:0]).mean)


def _log_normal_shortfall(margin: Array) -> Array:
    """log E[max(margin - Z, 0)] for a standard normal Z; far below zero, by its asymptote."""
    near, far = np.maximum(margin, -6), np.minimum(margin, -6)
    exact = np.log(near * ndtr(near) + np.exp(-(near**2) / 2) / math.sqrt(2 * math.pi))
    asymptote = -(far**2) / 2 - np.log(math.sqrt(2 * math.pi) * (far**2 + 3))
    shortfall: Array = np.where(margin > -6, exact, asymptote)
    return shortfall


def _tamed(values: Array) -> Array:
    """A nearly diverged training would flatten all other differences, so far outliers are pulled in."""
    median = np.median(values)
    return np.minimum(values, median + 8 * (median - values.min())) if median > values.min() else values


def _thinned(points: Sequence[Point]) -> list[Point]:
    """The first half of the allowance from the front, the rest spread over the others."""
    half = _MOST_MODELLED // 2
    return [*points[:half], *points[half :: max(1, math.ceil(len(points) / half - 1))]]


def _features(points: Sequence[Point]) -> Array:
    return np.array([point.features for point in points], dtype=float)


def _metric(points: Sequence[Point], name: str) -> Array:
    return np.array([(point.metrics or {})[name] for point in points])
