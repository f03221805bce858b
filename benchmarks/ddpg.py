"""Does `ddpg` learn? It meets random search, and itself with learning off, on functions it was not tuned on.

python -m benchmarks.ddpg
"""

from functools import partial

import numpy as np

from benchmarks.comparing import best_value, duel
from benchmarks.progress import Progress, print_table
from optikit.objectives.functions import ShiftedFunction

FUNCTIONS = ("sphere", "ellipsoid", "rosenbrock", "rastrigin", "ackley", "griewank")
DIMENSIONS, BUDGET, SEEDS = 10, 500, 20
ENTRANTS = {"ddpg": ("ddpg", {}), "learning off": ("ddpg", {"updates": 0}), "random": ("random", {})}


def errors(function: str, entrant: str) -> list[float]:
    """Each seed also has a shift and a rotation of its own."""
    optimizer, settings = ENTRANTS[entrant]
    objectives = [ShiftedFunction(function, DIMENSIONS, instance=seed) for seed in range(SEEDS)]
    return [best_value(f, f.space, optimizer, BUDGET, seed, **settings) for seed, f in enumerate(objectives)]


def main() -> None:
    progress, rows = Progress("ddpg"), []
    for function in FUNCTIONS:
        ours, *others = results = [
            progress.measure(f"{function} {entrant}", partial(errors, function, entrant))
            for entrant in ENTRANTS
        ]
        medians = [f"{np.median(result):.3g}" for result in results]
        rows.append([function, *medians, *(duel(ours, other) for other in others)])
    print(f"Median error over {SEEDS} seeds, and ddpg's wins:losses (* sign test, p < 0.05)\n")
    print_table(["function", *ENTRANTS, "against learning off", "against random"], rows)


if __name__ == "__main__":
    main()
