"""`steady`: the best expected score over seeds, from whole curves and by what each training is worth."""

from optikit.optimizers.steady.search import Steady

__all__ = ["Steady"]
