"""What the comparisons of optimizers share: a bare search, and paired verdicts."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

import optikit as ok


def best_value(
    function: Callable[[dict[str, Any]], float],
    space: Mapping[str, Any],
    optimizer: str,
    budget: int,
    seed: int,
    **settings: Any,
) -> float:
    search = ok.create_optimizer(optimizer, space, budget=budget, seed=seed, **settings)
    best = math.inf
    while batch := search.ask():
        for candidate in batch:
            value = float(function(candidate.params))
            search.tell(candidate, value)
            best = min(best, value)
    return best


def duel(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Wins to losses over paired runs, starred where a two-sided sign test gives p < 0.05."""
    wins, losses = int(np.less(ours, theirs).sum()), int(np.greater(ours, theirs).sum())
    significant = wins + losses > 0 and binomtest(wins, wins + losses).pvalue < 0.05
    return f"{wins}:{losses}{'*' if significant else ''}"
