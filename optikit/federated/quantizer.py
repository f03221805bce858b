"""Stochastic quantization of an update, and the bits that it takes to send (wireless paper, Eq. 6 to 9)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optikit.core.errors import InputError
from optikit.core.values import whole_number

FLOAT_BITS = 32
MAX_LEVELS = 2 ** (FLOAT_BITS - 1) - 1


def levels_for(bits: int) -> int | None:
    """The most quantizer levels that so many bits can number besides zero.

    Args:
        bits: From 1 to 32. 32 gives None, which stands for plain floats.
    """
    bits = whole_number("bits", bits, least=1, most=FLOAT_BITS)
    return None if bits == FLOAT_BITS else (1 << bits) - 1


def upload_bits(size: int, levels: int | None, *, bucket_size: int | None = None) -> int:
    """The bits for a vector: a level and a sign for each value, and a norm for each bucket.

    Args:
        size: The number of values.
        levels: The quantizer's levels, or None for plain floats.
        bucket_size: How many values share one norm; by default all.
    """
    size = whole_number("size", size, least=0)
    if levels is None:
        return size * FLOAT_BITS
    buckets = -(-size // _bucket_width(size, bucket_size))
    return size * (checked_levels(levels).bit_length() + 1) + buckets * FLOAT_BITS


def quantize(
    values: ArrayLike, levels: int, rng: np.random.Generator, *, bucket_size: int | None = None
) -> NDArray[np.float64]:
    """Move each value at random to a neighbouring multiple of its bucket's norm over `levels`.

    The mean is `values`. The variance is `(norm / levels)^2 * sum(q * (1 - q))` in each bucket, where q is
    the fractional part of `levels * |value| / norm`.

    Args:
        values: An array of finite numbers.
        levels: The number of levels above zero.
        rng: A NumPy generator.
        bucket_size: How many values share one norm; by default all.
    """
    levels, array = checked_levels(levels), np.asarray(values, dtype=np.float64)
    if not np.isfinite(array).all():
        raise InputError("only finite numbers can be quantized")
    width = _bucket_width(array.size, bucket_size)
    buckets = np.pad(array.ravel(), (0, -array.size % width)).reshape(-1, width)
    spacing = np.sqrt(np.square(buckets).sum(axis=1, keepdims=True)) / levels
    places = np.minimum(np.abs(buckets) / np.where(spacing > 0, spacing, 1), levels)
    below = np.floor(places)
    rounded = below + (rng.random(places.shape) < places - below)
    return np.asarray(np.copysign(rounded * spacing, buckets).ravel()[: array.size].reshape(array.shape))


def checked_levels(levels: int) -> int:
    return whole_number("levels", levels, least=1, most=MAX_LEVELS)


def _bucket_width(size: int, bucket_size: int | None) -> int:
    whole = max(size, 1)
    return whole if bucket_size is None else min(whole, whole_number("bucket_size", bucket_size, least=1))
