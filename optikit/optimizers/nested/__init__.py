"""`nested`: a model of the loss outside, a free search on the time inside."""

from optikit.optimizers.nested.search import Nested

__all__ = ["Nested"]
