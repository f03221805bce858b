"""The exported app's schedule against the simulator, on a clock that jumps from one event to the next."""

import asyncio
import selectors
from contextlib import nullcontext

import numpy as np
import pytest

from optikit.deploy.flower.app.schedule import Schedule
from optikit.schedule import Deployment
from optikit.schedule.random_workload import Terms, lay_out
from optikit.schedule.workload import participant_count

EDGE_ROUNDS, STEPS = 3, 2


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now, selector = 0.0, selectors.SelectSelector()
        selector.select = self._jump
        super().__init__(selector)

    def time(self):
        return self.now

    def _jump(self, seconds):
        self.now += seconds
        return []


def played(deployment, priority, invited, wanted, deadline, absent):
    """A global round's time, and whose update counted in each edge round."""
    counted, rounds_done = np.zeros_like(absent), dict.fromkeys(deployment.edge_of, 0)

    async def exchange(client, edge_round, channel):
        if absent[edge_round, client]:
            return None
        await asyncio.sleep(deployment.download_time[client] + STEPS * deployment.step_time[client])
        async with channel or nullcontext():
            await asyncio.sleep(deployment.upload_time[client])
        return "update"

    async def aggregate(edge, updates):
        counted[rounds_done[edge], list(updates)] = True
        rounds_done[edge] += 1
        await asyncio.sleep(deployment.edge_time[edge])

    by_edge = {}
    for client in invited:
        by_edge.setdefault(deployment.edge_of[client], []).append(client)
    schedule = Schedule(exchange, aggregate, priority, deployment.capacity, EDGE_ROUNDS, wanted, deadline)
    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        runner.run(schedule.global_round(by_edge))
        return runner.get_loop().now, counted


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("case", ["all", "ties", "dropouts", "deadline", "over-selection"])
def test_the_app_keeps_the_simulators_schedule(case, seed):
    rng = np.random.default_rng(seed)
    steps, uploads, downloads = rng.uniform(10, 60, (3, 9)).round(-1 if case == "ties" else 3)
    chance = {"download_time": downloads, "dropout_probability": 0.3 * (case == "dropouts")}
    deployment = Deployment(
        np.arange(9) % 3, steps, uploads, [10, 0, 20], 0, int(rng.integers(1, 5)), **chance
    )
    priority, share = tuple(rng.permutation(9).tolist()), 0.5 if case == "over-selection" else 1
    terms = Terms(170.0005 if case == "deadline" else None, 0.6 * (case == "over-selection"))
    workload = lay_out(deployment, 1, EDGE_ROUNDS, STEPS, share, seed, terms)
    expected = workload.attendance(priority)[0]
    assert expected.all() == (case in ("all", "ties"))

    absent = ~expected & (case == "dropouts")
    invited, wanted = sorted(workload.rounds[0].tolist()), participant_count(9, share)
    time, counted = played(deployment, priority, invited, wanted, terms.deadline, absent)
    assert time == pytest.approx(workload.times(priority, 1)[0], abs=0.01)
    assert (counted == expected).all()


def test_a_fault_in_an_exchange_ends_the_round():
    async def exchange(*_):
        raise TimeoutError("of the transport, and no deadline")

    with pytest.raises(TimeoutError, match="transport"):
        asyncio.run(Schedule(exchange, None, [0], 1, 1, 1).global_round({"server": [0]}))
