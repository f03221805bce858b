"""The clients and the server, reacting to the clock's events.

A client trains a round. If the gate opens it uploads, and waits for the aggregation that takes its update;
if not it trains on, until its patience ends and it falls silent. Any new global model wakes the silent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optikit.federated.asynchronous.aggregation import Update, aggregate, find_statistics
from optikit.federated.asynchronous.clock import AsynchronousClock, Event, Happening
from optikit.federated.asynchronous.gate import Gate
from optikit.federated.asynchronous.settings import Rules
from optikit.federated.trainers.base import Floats, Routes, Trainer
from optikit.federated.trainers.batches import BatchStream


@dataclass(eq=False)
class Client:
    number: int
    similarity: float
    samples: int
    start: Floats  # the global model that it last received
    trained: Floats
    version: int = 0  # of `start`
    rounds: int = 0  # since it received `start`
    norm: float = 0.0
    uploads: int = 0


class Protocol:
    def __init__(
        self,
        trainer: Trainer,
        stream: BatchStream,
        clock: AsynchronousClock,
        clients: Sequence[Client],
        rules: Rules,
        local_steps: int,
    ) -> None:
        self.model, self.version, self.steps = trainer.initial, 0, 0
        self._trainer, self._stream, self._clock, self._rules = trainer, stream, clock, rules
        self._clients = {client.number: client for client in clients}
        self._local_steps = local_steps
        self._gate = Gate(rules.gate) if rules.gate else None
        self._statistics = find_statistics(trainer)
        self._batch_size = min(rules.micro_batch or len(clients), len(clients))
        self._arrived: list[Client] = []
        self._silent: list[Client] = []
        self._restart(clients)

    def handle(self, event: Event) -> None:
        match event.happening:
            case Happening.TRAINED:
                self._end_round(self._clients[event.client])
            case Happening.ARRIVED:
                self._receive(self._clients[event.client])
            case Happening.TIMED_OUT:
                self._aggregate()

    def _end_round(self, client: Client) -> None:
        self.steps += self._local_steps
        client.norm = self._distance(client.trained, client.start)
        if self._gate is None or self._gate.opens(client.number, client.norm, client.similarity):
            self._clock.start_upload(client.number)
        elif client.rounds < self._gate.rules.patience:
            self._train([client], client.trained)
        elif client.version < self.version:
            self._restart([client])
        else:
            self._silent.append(client)

    def _receive(self, client: Client) -> None:
        client.uploads += 1
        self._arrived.append(client)
        if len(self._arrived) == self._batch_size:
            self._aggregate()
        elif self._gate and len(self._arrived) == 1:  # only a gate can keep a batch from ever filling
            self._clock.start_timeout()

    def _aggregate(self) -> None:
        updates = [
            Update(c.start, c.trained, c.norm, self.version - c.version, c.similarity, c.samples)
            for c in self._arrived
        ]
        self.model = aggregate(self.model, updates, self._rules, self._statistics)
        self.version += 1
        self._clock.cancel_timeout()
        waiting, self._arrived, self._silent = self._arrived + self._silent, [], []
        self._restart(waiting)

    def _restart(self, clients: Sequence[Client]) -> None:
        for client in clients:
            client.start, client.version, client.rounds = self.model, self.version, 0
        self._train(clients, self.model)

    def _train(self, clients: Sequence[Client], weights: Floats) -> None:
        """A round is computed as it starts, so that clients who start together share one call."""
        count, numbers = len(clients), np.array([client.number for client in clients], dtype=np.int64)
        apart = Routes(np.zeros(count, np.int64), np.arange(count), np.ones(count, np.float32), count)
        batches = next(self._stream.draw(numbers, 1, self._local_steps))
        for client, trained in zip(clients, self._trainer.train(weights[None], apart, batches), strict=True):
            client.trained = trained
            client.rounds += 1
            self._clock.start_round(client.number)

    def _distance(self, trained: Floats, start: Floats) -> float:
        with np.errstate(all="ignore"):
            difference = trained - start
            difference[self._statistics] = 0
            return float(np.sqrt(np.square(difference).sum(dtype=np.float64)))
