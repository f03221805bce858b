"""Do cheap trainings first, or stopping hopeless ones early, help `nested`? Judged at equal training work.

    python -m benchmarks.nested_variants

Stopping is played out on the tables' curves: a line through the finished trainings predicts the final loss
from an early one, and a training stops if even two deviations below that would not take the lead.
"""

import math

import numpy as np

import optikit as ok
from benchmarks.nested import BUDGET, TRAININGS
from benchmarks.progress import Progress, print_table
from benchmarks.table_problems import SETTINGS, TABLES, key_of, table_problem

SEEDS = range(8)
WORK = (5, 10, 15)  # in trainings of the table's mean cost
VARIANTS = {
    "default": ({}, None),
    "batch_size = 1": ({"batch_size": 1}, None),
    "cost_exponent = 1": ({"cost_exponent": 1}, None),
    "stop at a quarter": ({}, ("quarter_loss", 0.25)),
    "stop at half": ({}, ("half_loss", 0.5)),
}
FEWEST_TO_PREDICT = 5


def forecast(finished, row, column):
    """The predicted final loss, and an optimistic one."""
    early, final = (np.log([one[name] for one in finished]) for name in (column, "loss"))
    line = np.polyfit(early, final, 1)
    predicted = np.polyval(line, math.log(row[column]))
    return math.exp(predicted), math.exp(predicted - 2 * np.std(final - np.polyval(line, early), ddof=2))


def run(problem, seed, settings, stopping):
    """The gap after each amount of work and at the end, then the work in all."""
    objective, mean_cost = problem.objective(), np.mean([problem.cost(key) for key in problem.rows])
    limits = {"budget": BUDGET, "trainings": TRAININGS, "time_effort": 0.1}
    nested = ok.create_optimizer(
        "nested", objective.space, seed=seed, objective=objective, **limits, **settings
    )
    finished, losses, history, best, work = [], {}, [], math.inf, 0.0
    while batch := nested.ask():
        for candidate in batch:
            key, time = key_of(candidate.params), problem.time(candidate.params)
            if key not in losses:
                row, share = problem.rows[key], 1.0
                losses[key] = row["loss"]
                if stopping and len(finished) >= FEWEST_TO_PREDICT:
                    predicted, optimistic = forecast(finished, row, stopping[0])
                    if problem.weights.score(optimistic, time) > best:
                        losses[key], share = predicted, stopping[1]
                finished += [row] * (share == 1)
                work += share * problem.cost(key) / mean_cost
            score = problem.weights.score(losses[key], time)
            best = min(best, score) if problem.rows[key] in finished else best
            history.append((work, problem.gap(best)))
            nested.tell(candidate, ok.Evaluation(score, {"loss": losses[key], "time": time}))
    gaps = [min((gap for spent, gap in history if spent <= limit), default=history[0][1]) for limit in WORK]
    return [*gaps, history[-1][1], work]


def mean_of_runs(table, variant):
    runs = [
        run(table_problem(table, *setting), seed, *VARIANTS[variant])
        for setting in SETTINGS
        for seed in SEEDS
    ]
    return np.mean(runs, axis=0).tolist()


if __name__ == "__main__":
    progress = Progress("nested-variants")
    for table in TABLES:
        rows = []
        for variant in VARIANTS:
            *gaps, work = progress.measure(
                f"{table} {variant}", lambda t=table, v=variant: mean_of_runs(t, v)
            )
            rows.append([variant, *(f"{gap:.2%}" for gap in gaps), f"{work:.1f}"])
        print_table([table, *(f"gap at work {limit}" for limit in WORK), "gap at 30 trainings", "work"], rows)
