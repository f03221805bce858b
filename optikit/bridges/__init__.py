"""Optuna, pymoo and mealpy, in both directions. Each library is imported when it is first wanted."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optikit.bridges.mealpy_problem import MealpyProblem
    from optikit.bridges.optuna_objective import OptunaObjective
    from optikit.bridges.optuna_sampler import OptunaSampler
    from optikit.bridges.pymoo_problem import PymooProblem

__all__ = ["MealpyProblem", "OptunaObjective", "OptunaSampler", "PymooProblem"]

_MODULES = {
    "MealpyProblem": "mealpy_problem",
    "OptunaObjective": "optuna_objective",
    "OptunaSampler": "optuna_sampler",
    "PymooProblem": "pymoo_problem",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
