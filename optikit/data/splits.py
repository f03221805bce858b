"""Which samples train, which validate and which test. No training seed has a say in it."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from optikit.core.randomness import generator
from optikit.data.settings import DataSettings

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)


def split_in_time(
    length: int, settings: DataSettings, *, held_out: Collection[int] = (VALIDATION, TEST), unit: int = 1
) -> dict[int, slice]:
    """The span of each split in `length >= 3 * unit` items. Held-out splits are whole units, at the end."""
    spans, end = {}, length
    for split, share, spare in ((TEST, settings.test, 2), (VALIDATION, settings.validation, 1)):
        if split in held_out:
            units = min(max(round(share * length / unit), 1), end // unit - spare)
            spans[split] = slice(end - units * unit, end)
            end -= units * unit
    return spans | {TRAIN: slice(0, end)}


def assign_splits(strata: NDArray[np.int64], settings: DataSettings) -> NDArray[np.int64]:
    """Each item's split, in the same shares within every stratum. A stratum under three items only trains."""
    splits = np.full(len(strata), TRAIN)
    for stratum, members in enumerate(rows_by_value(strata)):
        if len(members) < len(SPLITS):
            continue
        if settings.split != "time":
            members = generator(0, "split", stratum).permutation(members)
        for split, span in split_in_time(len(members), settings).items():
            splits[members[span]] = split
    return splits


def complete_splits(
    given: NDArray[np.int64], strata: NDArray[np.int64], settings: DataSettings
) -> NDArray[np.int64]:
    """Keep the splits that came with the data, and take any that it lacks out of its training split."""
    splits = given.copy()
    training = np.flatnonzero(given == TRAIN)
    drawn = assign_splits(strata[training], settings)
    for lacking in {VALIDATION, TEST} - set(given.tolist()):
        splits[training[drawn == lacking]] = lacking
    return splits


def rows_by_value(values: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """The rows that hold each value that occurs, values and rows both ascending."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
