"""Standardisation, fitted on training data alone, and compression of large values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError, unknown
from optikit.data.names import folded

Pairs = tuple[NDArray[np.int64], NDArray[np.int64]]  # rows that should be alike but for noise

_ENOUGH_SIGNAL = 0.5  # of an input's variance
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class Scaling:
    """`z = (x - mean) / scale` along the last axis; with compression c, then `sign(z) log(1 + c |z|)`."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    compression: float = 0.0
    unscaled: tuple[int, ...] = ()  # positions that pass as they are, such as token ids

    @classmethod
    def fit(
        cls,
        parts: Sequence[NDArray[Any]],
        compression: float = 0.0,
        *,
        least_spread: float = 0.0,
        unscaled: Sequence[int] = (),
    ) -> "Scaling":
        """Fit on the rows of all `parts` together, without joining them in memory."""
        parts = [part.reshape(-1, part.shape[-1]) for part in parts]
        count = sum(map(len, parts))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / count
            spread = np.sqrt(np.sum([np.square(part - mean).sum(axis=0) for part in parts], axis=0) / count)
        if not np.isfinite(spread).all():
            raise InputError("the data holds numbers too large to scale (above 1e150)")
        # Rounding leaves a constant column a tiny spread, which must not be blown up to 1.
        scale = np.where(spread > np.maximum(1e-12 * np.abs(mean), least_spread), spread, 1.0)
        mean[list(unscaled)], scale[list(unscaled)] = 0, 1
        return cls(mean, scale, compression, tuple(unscaled))

    @classmethod
    def restore(cls, told: Mapping[str, Any]) -> "Scaling":
        unscaled = tuple(told.get("unscaled", ()))
        return cls(np.array(told["mean"]), np.array(told["scale"]), told["compression"], unscaled)

    def apply(self, values: NDArray[Any]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            scaled = (values - self.mean) / self.scale
            if self.compression:
                scaled = np.sign(scaled) * np.log1p(self.compression * np.abs(scaled))
                scaled[..., self.unscaled] = values[..., self.unscaled]
            single = np.asarray(scaled, dtype=np.float32)
        kept = values[..., self.unscaled]
        if (rounded := (kept % 1 == 0) & (kept != single[..., self.unscaled])).any():
            raise InputError(
                f"{kept[rounded][0]:,.0f} is unscaled, and ids above 16,777,216 would be rounded"
            )
        if (wild := np.isinf(single)).any():
            raise InputError(f"the data holds {values[wild][0]:g}, too large beside the rest to be scaled")
        return single

    def describe(self) -> dict[str, Any]:
        told = {"mean": self.mean.tolist(), "scale": self.scale.tolist(), "compression": self.compression}
        return told | ({"unscaled": list(self.unscaled)} if self.unscaled else {})


def noise_weights(values: NDArray[Any], pairs: Pairs, spread: NDArray[Any] | float = 1.0) -> NDArray[Any]:
    """Below 1 for each input that is mostly noise, going by how far it differs within `pairs` of rows.

    Once standardised, a band of pure noise is as loud as one with a tone, and a model memorises it.
    Nothing is amplified, because the steadiest inputs often tell only which recording they are from.
    """
    if not len(pairs[0]):
        return np.ones(values.shape[-1])
    changes = ((values[pairs[0]] - values[pairs[1]]) / spread).reshape(-1, values.shape[-1])
    signal_share = 1 - np.square(changes).mean(axis=0) / 2
    return np.asarray(np.clip(signal_share / _ENOUGH_SIGNAL, _LEAST_WEIGHT, 1))


def unscaled_among(names: Sequence[str], unscaled: bool | Sequence[str]) -> list[int]:
    """The positions of the inputs that `unscaled` in [data] speaks of."""
    if isinstance(unscaled, bool):
        return list(range(len(names))) if unscaled else []
    positions: set[int] = set()
    for pattern in unscaled:
        matching = [at for at, name in enumerate(names) if fnmatchcase(folded(name), folded(pattern))]
        if not matching:
            raise unknown("input", pattern, names, key="unscaled")
        positions.update(matching)
    return sorted(positions)
