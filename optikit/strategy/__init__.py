"""Network strategies: their files, the nodes that judge them, their configuration and their satisfaction."""

from optikit.strategy.files import load_strategy, save_strategy
from optikit.strategy.schema import Action, Goal, Period, Strategy

__all__ = ["Action", "Goal", "Period", "Strategy", "load_strategy", "save_strategy"]
