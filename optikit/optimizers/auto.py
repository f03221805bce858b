"""The default optimizer: whichever the benchmarks support for a problem's shape and budget."""

from optikit.optimizers.problem import Problem
from optikit.space import Float, Int

# The evaluations up to which PSO is clearly ahead of the GA on COCO's suites; see docs/optimizers.md.
_PSO_LEADS_UP_TO: dict[type, int] = {Float: 500, Int: 100}


def choose_optimizer(problem: Problem) -> str:
    if problem.structure is not None:
        return "nested"
    if problem.space.count <= problem.horizon:
        return "grid"
    kinds = {type(dimension) for dimension in problem.space.values() if dimension.count > 1}
    return "pso" if all(problem.horizon <= _PSO_LEADS_UP_TO.get(kind, 0) for kind in kinds) else "ga"
