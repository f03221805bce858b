"""Every optimizer by name. Each is imported when first wanted."""

from collections.abc import Iterable, Mapping
from importlib import metadata
from pkgutil import resolve_name
from typing import Any

from optikit.core.errors import InputError, located, unknown
from optikit.core.evaluation import describe_error
from optikit.core.randomness import MAX_SEED
from optikit.core.values import whole_number
from optikit.objectives.base import Objective
from optikit.objectives.limits import parse_limits
from optikit.optimizers.base import Optimizer
from optikit.optimizers.problem import Problem, Structure
from optikit.space import Float, Int
from optikit.space.space import as_space

ENTRY_POINT_GROUP = "optikit.optimizers"
MAX_BUDGET = 100_000_000

_BUILT_IN = {
    "koa": "optikit.optimizers.koa:Kepler",
    "ga": "optikit.optimizers.ga:Genetic",
    "pso": "optikit.optimizers.pso:ParticleSwarm",
    "ddpg": "optikit.optimizers.ddpg:Ddpg",
    "random": "optikit.optimizers.random_search:RandomSearch",
    "grid": "optikit.optimizers.grid:GridSearch",
    "nested": "optikit.optimizers.nested:Nested",
    "optuna:tpe": "optikit.bridges.optuna_optimizers:Tpe",
    "optuna:gp": "optikit.bridges.optuna_optimizers:GaussianProcess",
    "optuna:cmaes": "optikit.bridges.optuna_optimizers:CmaEs",
    "pymoo:ga": "optikit.bridges.pymoo_optimizers:Genetic",
    "pymoo:de": "optikit.bridges.pymoo_optimizers:DifferentialEvolution",
    "pymoo:pso": "optikit.bridges.pymoo_optimizers:ParticleSwarm",
    "pymoo:nsga2": "optikit.bridges.pymoo_optimizers:Nsga2",
}
# A family is a function from what follows the colon to an optimizer class.
_FAMILIES = {"mealpy": "optikit.bridges.mealpy_optimizers:mealpy_optimizer"}


def optimizer_names() -> list[str]:
    """Built-in names, then those that other packages register. Families are not listed."""
    return list(dict.fromkeys(["auto", *_BUILT_IN, *metadata.entry_points(group=ENTRY_POINT_GROUP).names]))


def create_optimizer(
    name: str,
    space: Mapping[str, Any],
    *,
    budget: int,
    seed: int = 0,
    trainings: int | None = None,
    objective: Objective | None = None,
    limits: Mapping[str, Any] | None = None,
    initial: Iterable[Mapping[str, Any]] = (),
    **settings: Any,
) -> Optimizer:
    """An optimizer for your own ask/tell loop. Further keywords are the algorithm's settings."""
    problem = define_problem(space, budget, seed, trainings, objective, limits)
    optimizer = build_optimizer(name, problem, settings)
    optimizer.start_from(initial)
    return optimizer


def define_problem(
    space: Mapping[str, Any],
    budget: int,
    seed: int,
    trainings: int | None,
    objective: Objective | None,
    limits: Mapping[str, Any] | None,
) -> Problem:
    parsed_limits = parse_limits(limits)
    known_metrics = getattr(objective, "metric_names", None)
    for metric in parsed_limits:
        if known_metrics is not None and metric not in known_metrics:
            raise unknown("metric", metric, known_metrics, key="limits")
    return Problem(
        as_space(space),
        whole_number("budget", budget, least=1, most=MAX_BUDGET),
        whole_number("seed", seed, least=0, most=MAX_SEED),
        None if trainings is None else whole_number("trainings", trainings, least=1, most=MAX_BUDGET),
        parsed_limits,
        Structure.of(objective),
    )


def build_optimizer(name: str, problem: Problem, settings: Mapping[str, Any]) -> Optimizer:
    name = choose_optimizer(problem) if name == "auto" else name
    algorithm = optimizer_class(name)
    with located(name):
        return algorithm(problem, algorithm.Settings.parse(settings))


def is_plug_in(name: str) -> bool:
    """Whether the algorithm is someone else's code, which may change while optikit does not."""
    return name != "auto" and name not in _BUILT_IN and str(name).partition(":")[0] not in _FAMILIES


def optimizer_class(name: str) -> type[Optimizer]:
    family, _, member = str(name).partition(":")
    if name in _BUILT_IN:
        algorithm = resolve_name(_BUILT_IN[name])
    elif family in _FAMILIES:
        algorithm = resolve_name(_FAMILIES[family])(member)
    elif name in (entry_points := metadata.entry_points(group=ENTRY_POINT_GROUP)).names:
        try:
            algorithm = entry_points[name].load()
        except Exception as error:
            raise InputError(f'the optimizer "{name}" cannot be loaded: {describe_error(error)}') from error
    else:
        raise unknown("optimizer", name, optimizer_names())
    if not (isinstance(algorithm, type) and issubclass(algorithm, Optimizer)):
        raise InputError(f'the optimizer "{name}" is not a subclass of optikit.Optimizer')
    return algorithm


# The evaluations up to which PSO is clearly ahead of the GA on COCO's suites; see docs/optimizers.md.
_PSO_LEADS_UP_TO: dict[type, int] = {Float: 500, Int: 100}


def choose_optimizer(problem: Problem) -> str:
    if problem.structure is not None:
        return "nested"
    if problem.space.count <= problem.horizon:
        return "grid"
    kinds = {type(dimension) for dimension in problem.space.values() if dimension.count > 1}
    return "pso" if all(problem.horizon <= _PSO_LEADS_UP_TO.get(kind, 0) for kind in kinds) else "ga"
