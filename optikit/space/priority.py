"""Priorities: `priority[i]` is client i's rank, and the lowest rank goes first."""

import math
from collections.abc import Iterable
from operator import index
from typing import Any

from optikit.core.errors import InputError


def repair_priority(values: Iterable[float]) -> tuple[int, ...]:
    """Turn any numbers into a permutation: `[2, 2, 0, 2, 4]` gives `(2, 1, 0, 3, 4)`.

    Args:
        values: The numbers, which are clipped and rounded to ranks. Each rank's first occurrence is kept.
    """
    numbers = [float(value) for value in values]
    if any(map(math.isnan, numbers)):
        raise InputError("a priority cannot hold NaN")
    return replace_repeats([round(min(max(number, 0), len(numbers) - 1)) for number in numbers])


def replace_repeats(ranks: list[int]) -> tuple[int, ...]:
    """From left to right, a repeated rank v takes the unused rank at position v, counted cyclically."""
    unused = sorted(set(range(len(ranks))).difference(ranks))
    seen = set()
    repaired = []
    for rank in ranks:
        repaired.append(unused.pop(rank % len(unused)) if rank in seen else rank)
        seen.add(rank)
    return tuple(repaired)


def check_permutation(value: Any, size: int) -> tuple[int, ...]:
    """`value` as a tuple of ints, or an error that says why it is no permutation of 0..size-1."""
    try:
        ranks = tuple(map(index, value))
    except TypeError:
        fault = f"{value!r:.60} is not a list of whole numbers"
    else:
        missing = set(range(size)).difference(ranks)
        if len(ranks) == size and not missing:
            return ranks
        fault = f"it has {len(ranks)} entries" if len(ranks) != size else f"{min(missing)} is missing"
    raise InputError(f"must be a permutation of 0..{size - 1}, but {fault}")
