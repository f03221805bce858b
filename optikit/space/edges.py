"""Where a configuration touches the ends of its ranges, beyond which a better one may lie."""

from collections.abc import Iterable
from typing import Any

from optikit.space.dimensions import Dimension, Float, Int
from optikit.space.space import Params, Space

_NEAR_AN_END = 0.02  # of a range of real numbers


def edges_of(space: Space, params: Params, names: Iterable[str]) -> dict[str, str]:
    """Those of `names` whose value is the "lowest" or the "highest" of its range."""
    known = [name for name in names if name in params and name in space]
    return {name: end for name in known if (end := _end(space[name], params[name]))}


def _end(dimension: Dimension, value: Any) -> str | None:
    """A range that ends at 0 or 1 usually ends there because it must."""
    if not isinstance(dimension, Float | Int) or dimension.count < 3:
        return None
    if isinstance(dimension, Int):
        low, high = value == dimension.low and value not in (0, 1), value == dimension.values[-1]
    else:
        (place,) = dimension.encode(value)
        low = place <= _NEAR_AN_END and dimension.low != 0
        high = place >= 1 - _NEAR_AN_END and (dimension.high != 1 or dimension.log)
    return "lowest" if low else "highest" if high else None
