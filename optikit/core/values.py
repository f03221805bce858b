"""Single values: checked on the way in, and written as JSON that is the same in every process."""

import functools
import hashlib
import json
import math
import re
from collections.abc import Mapping, Set
from numbers import Integral, Real
from typing import Any

import numpy as np

from optikit.core.errors import InputError


def plain(value: Any) -> Any:
    """Numbers, text and containers as they are; any other object as its description."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Set):
        return sorted((plain(item) for item in value), key=repr)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, functools.partial):
        return f"{plain(value.func)} with {plain(value.args)} and {plain(value.keywords)}"
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def strict_json(content: Any) -> Any:
    """As `plain`, with None for NaN and the infinities, which JSON lacks."""
    content = plain(content)
    if isinstance(content, dict):
        return {key: strict_json(value) for key, value in content.items()}
    if isinstance(content, list):
        return [strict_json(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def whole_number(name: str, value: object, *, least: int | None = None, most: int | None = None) -> int:
    """`value` as an int within its limits, or an error that names it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | Integral):
        raise InputError(f"{name} must be a whole number, got {value!r}", name=name)
    number = int(value)
    if least is not None and number < least:
        raise InputError(f"{name} must be at least {least:,}, got {number}", name=name)
    if most is not None and number > most:
        raise InputError(f"{name} must be at most {most:,}, got {number:,}", name=name)
    return number


def finite_number(
    name: str, value: object, *, least: float | None = None, most: float | None = None
) -> float:
    """`value` as a finite float, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, float | Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}", name=name)
    if least is not None and value < least:
        raise InputError(f"{name} must be at least {least:g}, got {value}", name=name)
    if most is not None and float(value) > most:
        raise InputError(f"{name} must be at most {most:g}, got {value}", name=name)
    return float(value)


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
