"""Optimizers at equal budgets on COCO's bbob and bbob-mixint suites, and on a priority.

python -m benchmarks.coco       (needs the extras `benchmarks` and `mealpy`)

The GA and PSO were tuned on instance 11 in 3 and 10 dimensions, and on jobs from instance 100 up.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import cocoex
import numpy as np
from scipy.stats import rankdata

import optikit as ok
from benchmarks.comparing import best_value, duel
from benchmarks.progress import Progress, print_table
from optikit.objectives.functions import Jobs, ShiftedFunction

Task = tuple[Callable[[dict[str, Any]], float], Mapping[str, Any]]

SUITES = ("bbob", "bbob-mixint", "jobs")
RIVALS = {"ga": ("pymoo:ga", "mealpy:BaseGA"), "pso": ("pymoo:pso", "mealpy:OriginalPSO")}
PAIRED = [name for ours, theirs in RIVALS.items() for name in (ours, *theirs)]
ENTRANTS = {
    100: [*PAIRED, "koa", "ddpg", "optuna:cmaes", "random"],
    500: [*PAIRED, "koa", "ddpg", "random"],
    2000: [*PAIRED, "koa"],
}
EVERY_OTHER = ",".join(map(str, range(1, 25, 2)))  # the functions of the long runs
# The samplers that fit a model cost up to a thousand times more, so they get only a separable function,
# a valley and a rugged one.
SAMPLED_FUNCTIONS = (2, 8, 17)
SAMPLED_ENTRANTS = ("optuna:gp", "optuna:tpe", "ga", "pso", "koa", "ddpg", "random")


def tasks(suite: str, options: str) -> Iterator[Task]:
    if suite == "jobs":
        yield from ((jobs, jobs.space) for jobs in (Jobs(15, instance=instance) for instance in range(12)))
        return
    for problem in cocoex.Suite(suite, "instances: 1", options):
        bounds = zip(problem.lower_bounds, problem.upper_bounds, strict=True)
        space = {
            f"x{axis}": (ok.Int if axis < problem.number_of_integer_variables else ok.Float)(low, high)
            for axis, (low, high) in enumerate(bounds)
        }
        yield (lambda params, problem=problem: problem(list(params.values()))), space


def best_values(optimizer: str, suite: str, options: str, budget: int, **settings: Any) -> list[float]:
    numbered = enumerate(tasks(suite, options))
    return [best_value(*task, optimizer, budget, seed, **settings) for seed, task in numbered]


def mean_ranks(results: list[list[float]]) -> list[str]:
    return [f"{rank:.1f}" for rank in rankdata(results, axis=0).mean(axis=1)]


def compare_at_equal_budgets(progress: Progress) -> None:
    ranks, duels = {}, []
    for budget, entrants in ENTRANTS.items():
        options = "dimensions: 5,20" if budget <= 500 else f"dimensions: 20 function_indices: {EVERY_OTHER}"
        for suite in SUITES:
            results = {
                name: progress.measure(
                    f"{suite} {budget} {name}", partial(best_values, name, suite, options, budget)
                )
                for name in entrants
            }
            ranks[f"{suite} {budget}"] = dict(zip(entrants, mean_ranks([*results.values()]), strict=True))
            verdicts = [duel(results[ours], results[rival]) for ours in RIVALS for rival in RIVALS[ours]]
            duels.append([suite, budget, *verdicts])
    print("Our wins:losses over the problems (* sign test, p < 0.05)\n")
    print_table(
        ["suite", "budget", *(f"{ours} : {rival}" for ours in RIVALS for rival in RIVALS[ours])], duels
    )
    print("Mean rank by suite and budget; 1 is best\n")
    rows = [[name, *(column.get(name, "") for column in ranks.values())] for name in ENTRANTS[100]]
    print_table(["optimizer", *ranks], rows)


def compare_with_models(progress: Progress) -> None:
    options = f"dimensions: 5 function_indices: {','.join(map(str, SAMPLED_FUNCTIONS))}"
    rows = []
    for suite in SUITES[:2]:
        results = [
            progress.measure(f"sampled {suite} {name}", partial(best_values, name, suite, options, 100))
            for name in SAMPLED_ENTRANTS
        ]
        rows.append([suite, *mean_ranks(results)])
    print(f"Mean rank at 100 evaluations on {len(SAMPLED_FUNCTIONS)} functions in 5 dimensions\n")
    print_table(["suite", *SAMPLED_ENTRANTS], rows)


def centre_bias(optimizer: str) -> float:
    """How many times larger the error is once the optimum leaves the centre: a geometric mean over runs."""
    logs = []
    for seed, function in enumerate(("sphere", "rastrigin", "ackley") * 4):
        pair = [ShiftedFunction(function, 10, instance=seed, shift=shift) for shift in (True, False)]
        shifted, centred = (best_value(f, f.space, optimizer, 500, seed) + 1e-12 for f in pair)
        logs.append(np.log(shifted / centred))
    return float(np.exp(np.mean(logs)))


def check_centre_bias(progress: Progress) -> None:
    # Random search shows what geometry alone explains, and the whale optimizer what a real bias looks like.
    names = ("koa", "ga", "pso", "ddpg", "random", "mealpy:OriginalWOA")
    ratios = [progress.measure(f"bias {name}", partial(centre_bias, name)) for name in names]
    print("Error with a shifted optimum over error with a central one\n")
    print_table(names, [[f"{ratio:.2g}" for ratio in ratios]])


def main() -> None:
    progress = Progress("coco")
    compare_at_equal_budgets(progress)
    check_centre_bias(progress)
    compare_with_models(progress)


if __name__ == "__main__":
    main()
