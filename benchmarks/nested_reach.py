"""How many trainings each optimizer needs to come within 1% of the optimum on the real tables.

    python -m benchmarks.nested_reach

Each plans for the full allowance, and is stopped once it is there.
"""

import math
from functools import partial

import numpy as np

from benchmarks.nested import OPTIMIZERS, in_parallel, search
from benchmarks.progress import Progress, print_table
from benchmarks.table_problems import SETTINGS, table_problem

SEEDS = range(4)  # under each of the five settings
ALLOWANCE = 120
SLOW = ("optuna:tpe", "optuna:gp")  # up to a minute a run, so each setting gets one seed


def runs(table, setting, optimizer):
    problem = table_problem(table, *setting)

    def there(trial):
        return trial.value is not None and problem.gap(trial.value) <= 0.01

    seeds = [SETTINGS.index(setting)] if optimizer in SLOW else SEEDS
    results = [search(problem, optimizer, seed, ALLOWANCE, callback=there) for seed in seeds]
    return [result.trainings if there(result.best) else math.inf for result in results]


def summary(needed):
    median = np.median(needed)
    typical = f"{median:g}" if median < math.inf else f"over {ALLOWANCE}"
    return [typical, f"{np.isfinite(needed).sum()} of {len(needed)}"]


if __name__ == "__main__":
    progress, rows = Progress("nested-reach"), []
    for name in OPTIMIZERS:
        rows.append([name])
        for table in ("fan", "cwru"):
            rows[-1] += summary(progress.measure(f"{table} {name}", partial(in_parallel, runs, table, name)))
    print_table(
        ["optimizer", "fan: median trainings", "got there", "cwru: median trainings", "got there"], rows
    )
