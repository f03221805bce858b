"""Which samples train, which validate and which test. No training seed has a say in it."""

import numpy as np
from numpy.typing import NDArray

from optikit._seeds import generator
from optikit.data.settings import DataSettings

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)


def split_bounds(length: int, settings: DataSettings, unit: int = 1) -> tuple[int, int, int, int]:
    """Where the splits begin and end in `length >= 3 * unit` items. Held-out splits hold whole units."""
    units = length // unit
    test = min(max(round(settings.test * length / unit), 1), units - 2)
    validation = min(max(round(settings.validation * length / unit), 1), units - test - 1)
    return 0, length - (validation + test) * unit, length - test * unit, length


def assign_splits(strata: NDArray[np.int64], settings: DataSettings) -> NDArray[np.int64]:
    """Each item's split, in the same shares within every stratum. A stratum under three items only trains."""
    splits = np.full(len(strata), TRAIN)
    for stratum, members in enumerate(rows_by_value(strata)):
        if len(members) < len(SPLITS):
            continue
        if settings.split != "time":
            members = generator(0, "split", stratum).permutation(members)
        _, validation, test, _ = split_bounds(len(members), settings)
        splits[members[validation:test]] = VALIDATION
        splits[members[test:]] = TEST
    return splits


def complete_splits(
    given: NDArray[np.int64], strata: NDArray[np.int64], settings: DataSettings
) -> NDArray[np.int64]:
    """Keep the splits that came with the data, and take any that it lacks out of its training split."""
    if TRAIN not in given:
        return assign_splits(strata, settings)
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
