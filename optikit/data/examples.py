"""Separate samples (table rows, images, ready-made arrays), and how they are split and scaled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.data.names import Place, numbered
from optikit.data.scaling import Scaling
from optikit.data.settings import DataSettings
from optikit.data.splits import TRAIN, assign_splits, complete_splits

Rows = NDArray[np.int64]
Encode = Callable[[Rows], NDArray[np.float32]]
Fit = Callable[[Rows], tuple[Encode, dict[str, Any]]]  # from training rows to an encoder and its description

_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True)
class Examples:
    kind: str
    noun: str
    place: Callable[[int], Place]
    fit: Fit
    targets: NDArray[Any]  # class names, or (n, outputs) numbers
    owners: Sequence[str] | None = None
    given_splits: Rows | None = None  # where folders have already split the data


def split_examples(examples: Examples, strata: Rows, settings: DataSettings) -> Rows:
    if examples.given_splits is not None and examples.given_splits.any():
        return complete_splits(examples.given_splits, strata, settings)
    if settings.client and examples.owners:
        # Splitting within each client leaves every client something to train on.
        within = assign_splits(strata * len(strata) + numbered(examples.owners)[1], settings)
        if np.count_nonzero(within != TRAIN) >= len(within) * (settings.validation + settings.test) / 2:
            return within
    return assign_splits(strata, settings)


def scaled_arrays(inputs: NDArray[Any], compression: float) -> Fit:
    """Scaling for each value of a row or of a step, or for each channel of an image."""
    channels_last = np.moveaxis(inputs, 1, -1) if inputs.ndim == 4 else inputs

    def blocks(rows: Rows) -> list[Rows]:
        return np.array_split(rows, min(len(rows), len(rows) * inputs[0].size // _BLOCK_VALUES + 1))

    def fit(train: Rows) -> tuple[Encode, dict[str, Any]]:
        scaling = Scaling.fit([channels_last[block] for block in blocks(train)], compression)

        def encode(rows: Rows) -> NDArray[np.float32]:
            scaled = np.concatenate([scaling.apply(channels_last[block]) for block in blocks(rows)])
            return np.ascontiguousarray(np.moveaxis(scaled, -1, 1) if inputs.ndim == 4 else scaled)

        return encode, {"scaling": scaling.describe()}

    return fit
