"""Network strategies: their files, the nodes that judge them, their configuration and their satisfaction."""

from optikit.strategy.configuration import configure, load_mapping
from optikit.strategy.files import load_strategy, save_strategy
from optikit.strategy.satisfaction import Satisfaction, check_strategy
from optikit.strategy.schema import Action, Goal, Period, Strategy

__all__ = [
    "Action",
    "Goal",
    "Period",
    "Satisfaction",
    "Strategy",
    "check_strategy",
    "configure",
    "load_mapping",
    "load_strategy",
    "save_strategy",
]
