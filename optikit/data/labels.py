"""Class, group and client names as numbers."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.limits import MAX_CLASSES
from optikit.data.names import in_order

Place = Callable[[int], str]  # where an item stands, for a message: a file and a row


def numbered(names: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The distinct names in order, and each item's position among them."""
    distinct = in_order(names)
    position = {name: index for index, name in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, names), np.int64, len(names))


def number_classes(labels: Sequence[str], place: Place) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    classes, numbers = numbered(labels)
    if len(classes) == 1:
        raise InputError(
            f'{place(0)}: this and all the rest are of the single class "{classes[0]}"; '
            "at least two are needed, so check the label or give a folder with every class"
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{place(0)}: the label has {len(classes):,} different values and the limit is "
            f'{MAX_CLASSES:,} classes; to predict a number, set task = "regression"'
        )
    return classes, numbers


def check_class_sizes(
    classes: Sequence[str], numbers: NDArray[np.int64], place: Place, noun: str, advice: str
) -> None:
    """Every class needs an item for each split. One that has fewer is usually a slip in its name."""
    counts = np.bincount(numbers)
    rarest = int(counts.argmin())
    if counts[rarest] < 3:
        raise InputError(
            f'{place(int(np.argmax(numbers == rarest)))}: class "{classes[rarest]}" has {counts[rarest]} '
            f"of the 3 {noun}s needed to train, validate and test; {advice}"
        )
