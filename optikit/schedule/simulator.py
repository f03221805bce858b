"""The time that a whole training takes on a deployment."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError, located
from optikit.core.values import finite_number, whole_number
from optikit.schedule.deployment import Deployment
from optikit.schedule.participation import draw_participants
from optikit.space.priority import check_permutation

MAX_ROUNDS = 1_000_000
MAX_SIMULATED_UPLOADS = 10**9
_MAX_TICKS = 2**62


def total_time(
    deployment: Deployment,
    priority: Sequence[int] | None = None,
    global_rounds: int = 100,
    edge_rounds: int = 1,
    local_steps: int = 1,
    *,
    participation: float = 1.0,
    seed: int = 0,
) -> float:
    """The time of `global_rounds` rounds. `priority[i]` is client i's rank; by default the given order.

    With `participation` below 1, `seed` draws each round's clients as the training seed does.
    """
    workload = Workload(deployment, global_rounds, edge_rounds, local_steps, participation, seed)
    return workload.time_of(workload.ticks(priority))


class Workload:
    """A training's rounds on a deployment, checked and laid out for the compiled simulator."""

    def __init__(
        self,
        deployment: Deployment,
        global_rounds: int,
        edge_rounds: int,
        local_steps: int,
        participation: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.deployment = deployment
        self.global_rounds = _count("global_rounds", global_rounds)
        self.edge_rounds = _count("edge_rounds", edge_rounds)
        self.local_steps = _count("local_steps", local_steps)
        # One row of clients for each round to simulate. With everyone taking part, all rounds are alike.
        self.rounds = deployment.ready_order
        if participation != 1:
            self.rounds = _drawn_rounds(deployment, self.global_rounds, participation, seed)
        simulated, members = self.rounds.shape
        self.channels = min(deployment.capacity, members)
        self.uploads = simulated * self.edge_rounds * members
        ticks = deployment.ticks
        longest = simulated * self.edge_rounds * (self.local_steps + members + 1) * ticks.longest
        if longest > _MAX_TICKS or self.uploads > MAX_SIMULATED_UPLOADS:
            raise InputError(
                "the schedule is too long to simulate exactly; use fewer rounds, or timings with fewer digits"
            )
        self.arguments = (
            ticks.clients, ticks.edges, self.channels, self.rounds, self.edge_rounds, self.local_steps
        )  # fmt: skip

    def ticks(self, priority: Sequence[int] | None) -> int:
        """The simulated rounds' ticks, without the cloud's."""
        count = self.deployment.clients
        # The kernel checks the ranks itself; `ranks` is slower, but says what is wrong.
        if type(priority) is tuple and len(priority) == count and set(map(type, priority)) == {int}:
            ranks = np.array(priority)
            if ranks.dtype == np.int64 and (ticks := kernels().summed_ticks(*self.arguments, ranks)) >= 0:
                return ticks  # type: ignore[no-any-return]
        return kernels().summed_ticks(*self.arguments, self.ranks(priority))  # type: ignore[no-any-return]

    def ranks(self, priority: Sequence[int] | None) -> NDArray[np.int64]:
        count = self.deployment.clients
        with located("priority"):
            return np.array(
                check_permutation(range(count) if priority is None else priority, count), np.int64
            )

    def time_of(self, simulated_ticks: float) -> float:
        """The whole training's time, given the ticks of the simulated rounds."""
        ticks = self.deployment.ticks
        total = simulated_ticks * (self.global_rounds // len(self.rounds)) + ticks.cloud * self.global_rounds
        return total * ticks.unit.numerator / ticks.unit.denominator


@cache
def kernels() -> Any:
    """The compiled functions, imported late since numba takes a second to load."""
    return import_module("optikit.schedule.kernels")


def _count(name: str, value: int) -> int:
    if type(value) is int and 1 <= value <= MAX_ROUNDS:
        return value
    return whole_number(name, value, least=1, most=MAX_ROUNDS)


@lru_cache(maxsize=32)
def _drawn_rounds(deployment: Deployment, rounds: int, participation: float, seed: int) -> NDArray[np.int64]:
    if not 0 < finite_number("participation", participation) <= 1:
        raise InputError(f"participation must be above 0 and at most 1, got {participation}")
    order = deployment.ready_order[0]
    taking_part = draw_participants(deployment.clients, participation, rounds, seed)[:, order]
    return np.broadcast_to(order, taking_part.shape)[taking_part].reshape(rounds, -1)
