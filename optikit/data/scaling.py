"""Standardisation, fitted on training data alone, and compression of large values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError


@dataclass(frozen=True)
class Scaling:
    """`z = (x - mean) / scale` along the last axis; with compression c, then `sign(z) log(1 + c |z|)`."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    compression: float = 0.0

    @classmethod
    def fit(cls, parts: Sequence[NDArray[Any]], compression: float = 0.0) -> "Scaling":
        """Fit on the rows of all `parts` together, without joining them in memory."""
        parts = [part.reshape(-1, part.shape[-1]) for part in parts]
        count = sum(map(len, parts))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / count
            spread = np.sqrt(np.sum([np.square(part - mean).sum(axis=0) for part in parts], axis=0) / count)
        if not np.isfinite(spread).all():
            raise InputError("the data holds numbers too large to scale (above 1e150)")
        # Rounding leaves a constant column a tiny spread, which must not be blown up to 1.
        return cls(mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0), compression)

    def apply(self, values: NDArray[Any]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            scaled = (values - self.mean) / self.scale
            if self.compression:
                scaled = np.sign(scaled) * np.log1p(self.compression * np.abs(scaled))
            single = np.asarray(scaled, dtype=np.float32)
        if (wild := np.isinf(single)).any():
            raise InputError(f"the data holds {values[wild][0]:g}, too large beside the rest to be scaled")
        return single

    def describe(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "scale": self.scale.tolist(), "compression": self.compression}
