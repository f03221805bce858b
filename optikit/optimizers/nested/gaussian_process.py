"""A Gaussian process for tens of noisy observations: a linear trend, a Matérn 5/2 kernel, and noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, spatial

Array = NDArray[np.float64]

# Normal priors (mean, deviation) on the logarithms, for inputs in 0..1 and standardised targets.
_LENGTH_PRIOR = (np.log(0.6), 0.7)
_SIGNAL_PRIOR = (np.log(0.5), 1.0)
_NOISE_PRIOR = (np.log(0.02), 1.5)
_TREND_VARIANCE = 2.0
_JITTER = 1e-6
_ROOT_5 = np.sqrt(5)


class Prediction(NamedTuple):
    mean: Array
    deviation: Array  # of a new observation, so with the noise


class GaussianProcess:
    """Fitted by the most probable hyperparameters, from `start` where an earlier fit gives one."""

    def __init__(self, inputs: Array, targets: Array, start: Array | None = None) -> None:
        self._offset, self._scale = targets.mean(), targets.std() or 1.0
        self._inputs, self._targets = inputs, (targets - self._offset) / self._scale
        width = inputs.shape[1]
        length = (
            _LENGTH_PRIOR[0] + np.log(max(width, 3) / 3) / 2,
            _LENGTH_PRIOR[1],
        )  # distances grow with width
        self._prior_mean, self._prior_deviation = np.array([*[length] * width, _SIGNAL_PRIOR, _NOISE_PRIOR]).T
        self._gaps = (inputs[:, None] - inputs[None]) ** 2
        reach = 4 * self._prior_deviation
        self.hyperparameters: Array = optimize.minimize(
            self.improbability,
            self._prior_mean if start is None else start,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(self._prior_mean - reach, self._prior_mean + reach),
            options={"maxiter": 30, "ftol": 1e-5},
        ).x

    def predict(self, points: Array, pending: Array) -> Prediction:
        """`pending` inputs, whose results are awaited, narrow the deviation and leave the mean."""
        noise = np.exp(self.hyperparameters[-1]) + _JITTER
        inputs = np.concatenate([self._inputs, pending])
        factor = linalg.cholesky(self._kernel(inputs, inputs) + noise * np.eye(len(inputs)), lower=True)
        projected = linalg.solve_triangular(factor, self._kernel(inputs, points), lower=True)
        known = len(self._targets)
        whitened = linalg.solve_triangular(factor[:known, :known], self._targets, lower=True)
        prior = np.exp(self.hyperparameters[-2]) + 1 + _TREND_VARIANCE * ((points - 0.5) ** 2).sum(axis=1)
        variance = np.maximum(prior - (projected**2).sum(axis=0), 0) + noise
        return Prediction(
            self._offset + self._scale * (whitened @ projected[:known]), self._scale * np.sqrt(variance)
        )

    def improbability(self, hyperparameters: Array) -> tuple[float, Array]:
        """The negative log posterior of the log lengths, log signal and log noise, and its gradient."""
        weights = np.exp(-2 * hyperparameters[:-2])
        signal, noise = np.exp(hyperparameters[-2:])
        distance = _ROOT_5 * np.sqrt(self._gaps @ weights)
        smooth = signal * _matern(distance)
        identity = np.eye(len(smooth))
        factor = linalg.cho_factor(smooth + _trend(self._inputs, self._inputs) + (noise + _JITTER) * identity)
        inverse = linalg.cho_solve(factor, identity)
        fitted = inverse @ self._targets
        surprise = (hyperparameters - self._prior_mean) / self._prior_deviation
        value = self._targets @ fitted / 2 + np.log(np.diag(factor[0])).sum() + surprise @ surprise / 2

        slope = (inverse - np.outer(fitted, fitted)) / 2  # of the value, by each entry of the covariance
        by_gap = slope * signal * 5 / 3 * (1 + distance) * np.exp(-distance)
        by_length = np.tensordot(by_gap, self._gaps) * weights
        gradient = np.array([*by_length, (slope * smooth).sum(), noise * np.trace(slope)])
        return float(value), gradient + surprise / self._prior_deviation

    def _kernel(self, first: Array, second: Array) -> Array:
        lengths = np.exp(self.hyperparameters[:-2])
        distance = _ROOT_5 * spatial.distance.cdist(first / lengths, second / lengths)
        return np.exp(self.hyperparameters[-2]) * _matern(distance) + _trend(first, second)  # type: ignore[no-any-return]


def _matern(distance: Array) -> Array:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def _trend(first: Array, second: Array) -> Array:
    return 1 + _TREND_VARIANCE * (first - 0.5) @ (second - 0.5).T
