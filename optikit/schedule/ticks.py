"""Timings as whole ticks. Ties decide a schedule, so 0.1 + 0.2 must equal 0.3, in any time unit."""

import math
from collections.abc import Sequence
from fractions import Fraction

_LARGEST_DENOMINATOR = 10**6
_TOLERANCE = 1e-14
_FINEST_DIVISION = 2**40


def to_ticks(timings: Sequence[float]) -> tuple[list[int], Fraction]:
    """Each timing in ticks, and the length of one tick."""
    largest = max(timings) or 1.0
    ratios = {timing: timing / largest for timing in timings}
    division = _common_denominator(list(ratios.values()))
    ticks = [round(ratios[timing] * division) for timing in timings]
    return ticks, (_as_fraction(largest, largest * _TOLERANCE / 100) or Fraction(largest)) / division


def _common_denominator(ratios: Sequence[float]) -> int:
    common = 1
    for ratio in ratios:
        fraction = _as_fraction(ratio, _TOLERANCE)
        if fraction is None or (common := math.lcm(common, fraction.denominator)) > _FINEST_DIVISION:
            return _FINEST_DIVISION
    return common


def _as_fraction(number: float, tolerance: float) -> Fraction | None:
    fraction = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
    return fraction if abs(fraction - Fraction(number)) <= tolerance else None
