"""The default optimizer: whichever the benchmarks support for a problem's shape and budget."""

from optikit.optimizers.problem import Problem


def choose_optimizer(problem: Problem) -> str:
    if problem.structure is not None:
        return "nested"
    if problem.space.count <= problem.horizon:
        return "grid"
    return "ga"
