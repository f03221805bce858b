"""A client's change to the trainable weights, in fewer bits: quantized (QSGD), or its largest entries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .plan import Arrays, Floats


def compress(change: Floats, local: Mapping[str, Any], rng: np.random.Generator) -> Arrays:
    count = len(change)
    if local["upload_compression"] == "top_k":
        kept, width = _kept(count, local), (count - 1).bit_length()
        sizes = np.where(np.isnan(change), np.inf, np.abs(change))  # NaN is sent, so that divergence shows
        places = np.argsort(-sizes, kind="stable")[:kept]
        if kept * (32 + width) < 32 * count:
            return {"places": _packed(places, width), "values": change[places]}
        return {"values": np.where(np.isin(np.arange(count), places), change, 0)}  # all take fewer bits

    levels, bucket = 2 ** local["upload_bits"] - 1, local["bucket_size"] or count
    squares = np.add.reduceat(np.square(change, dtype=np.float64), np.arange(0, count, bucket))
    spacings = (np.sqrt(squares) / levels).astype(np.float32)
    with np.errstate(invalid="ignore", divide="ignore"):
        exact = np.nan_to_num(np.abs(change, dtype=np.float64) / spacings[np.arange(count) // bucket])
    rounded = np.minimum(np.floor(exact + rng.random(count)), levels).astype(np.int64)  # right on average
    return {"codes": _packed(2 * rounded + (change < 0), local["upload_bits"] + 1), "spacings": spacings}


def expand(sent: Arrays, count: int, local: Mapping[str, Any]) -> Floats:
    """The change as the server sees it."""
    change = np.zeros(count, np.float32)
    if "places" in sent:
        change[_unpacked(sent["places"], _kept(count, local), (count - 1).bit_length())] = sent["values"]
    elif "values" in sent:
        change[:] = sent["values"]
    else:
        rounded, negative = np.divmod(_unpacked(sent["codes"], count, local["upload_bits"] + 1), 2)
        spacings = sent["spacings"][np.arange(count) // (local["bucket_size"] or count)]
        change[:] = (1 - 2 * negative) * rounded * spacings
    return change


def _kept(count: int, local: Mapping[str, Any]) -> int:
    return max(1, round(float(local["top_k_share"]) * count))


def _packed(numbers: NDArray[np.int64], width: int) -> NDArray[np.uint8]:
    bits = np.unpackbits(numbers.astype(">u4").view(np.uint8).reshape(-1, 4), axis=1)
    return np.packbits(bits[:, 32 - width :])


def _unpacked(packed: NDArray[np.uint8], count: int, width: int) -> NDArray[np.int64]:
    bits = np.unpackbits(packed, count=count * width).reshape(count, width)
    return np.packbits(np.pad(bits, ((0, 0), (32 - width, 0)))).view(">u4").astype(np.int64)
