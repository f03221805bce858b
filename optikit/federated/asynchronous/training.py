"""One asynchronous training: select the clients, run the protocol, and score the model as time passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from optikit.data.samples import FederatedData
from optikit.federated.asynchronous.clock import AsynchronousClock, Happening
from optikit.federated.asynchronous.protocol import Client, Protocol
from optikit.federated.asynchronous.settings import AsynchronousSettings
from optikit.federated.checks import check_data
from optikit.federated.scoring import Scorer, TrainedModel, diverged, score
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.base import Floats, Trainer
from optikit.federated.trainers.batches import BatchStream
from optikit.federated.trainers.choice import open_trainer
from optikit.strategy.nodes import NodeScore, select_nodes

Stop = Literal["duration", "target", "silence", "max_steps", "divergence"]


@dataclass(frozen=True)
class Fleet:
    """The clients, in the order of the data's `client_rows`."""

    scores: Sequence[NodeScore]
    step_time: Sequence[float]
    upload_time: Sequence[float]

    def taking_part(self, settings: AsynchronousSettings) -> list[int]:
        threshold = settings.selection_threshold if settings.selects else 0
        return select_nodes(self.scores, threshold, settings.similarity_weight)

    def clock(self, settings: AsynchronousSettings) -> AsynchronousClock:
        timings = self.step_time, self.upload_time, settings.local_steps
        return AsynchronousClock(*timings, duration=settings.duration, timeout=settings.flush_timeout)


@dataclass(frozen=True, eq=False, kw_only=True)
class AsynchronousRun(TrainedModel):
    """The curves have a value for each checkpoint, with its `elapsed` time and the `uploads` until then."""

    uploads: list[int]  # by client
    stopped_by: Stop
    predictions: Floats | None


def train_asynchronous(
    data: FederatedData,
    fleet: Fleet,
    model: ModelSettings,
    settings: AsynchronousSettings,
    *,
    seed: int,
    final: bool = False,
    predict: Floats | None = None,
) -> AsynchronousRun:
    """Only a `final` training sees the test samples. The last model also answers the inputs in `predict`."""
    check_data(data)
    taking_part, clock = fleet.taking_part(settings), fleet.clock(settings)
    stream = BatchStream(data.client_rows, settings.batch_size, seed)
    with open_trainer(model, settings, data, seed) as trainer:
        clients = [
            Client(number, node.similarity, len(rows), trainer.initial, trainer.initial)
            for number, (node, rows) in enumerate(zip(fleet.scores, data.client_rows, strict=True))
        ]
        active = [clients[number] for number in taking_part]
        protocol = Protocol(trainer, stream, clock, active, settings.rules(), settings.local_steps)
        progress = _Progress(trainer, data)
        stopped_by = _run(protocol, clock, active, progress, settings)
        return AsynchronousRun(
            progress.curves,
            trainer.state_dict(protocol.model),
            score(trainer, protocol.model, data.test, "test") if final else {},
            uploads=[client.uploads for client in clients],
            stopped_by=stopped_by,
            predictions=None if predict is None else trainer.predict(protocol.model, predict),
        )


class _Progress:
    def __init__(self, trainer: Trainer, data: FederatedData) -> None:
        self.curves: dict[str, list[float]] = {}
        self._scorer = Scorer(trainer, data)
        self._scored: Floats | None = None
        self._scores: dict[str, float] = {}

    def record(self, model: Floats, elapsed: float, uploads: int) -> dict[str, float]:
        if model is not self._scored:
            self._scored, self._scores = model, self._scorer(model)
            if diverged(self._scores):
                self._scores = dict.fromkeys(self._scores, math.nan)
        for name, value in {**self._scores, "elapsed": elapsed, "uploads": float(uploads)}.items():
            self.curves.setdefault(name, []).append(value)
        return self._scores


def _run(
    protocol: Protocol,
    clock: AsynchronousClock,
    clients: Sequence[Client],
    progress: _Progress,
    settings: AsynchronousSettings,
) -> Stop:
    """Every event ends a round or follows from one, and rounds are counted, so this always ends."""
    count = settings.checkpoints
    for checkpoint in sorted({-(-clock.end * done // count) for done in range(1, count + 1)}):
        exhausted = _advance(protocol, clock, checkpoint, settings.max_steps)
        uploads = sum(client.uploads for client in clients)
        loss = progress.record(protocol.model, clock.time_of(clock.now), uploads)["validation_loss"]
        if not np.isfinite(loss):
            return "divergence"
        if settings.target_loss is not None and loss <= settings.target_loss:
            return "target"
        if exhausted or clock.idle:
            return "max_steps" if exhausted else "silence"
    return "duration"


def _advance(protocol: Protocol, clock: AsynchronousClock, tick: int, max_steps: int) -> bool:
    """Run up to `tick`, and say whether the steps ran out first."""
    for event in clock.run_until(tick):
        if event.happening is Happening.TRAINED and protocol.steps >= max_steps:
            return True
        protocol.handle(event)
    return False
