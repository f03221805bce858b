"""A Gaussian process for tens of noisy observations.

Its kernel sums a linear trend, a smooth Matérn 5/2 part, noise, and a quirk for each value of each input:
trainings of one width share their initial weights, and so are lucky or unlucky together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, spatial

Array = NDArray[np.float64]

# Normal priors (mean, deviation) on the logarithms, for inputs in 0..1 and standardised targets.
_LENGTH_PRIOR = (np.log(0.6), 0.7)
_QUIRK_PRIOR = (np.log(0.05), 1.5)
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
        self._gaps = (inputs[:, None] - inputs[None]) ** 2
        self._alike = (self._gaps == 0).astype(float)
        width = inputs.shape[1]
        stretch = np.log(max(width, 3) / 3) / 2  # distances grow with the number of inputs
        lengths = [(_LENGTH_PRIOR[0] + stretch, _LENGTH_PRIOR[1])] * width
        priors = np.array([*lengths, *[_QUIRK_PRIOR] * width, _SIGNAL_PRIOR, _NOISE_PRIOR])
        self._prior_mean, self._prior_deviation = priors.T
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
        _, quirks, signal, noise = _unpack(self.hyperparameters)
        inputs, known = np.concatenate([self._inputs, pending]), len(self._targets)
        covariance = self._kernel(inputs, inputs) + (noise + _JITTER) * np.eye(len(inputs))
        factor = linalg.cholesky(covariance, lower=True)
        projected = linalg.solve_triangular(factor, self._kernel(inputs, points), lower=True)
        mean = linalg.solve_triangular(factor[:known, :known], self._targets, lower=True) @ projected[:known]
        prior = signal + quirks.sum() + 1 + _TREND_VARIANCE * ((points - 0.5) ** 2).sum(axis=1)
        variance = np.maximum(prior - (projected**2).sum(axis=0), 0) + noise + _JITTER
        return Prediction(self._offset + self._scale * mean, self._scale * np.sqrt(variance))

    def improbability(self, hyperparameters: Array) -> tuple[float, Array]:
        """The negative log posterior of the hyperparameters' logarithms, and its gradient."""
        lengths, quirks, signal, noise = _unpack(hyperparameters)
        distance = _ROOT_5 * np.sqrt(self._gaps @ lengths**-2)
        smooth, identity = signal * _matern(distance), np.eye(len(distance))
        rough = self._alike @ quirks + (noise + _JITTER) * identity
        factor = linalg.cho_factor(_trend(self._inputs, self._inputs) + smooth + rough)
        inverse = linalg.cho_solve(factor, identity)
        fitted = inverse @ self._targets
        surprise = (hyperparameters - self._prior_mean) / self._prior_deviation
        value = self._targets @ fitted / 2 + np.log(np.diag(factor[0])).sum() + surprise @ surprise / 2

        slope = (inverse - np.outer(fitted, fitted)) / 2  # of the value, by each entry of the covariance
        by_gap = slope * signal * 5 / 3 * (1 + distance) * np.exp(-distance)
        by_length = np.tensordot(by_gap, self._gaps) / lengths**2
        by_quirk = np.tensordot(slope, self._alike) * quirks
        gradient = np.array([*by_length, *by_quirk, (slope * smooth).sum(), noise * np.trace(slope)])
        return float(value), gradient + surprise / self._prior_deviation

    def _kernel(self, first: Array, second: Array) -> Array:
        lengths, quirks, signal, _ = _unpack(self.hyperparameters)
        distance = _ROOT_5 * spatial.distance.cdist(first / lengths, second / lengths)
        shared_quirks: Array = (first[:, None] == second[None]) @ quirks
        return _trend(first, second) + signal * _matern(distance) + shared_quirks


def _unpack(hyperparameters: Array) -> tuple[Array, Array, float, float]:
    values = np.exp(hyperparameters)
    lengths, quirks = values[:-2].reshape(2, -1)
    return lengths, quirks, values[-2], values[-1]


def _matern(distance: Array) -> Array:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def _trend(first: Array, second: Array) -> Array:
    return 1 + _TREND_VARIANCE * (first - 0.5) @ (second - 0.5).T
