"""SCAFFOLD at both levels: a client is steered towards its edge's mean gradient, and that towards all."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from .plan import Floats, Plan


class Controls:
    """The server keeps the clients' controls, so a device that restarts loses nothing."""

    def __init__(self, plan: Plan, samples: dict[int, int], size: int) -> None:
        self._plan, self._samples = plan, samples

        def zeros() -> dict[Any, Floats]:
            return defaultdict(lambda: np.zeros(size, np.float32))

        self._of_clients, self._of_edges, self._offsets = zeros(), zeros(), zeros()
        self._history: dict[str, list[Floats]] = defaultdict(list)  # after each edge round of this global one
        self._used_rounds: set[int] = set()

    def correction(self, client: int) -> Floats:
        edge = self._plan.edge_of(client)
        return self._of_edges[edge] + self._offsets[edge] - self._of_clients[client]

    def take(self, edge: str, edge_round: int, controls: dict[int, Floats]) -> None:
        samples = self._samples_by_edge()[edge]
        for client, control in controls.items():
            moved = self._samples[client] / samples * (control - self._of_clients[client])
            self._of_edges[edge], self._of_clients[client] = self._of_edges[edge] + moved, control
            self._used_rounds.add(edge_round)
        self._history[edge] = [*self._history[edge][:edge_round], self._of_edges[edge]]

    def end_global_round(self) -> None:
        samples, gradients = self._samples_by_edge(), dict(self._of_edges)
        for edge, history in self._history.items():
            gradients[edge] = np.mean([history[edge_round] for edge_round in self._used_rounds], axis=0)
        overall = sum(samples[edge] / samples.total() * own for edge, own in gradients.items())
        for edge in samples:
            self._offsets[edge] = np.asarray(overall - gradients.get(edge, 0), np.float32)
        self._history.clear()
        self._used_rounds.clear()

    def _samples_by_edge(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for client, samples in self._samples.items():
            totals[self._plan.edge_of(client)] += samples
        return totals
