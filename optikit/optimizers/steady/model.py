"""A Gaussian process over configurations and rounds, which tells what repeats from what is luck.

What repeats is a sum of a trend, one smooth effect for each input, a Matérn 5/2 part, and a quirk of each
configuration. Luck is a part that all trainings under one seed share, one that they share if an input is the
same too (one width has one set of initial weights), and a part of each training's own, whose size differs
between configurations. All of that is smooth in the rounds; jitter from round to round comes on top.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, spatial

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

NOBODY = -1  # in place of a training or a seed, for the mean over all seeds

# Normal priors (mean, deviation) on the logarithms, for inputs in 0..1 and standardised readings.
_PRIORS = {
    "lengths": (np.log(0.7), 0.6),
    "effects": (np.log(0.05), 1.2),
    "noise_slopes": (0.0, 0.7),
    "signal": (np.log(0.4), 0.8),
    "quirk": (np.log(0.01), 1.0),
    "noise": (np.log(0.03), 1.3),
    "seed_effect": (np.log(0.01), 1.0),
    "seed_quirks": (np.log(0.02), 1.0),
    "round_length": (np.log(1.5), 0.5),
    "jitter": (np.log(1.5), 0.5),
    "noise_quirks": (0.0, 0.3),
}
_PER_INPUT = ("lengths", "effects", "noise_slopes")
_EFFECT_LENGTH = 0.3
_TREND_VARIANCE = 0.5
_FLOOR = 1e-4
_ROOT_5 = np.sqrt(5)


@dataclass(frozen=True)
class Sites:
    """Places where the model is read or asked: a configuration, a depth into its training, and whose luck."""

    features: Array
    depth: Array  # 0 at the end of the longest training, and -1 at an eighth of it
    training: Indices
    seed: Indices

    @classmethod
    def expected(cls, features: Array, depth: Array) -> Self:
        nobody = np.full(len(features), NOBODY)
        return cls(features, depth, nobody, nobody)

    @cached_property
    def configurations(self) -> tuple[Array, Indices]:
        """The distinct features, and which of them each site has."""
        places: dict[bytes, int] = {}
        rows = np.array([places.setdefault(row.tobytes(), len(places)) for row in self.features])
        return self.features[np.unique(rows, return_index=True)[1]], rows

    def __len__(self) -> int:
        return len(self.depth)

    def __getitem__(self, rows: Indices | slice) -> "Sites":
        return Sites(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Sites") -> "Sites":
        return Sites(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


class Shape(NamedTuple):
    """The hyperparameters, in the order of `_PRIORS`."""

    lengths: Array
    effects: Array
    noise_slopes: Array  # the factor by which each input, from end to end, multiplies the noise
    signal: Array
    quirk: Array
    noise: Array
    seed_effect: Array
    seed_quirks: Array
    round_length: Array
    jitter: Array  # how far the jitter of a reading exceeds what its curve suggests
    noise_quirks: Array  # a further factor on the noise of each configuration that was read


class Projection(NamedTuple):
    sites: Sites
    mean: Array
    variance: Array
    basis: Array  # two projections' bases multiply to the covariance that the readings explain


class CurveModel:
    """Readings of `values` at `sites`, each with a known `jitter` variance. `fit` learns its shape."""

    def __init__(self, sites: Sites, values: Array, jitter: Array, *, noisy: bool, like: Self | None) -> None:
        self._offset, self._scale = values.mean(), values.std() or 1.0
        self._sites, self._values = sites, (values - self._offset) / self._scale
        self._jitter = jitter / self._scale**2
        self._configurations, self._rows = sites.configurations
        width, count = self._configurations.shape[1], len(self._configurations)
        sizes = [width if name in _PER_INPUT else count if name == "noise_quirks" else 1 for name in _PRIORS]
        self._ends = np.cumsum(sizes)
        priors = dict(_PRIORS)
        # Distances grow with the number of inputs.
        priors["lengths"] = (priors["lengths"][0] + np.log(max(width, 4) / 4) / 2, priors["lengths"][1])
        if not noisy:
            priors["noise"] = priors["seed_effect"] = priors["seed_quirks"] = (np.log(_FLOOR), 0.1)
        self._prior_mean, self._prior_deviation = np.repeat(list(priors.values()), sizes, axis=0).T
        self._logs = self._prior_mean.copy()
        if like:
            self._logs[:-count] = like._logs[: -len(like._configurations)]
            self._logs[-count:] = like._noise_quirks_at(self._configurations)
        self._factorise()

    def fit(self) -> None:
        found = optimize.minimize(
            _Improbability(self),
            (self._logs - self._prior_mean) / self._prior_deviation,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-4, 4),
            options={"maxfun": 15, "ftol": 1e-4},
        )
        self._logs = self._prior_mean + self._prior_deviation * found.x
        self._factorise()

    def suppose(self, sites: Sites, jitter: Array) -> None:
        """Take awaited readings as if they had come out as expected: that narrows, and moves nothing."""
        expected = (self.project(sites).mean - self._offset) / self._scale
        self._sites, self._values = self._sites + sites, np.concatenate([self._values, expected])
        self._jitter = np.concatenate([self._jitter, jitter / self._scale**2])
        self._factorise()

    def project(self, sites: Sites) -> Projection:
        basis = linalg.solve_triangular(
            self._factor, self._kernel(self._sites, sites), lower=True, check_finite=False
        )
        variance = np.maximum(self._prior_variance(sites) - (basis**2).sum(axis=0), 0)
        mean = self._offset + self._scale * (self._whitened @ basis)
        return Projection(sites, mean, self._scale**2 * variance, self._scale * basis)

    def means(self, features: Array, depths: Array) -> Array:
        """The expected reading of each configuration, a row, at each depth. Far cheaper than `project`."""
        weights = linalg.solve_triangular(self._factor, self._whitened, lower=True, trans="T")
        known, rows = self._sites.configurations
        along = self._along(self._sites.depth, depths)
        means: Array = self._across(features, known)[:, rows] @ (weights[:, None] * along)
        return np.asarray(self._offset + self._scale * means)

    def covariance(self, first: Projection, second: Projection) -> Array:
        prior = self._scale**2 * self._kernel(first.sites, second.sites)
        return prior - first.basis.T @ second.basis

    def luck(self, features: Array) -> Array:
        """The variance between seeds of each configuration's reading."""
        return self._scale**2 * (self._noise_at(features) + self._shape.seed_effect + self._shape.seed_quirks)

    def jitter(self, suggested: Array) -> Array:
        return self._shape.jitter * suggested + _FLOOR * self._scale**2

    def _unpack(self, logs: Array) -> Shape:
        return Shape(*np.split(np.exp(logs), self._ends[:-1]))

    def _factorise(self) -> None:
        self._shape = self._unpack(self._logs)
        covariance = self._kernel(self._sites, self._sites)
        covariance[np.diag_indices_from(covariance)] += self._shape.jitter * self._jitter + _FLOOR
        self._factor = linalg.cholesky(covariance, lower=True, check_finite=False)
        self._whitened = linalg.solve_triangular(self._factor, self._values, lower=True, check_finite=False)

    def _kernel(self, first: Sites, second: Sites) -> Array:
        (left, left_rows), (right, right_rows) = first.configurations, second.configurations
        kernel = self._across(left, right)[left_rows][:, right_rows]
        if first.training.max() > NOBODY and second.training.max() > NOBODY:
            kernel += _same(first.training, second.training) * self._noise_at(left)[left_rows, None]
            shared = self._shape.seed_effect + self._shape.seed_quirks * _likeness(left, right)
            kernel += _same(first.seed, second.seed) * shared[left_rows][:, right_rows]
        return kernel * self._along(first.depth, second.depth)

    def _across(self, first: Array, second: Array) -> Array:
        shape = self._shape
        distance = _ROOT_5 * spatial.distance.cdist(first / shape.lengths, second / shape.lengths)
        kernel = _trend(first, second) + shape.signal * _matern(distance) + shape.quirk * (distance == 0)
        return np.asarray(kernel + _effect((first[:, None] - second) ** 2) @ shape.effects)

    def _along(self, first: Array, second: Array) -> Array:
        if not (first.any() or second.any()):
            return np.ones((len(first), len(second)))
        depths, rows = np.unique(first, return_inverse=True)
        return _matern(np.abs(depths[:, None] - second) * _ROOT_5 / self._shape.round_length)[rows]

    def _prior_variance(self, sites: Sites) -> Array:
        shape = self._shape
        trend = 1 + _TREND_VARIANCE * ((sites.features - 0.5) ** 2).sum(axis=1)
        variance = trend + shape.signal + shape.quirk + shape.effects.sum()
        if sites.training.max() > NOBODY:
            variance += self._noise_at(sites.features) + shape.seed_effect + shape.seed_quirks
        return np.asarray(variance)

    def _noise_at(self, features: Array) -> Array:
        slopes = (features - self._configurations.mean(axis=0)) @ np.log(self._shape.noise_slopes)
        return np.asarray(self._shape.noise * np.exp(slopes + self._noise_quirks_at(features)))

    def _noise_quirks_at(self, features: Array) -> Array:
        alike = spatial.distance.cdist(features, self._configurations) == 0
        return np.asarray(alike @ self._logs[-len(self._configurations) :])


class _Improbability:
    """The negative log posterior of a model's shape, given in prior deviations, and its gradient."""

    def __init__(self, model: CurveModel) -> None:
        self._model, sites, known = model, model._sites, model._configurations
        self._gaps = (known[:, None] - known[None]) ** 2
        self._effects, self._trend = _effect(self._gaps), _trend(known, known)
        likeness = _likeness(known, known)[model._rows][:, model._rows]
        self._same_seed_and_input = _same(sites.seed, sites.seed) * likeness
        self._centred = known - known.mean(axis=0)
        self._members = (model._rows[:, None] == np.arange(len(known))).astype(float)
        self._depths, self._depth_rows = np.unique(sites.depth, return_inverse=True)
        self._same_training, self._same_seed = (
            _same(sites.training, sites.training),
            _same(sites.seed, sites.seed),
        )

    def __call__(self, surprise: Array) -> tuple[float, Array]:
        model, rows = self._model, self._model._rows
        shape = model._unpack(model._prior_mean + model._prior_deviation * surprise)
        distance = _ROOT_5 * np.sqrt(self._gaps @ shape.lengths**-2)
        smooth = shape.signal * _matern(distance)
        across = self._trend + smooth + self._effects @ shape.effects + shape.quirk * np.eye(len(smooth))
        noise = shape.noise * shape.noise_quirks * np.exp(self._centred @ np.log(shape.noise_slopes))
        own_luck = self._same_training * noise[rows, None]
        amplitude = across[rows][:, rows] + own_luck + self._same_seed * shape.seed_effect
        amplitude += self._same_seed_and_input * shape.seed_quirks
        lag = np.abs(self._depths[:, None] - self._depths) * _ROOT_5 / shape.round_length
        along, by_round_length = (
            table[self._depth_rows][:, self._depth_rows]
            for table in (_matern(lag), _matern_slope(lag) * lag**2)
        )
        jitter = shape.jitter * model._jitter
        covariance = amplitude * along + np.diag(jitter + _FLOOR)
        factor = linalg.cholesky(covariance, lower=True, check_finite=False)
        half = linalg.lapack.dpotri(factor, lower=True)[0]
        inverse = half + half.T - np.diag(np.diag(half))
        fitted = inverse @ model._values
        value = model._values @ fitted / 2 + np.log(np.diag(factor)).sum() + surprise @ surprise / 2

        slope = (inverse - np.outer(fitted, fitted)) / 2  # of the value, by each entry of the covariance
        by_amplitude = slope * along
        by_pair = self._members.T @ by_amplitude @ self._members
        by_noise = (by_amplitude * own_luck).sum(axis=1) @ self._members
        gradient = np.hstack(
            Shape(
                lengths=np.tensordot(by_pair * _matern_slope(distance), self._gaps)
                * (5 * shape.signal / shape.lengths**2),
                effects=np.tensordot(by_pair, self._effects) * shape.effects,
                noise_slopes=by_noise @ self._centred,
                signal=(by_pair * smooth).sum(),
                quirk=np.trace(by_pair) * shape.quirk,
                noise=by_noise.sum(),
                seed_effect=(by_amplitude * self._same_seed).sum() * shape.seed_effect,
                seed_quirks=(by_amplitude * self._same_seed_and_input).sum() * shape.seed_quirks,
                round_length=(slope * amplitude * by_round_length).sum(),
                jitter=np.diag(slope) @ jitter,
                noise_quirks=by_noise,
            )
        )
        return float(value), gradient * model._prior_deviation + surprise


def _same(first: Indices, second: Indices) -> NDArray[np.bool_]:
    return np.asarray((first[:, None] == second) & (second > NOBODY))


def _likeness(first: Array, second: Array) -> Array:
    """The share of their inputs that two configurations have in common."""
    return 1 - spatial.distance.cdist(first, second, "hamming")


def _matern(distance: Array) -> Array:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def _matern_slope(distance: Array) -> Array:
    """Its derivative by the distance, over minus the distance."""
    return (1 + distance) * np.exp(-distance) / 3


def _effect(squared_gaps: Array) -> Array:
    return np.exp(-squared_gaps / (2 * _EFFECT_LENGTH**2))


def _trend(first: Array, second: Array) -> Array:
    return 1 + _TREND_VARIANCE * (first - 0.5) @ (second - 0.5).T
