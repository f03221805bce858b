"""Client-edge-cloud training: clients step, edges average their clients, and the cloud averages the edges."""

import itertools
from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from optikit.core.randomness import generator

from .logs import Logs
from .nodes import Nodes, Result
from .plan import Arrays, Floats, Plan
from .schedule import Channel, Schedule
from .strategies import Server
from .training import Learner


class Federation:
    def __init__(
        self, plan: Plan, learner: Learner, nodes: Nodes, logs: Logs, capacity: int, deadline: float | None
    ) -> None:
        self._plan, self._nodes, self._logs, self._trainable = plan, nodes, logs, learner.trainable
        self._weights = learner.read()
        self._recent = deque[Floats](maxlen=plan.average_rounds)
        sizes = len(self._weights), learner.statistics
        self._cloud = Server(plan.cloud_server, *sizes)
        self._servers: dict[str, Server] = defaultdict(lambda: Server(plan.edge_server, *sizes))
        self._schedule = Schedule(
            self._exchange, self._aggregate, plan.priority, capacity, plan.edge_rounds, plan.wanted, deadline
        )
        self._lots, self._tickets = generator(plan.seed, "participants"), itertools.count(1)
        self._last_ticket: dict[int, int] = {}
        self._last_counted: dict[int, int] = {}
        self._edge_rounds_trained: Counter[int] = (
            Counter()
        )  # so that a client's batches go on where they were
        self.samples: dict[int, int] = {}
        self.rounds_done, self._controls = 0, None
        if plan.local["scaffold"]:
            from .scaffold import Controls

            self._controls = Controls(plan, self.samples, learner.trainable)

    @property
    def model(self) -> Floats:
        return np.asarray(np.mean(self._recent, axis=0))

    async def welcome(self) -> None:
        """Take in the nodes that have connected since the last call, for the first time or again."""
        given: Arrays = {"weights": self._weights}
        if self._controls:
            given["correction"] = np.zeros(self._trainable, np.float32)
        order = {"rounds-done": 0, "edge-rounds-trained": 0, "ticket": 0, "last-counted": -1}
        for result in await self._nodes.greet(order, given):
            self.samples[result.client] = result.samples
            self._logs.trials[result.client] = result.timing

    async def global_round(self) -> int:
        """Train one round, and say how many updates it had."""
        plan, invited = self._plan, defaultdict(list)
        for client in sorted(self._lots.random(len(plan.clients)).argsort()[: plan.invited].tolist()):
            invited[plan.edge_of(client)].append(client)
        self._models = dict.fromkeys(invited, self._weights)
        self._arrivals: dict[str, list[list[int]]] = defaultdict(list)  # by edge and edge round
        await self._schedule.global_round(invited)

        arrived = {edge: list(itertools.chain(*self._arrivals[edge])) for edge in invited}
        if reached := {edge: sum(self.samples[c] for c in own) for edge, own in arrived.items() if own}:
            models = [self._models[edge] for edge in reached]
            self._weights = self._cloud.step(self._weights, models, list(reached.values()))
            if self._controls:
                self._controls.end_global_round()
        self._edge_rounds_trained.update(dict.fromkeys(itertools.chain(*arrived.values()), plan.edge_rounds))
        self._recent.append(self._weights)
        self.rounds_done += 1
        return sum(map(len, arrived.values()))

    async def _exchange(self, client: int, edge_round: int, channel: Channel | None) -> Result | None:
        given: Arrays = {"weights": self._models[self._plan.edge_of(client)]}
        if self._controls:
            given["correction"] = self._controls.correction(client)
        self._last_ticket[client] = next(self._tickets)
        order: dict[str, Any] = {
            "rounds-done": self.rounds_done,
            "edge-rounds-trained": self._edge_rounds_trained[client] + edge_round,
            "ticket": self._last_ticket[client],
            "last-counted": self._last_counted.get(client, -1),
        }
        node = self._nodes.node_of.get(client)
        result = None if node is None else await self._nodes.exchange(node, order, given, channel)
        self._logs.exchange(client, result.timing if result else None)
        return result

    async def _aggregate(self, edge: str, results: dict[int, Result]) -> None:
        if results:
            start = self._models[edge]
            models = [self._model_in(result.update, start) for result in results.values()]
            self._models[edge] = self._servers[edge].step(start, models, [self.samples[c] for c in results])
        if self._controls:
            controls = {client: result.update["control"] for client, result in results.items()}
            self._controls.take(edge, len(self._arrivals[edge]), controls)
        self._arrivals[edge].append(list(results))
        self._last_counted |= {client: self._last_ticket[client] for client in results}

    def _model_in(self, update: Arrays, start: Floats) -> Floats:
        if "weights" in update:
            return update["weights"]
        from .compression import expand

        change = expand(update, self._trainable, self._plan.local)
        return np.concatenate([start[: self._trainable] + change, update["buffers"]])
