"""mealpy, which is an extra, and the box in which it searches."""

from optikit.bridges.box import Box
from optikit.core.errors import InputError
from optikit.space import Space

try:
    import mealpy
except ModuleNotFoundError as error:
    if error.name != "mealpy":
        raise
    raise InputError("mealpy is not installed; install it with: pip install mealpy==3.0.2") from None

__all__ = ["bounds_of", "mealpy", "mealpy_box"]

# Many of its algorithms take steps of a fixed size, or in proportion to the distance from zero. They were
# made on boxes like this one, and in the unit cube they would be drawn to a corner.
HALF_WIDTH = 10.0


def mealpy_box(space: Space) -> Box:
    return Box(space, -HALF_WIDTH, HALF_WIDTH)


def bounds_of(box: Box) -> object:
    return mealpy.FloatVar(lb=[box.low] * box.width, ub=[box.high] * box.width)
