"""Real training under a policy: local steps, quantized differences, and their weighted sum (Eq. 3 to 10)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optikit.core.randomness import generator
from optikit.data.samples import FederatedData
from optikit.federated.checks import check_data
from optikit.federated.models.description import model_cost
from optikit.federated.scoring import TrainedModel, diverged, evenly_spread, measure, padded, score
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.base import Floats, Routes, Trainer
from optikit.federated.trainers.batches import Batches, BatchStream
from optikit.federated.trainers.choice import open_trainer
from optikit.federated.wireless.clock import RadioSettings
from optikit.federated.wireless.quantizer import quantize
from optikit.federated.wireless.settings import RewardSettings, WirelessTraining
from optikit.federated.wireless.simulation import play
from optikit.federated.wireless.system import Action, Outcome, Policy, System
from optikit.federated.wireless.uploads import parameter_positions, upload_size

# Part of every wireless loss key: raise it with any change to a weight, a time or a reward.
WIRELESS_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class WirelessRun(TrainedModel):
    outcomes: list[Outcome]  # fewer than the rounds, after a divergence


def build_system(
    data: FederatedData,
    model: ModelSettings,
    training: WirelessTraining,
    radio: RadioSettings,
    reward: RewardSettings,
    seed: int,
) -> System:
    """A step takes batch x cycles, and a client with fewer samples than a batch has a smaller batch."""
    batches = np.minimum([len(rows) for rows in data.client_rows], training.batch_size)
    work = model_cost(model, data.input_shape, data.outputs).multiply_adds
    size = upload_size(model, data.input_shape, data.outputs)
    return System(
        radio=radio,
        reward=reward,
        clients_per_round=training.clients_per_round,
        parameters=size.parameters,
        buffers=size.buffers,
        bucket_size=training.bucket_size,
        step_cycles=tuple((np.array(radio.cycles_per_multiply_add) * batches * work).tolist()),
        learning_rate=training.learning_rate,
        seed=seed,
    )


def train_wireless(
    data: FederatedData,
    model: ModelSettings,
    training: WirelessTraining,
    system: System,
    policy: Policy,
    *,
    final: bool = False,
) -> WirelessRun:
    """The curves hold nothing that the radio decides. Only a `final` training sees the test samples."""
    check_data(data)
    rounds = training.global_rounds
    with open_trainer(model, training, data, system.seed) as trainer:
        learner = _GlobalModel(trainer, data, training, system.seed)
        outcomes = play(system, policy, learner, rounds, training.allocation)
        test = score(trainer, learner.weights, data.test, "test") if final else {}
        weights = trainer.state_dict(learner.weights)
    curves = learner.curves | {
        "loss_before": [each.loss_before for each in outcomes],
        "loss_after": [each.loss_after for each in outcomes],
        "steps": [float(each.action.steps) for each in outcomes],
        "levels": [float(each.action.levels or 0) for each in outcomes],  # 0 for plain floats
    }
    filled = {name: padded(curve, rounds) for name, curve in curves.items()}
    return WirelessRun(filled, weights, test, outcomes=outcomes)


class _GlobalModel:
    def __init__(self, trainer: Trainer, data: FederatedData, training: WirelessTraining, seed: int) -> None:
        self._trainer, self._data, self._training, self._seed = trainer, data, training, seed
        self._stream = BatchStream(data.client_rows, training.batch_size, seed)
        self._samples = np.array([len(rows) for rows in data.client_rows])
        self._quantized = parameter_positions(trainer)
        most = max(1, training.watched_samples // len(self._samples))
        watched = [evenly_spread(rows, most) for rows in data.client_rows]
        self._watched = data.train.take(np.concatenate(watched))
        self._cuts = np.cumsum([len(rows) for rows in watched])[:-1]
        self.weights = trainer.initial
        self._client_losses = self._measure_clients()
        scores = measure(np.zeros((1, data.outputs), np.float32), data.validation.targets[:1])
        self.curves: dict[str, list[float]] = {"train_loss": []} | {
            f"validation_{name}": [] for name in scores
        }

    def loss(self, clients: NDArray[np.int64]) -> float:
        return float(self._client_losses[clients].mean())

    def advance(self, clients: NDArray[np.int64], action: Action) -> bool:
        (batches,) = self._stream.draw(clients, 1, action.steps)
        shares = self._samples[clients] / self._samples[clients].sum()
        total, done = np.zeros(len(self.weights)), len(self.curves["train_loss"])
        for client, share, trained in zip(clients.tolist(), shares, self._train_each(batches), strict=True):
            if not np.isfinite(trained).all():
                return False
            update = trained.astype(np.float64) - self.weights
            if action.levels is not None:
                random, bucket = (
                    generator(self._seed, "quantization", done, client),
                    self._training.bucket_size,
                )
                update[self._quantized] = quantize(
                    update[self._quantized], action.levels, random, bucket_size=bucket
                )
            total += share * update
        with np.errstate(over="ignore"):  # divergence is reported in the curves
            self.weights = (self.weights + total).astype(np.float32)
        return self._record_scores()

    def _train_each(self, batches: Batches) -> Iterator[Floats]:
        """Each client's trained weights, with no more of them at once than the memory limit allows."""
        together = max(1, (self._training.memory_limit_mb << 20) // (2 * self.weights.nbytes))
        for first in range(0, len(batches.clients), together):
            group = Batches._make(part[first : first + together] for part in batches)
            own = np.arange(len(group.clients))
            routes = Routes(np.zeros_like(own), own, np.ones(len(own), np.float32), len(own))
            yield from self._trainer.train(self.weights[None], routes, group)

    def _record_scores(self) -> bool:
        self._client_losses = self._measure_clients()
        scores = {"train_loss": float(np.average(self._client_losses, weights=self._samples))}
        scores |= score(self._trainer, self.weights, self._data.validation, "validation")
        if diverged(scores):
            return False
        for name, value in scores.items():
            self.curves[name].append(value)
        return True

    def _measure_clients(self) -> NDArray[np.float64]:
        outputs = self._trainer.predict(self.weights, self._watched.inputs)
        parts = zip(np.split(outputs, self._cuts), np.split(self._watched.targets, self._cuts), strict=True)
        return np.array([measure(*part)["loss"] for part in parts])
