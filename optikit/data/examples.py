"""Separate samples (table rows, images, ready-made arrays) split and scaled into a data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.dataset import Dataset
from optikit.data.labels import Place, check_class_sizes, number_classes, numbered
from optikit.data.reading import Reading
from optikit.data.samples import Samples
from optikit.data.scaling import Scaling
from optikit.data.settings import DataSettings
from optikit.data.splits import SPLITS, TRAIN, assign_splits, complete_splits

Rows = NDArray[np.int64]
Encode = Callable[[Rows], NDArray[np.float32]]
Fit = Callable[[Rows], tuple[Encode, dict[str, Any]]]  # from training rows to an encoder and its description

_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True)
class Examples:
    kind: str
    noun: str
    place: Place
    fit: Fit
    targets: NDArray[Any]  # class names, or (n, outputs) numbers
    owners: Sequence[str] | None = None
    given_splits: Rows | None = None  # where folders have already split the data


def build_dataset(examples: Examples, settings: DataSettings, reading: Reading) -> Dataset:
    classes, strata = None, np.zeros(len(examples.targets), np.int64)
    if settings.task == "classification":
        classes, strata = number_classes(examples.targets.tolist(), examples.place)
        advice = 'check its spelling or, to predict a number, set task = "regression"'
        if examples.kind == "images":
            advice = "check the file's name and folder, or set label_from"
        check_class_sizes(classes, strata, examples.place, examples.noun, advice)
    splits = _split(examples, strata, settings)
    rows = [np.flatnonzero(splits == split) for split in range(len(SPLITS))]
    if empty := [name for name, own in zip(SPLITS, rows, strict=True) if not len(own)]:
        raise InputError(f"{examples.place(0)}: too few {examples.noun}s to fill the {empty[0]} split")

    encode, preprocessing = examples.fit(rows[TRAIN])
    target_scaling = None if classes else Scaling.fit([examples.targets[rows[TRAIN]]])
    targets: NDArray[Any] = target_scaling.apply(examples.targets) if target_scaling else strata
    train, validation, test = (Samples(encode(own), targets[own]) for own in rows)
    owners, owner_of = numbered(examples.owners or [])
    if settings.client and (idle := sorted(set(range(len(owners))) - set(owner_of[rows[TRAIN]]))):
        raise InputError(f'client "{owners[idle[0]]}" has no {examples.noun} in the training split')
    preprocessing |= {
        "classes": classes and list(classes),
        "target_scaling": target_scaling and target_scaling.describe(),
    }
    return Dataset(
        train,
        validation,
        test,
        classes,
        {"kind": examples.kind} | preprocessing,
        groups=owner_of[rows[TRAIN]] if owners else None,
        client_names=owners if settings.client else None,
        reading=reading,
    )


def _split(examples: Examples, strata: Rows, settings: DataSettings) -> Rows:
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
