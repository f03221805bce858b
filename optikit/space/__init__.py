"""Search spaces, their unit-cube coding, and priority repair."""

from optikit.space.dimensions import Choice, Dimension, Fixed, Float, Int, Permutation
from optikit.space.priority import repair_priority
from optikit.space.space import Params, Space

__all__ = [
    "Choice",
    "Dimension",
    "Fixed",
    "Float",
    "Int",
    "Params",
    "Permutation",
    "Space",
    "repair_priority",
]
