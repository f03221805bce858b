"""Simulated annealing, in plain Python that numba can compile too. Schedules are full of plateaus."""

from collections.abc import Callable
from typing import Any, TypeVar

_Setting = TypeVar("_Setting")


def anneal(
    cost: Callable[[Any, _Setting], float],
    neighbour: Callable[[Any, _Setting, Any], _Setting],
    context: Any,
    start: _Setting,
    start_cost: float,
    moves: Any,
    allowances: Any,
) -> _Setting:
    """The best setting met on a walk, which takes each move that adds at most its allowance, as a share."""
    current, current_cost, best, lowest = start, start_cost, start, start_cost
    for step in range(len(moves)):
        trial = neighbour(context, current, moves[step])
        trial_cost = cost(context, trial)
        if trial_cost <= current_cost + current_cost * allowances[step]:
            current, current_cost = trial, trial_cost
            if current_cost < lowest:
                best, lowest = current, current_cost
    return best


def first_allowance(size: int, steps: int) -> float:
    """One of `size` things moves the cost by about 1/size, and a short walk has no time to cool from more."""
    return 0.1 / size * min(1, steps / (2 * size**2))


def reranked(ranks: Any, mover: int, other: int, swap: bool) -> Any:
    """A copy in which `mover` has the rank of `other`: the two swap, or those between close up."""
    old, new, moved = ranks[mover], ranks[other], ranks.copy()
    if swap:
        moved[other] = old
    else:
        for place, rank in enumerate(ranks):
            moved[place] += int(new <= rank < old) - int(old < rank <= new)
    moved[mover] = new
    return moved
