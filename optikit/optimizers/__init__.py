"""Search algorithms behind one ask/tell interface. They propose; the runner does the rest."""

from optikit.optimizers.base import Candidate, Optimizer
from optikit.optimizers.problem import Problem
from optikit.optimizers.registry import create_optimizer, optimizer_names

__all__ = ["Candidate", "Optimizer", "Problem", "create_optimizer", "optimizer_names"]
