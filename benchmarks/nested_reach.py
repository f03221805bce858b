"""How many trainings each optimizer needs to come within 1% of the optimum on the real tables.

    python -m benchmarks.nested_reach

Each plans for the full allowance, and is stopped once it is there.
"""

import math

import numpy as np

from benchmarks.nested import OPTIMIZERS, in_parallel, search
from benchmarks.progress import Progress, print_table
from benchmarks.table_problems import table_problem

SEEDS = range(4)  # under each of the five settings
ALLOWANCE = 120
ALLOWANCE_OF_A_GP = 60  # its fits soon cost more than the trainings would


def allowance(optimizer):
    return ALLOWANCE_OF_A_GP if optimizer == "optuna:gp" else ALLOWANCE


def runs(table, setting, optimizer):
    problem = table_problem(table, *setting)

    def there(trial):
        return trial.value is not None and problem.gap(trial.value) <= 0.01

    results = [search(problem, optimizer, seed, allowance(optimizer), callback=there) for seed in SEEDS]
    return [result.trainings if there(result.best) else math.inf for result in results]


def summary(optimizer, needed):
    median = np.median(needed)
    typical = f"{median:g}" if median < math.inf else f"over {allowance(optimizer)}"
    return [typical, f"{np.isfinite(needed).sum()} of {len(needed)}"]


if __name__ == "__main__":
    progress, rows = Progress("nested-reach"), []
    for name in OPTIMIZERS:
        rows.append([name])
        for table in ("fan", "cwru"):
            rows[-1] += summary(
                name, progress.measure(f"{table} {name}", lambda t=table, n=name: in_parallel(runs, t, n))
            )
    print_table(
        ["optimizer", "fan: median trainings", "got there", "cwru: median trainings", "got there"], rows
    )
