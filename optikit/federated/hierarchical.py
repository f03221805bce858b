"""Hierarchical federated training: clients step, edges average their clients, the cloud averages edges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.data.samples import FederatedData, Samples
from optikit.federated.checks import check_data, check_edges
from optikit.federated.metrics import measure
from optikit.federated.models.description import model_cost, model_identity
from optikit.federated.models.layers import ModelCost
from optikit.federated.settings import ModelSettings, TrainingSettings
from optikit.federated.trainers.base import Floats, Routes, Trainer
from optikit.federated.trainers.batches import BatchStream
from optikit.federated.trainers.choice import choose_trainer, open_trainer
from optikit.schedule.participation import draw_participants

__all__ = [
    "NUMERICS_VERSION",
    "ModelCost",
    "TrainedModel",
    "choose_trainer",
    "model_cost",
    "model_identity",
    "train_hierarchical",
]

NUMERICS_VERSION = 1  # part of every loss key: raise it with any change that alters a trained weight
TRAIN_LOSS_SAMPLES = 2048


@dataclass(frozen=True, eq=False)
class TrainedModel:
    curves: dict[str, list[float]]  # the global model after each global round; NaN from a divergence on
    weights: dict[str, NDArray[Any]]  # keyed as the plain torch module's state_dict
    test: dict[str, float] = field(default_factory=dict)


def train_hierarchical(
    data: FederatedData,
    edge_of: Sequence[int],
    model: ModelSettings,
    training: TrainingSettings,
    *,
    seed: int,
    final: bool = False,
) -> TrainedModel:
    """Train `model` with client i under edge `edge_of[i]`. Only a `final` training sees the test samples."""
    check_data(data)
    check_edges(edge_of, len(data.client_rows))
    samples = np.array([len(rows) for rows in data.client_rows])
    edges = np.array(edge_of, dtype=np.int64)
    stream = BatchStream(data.client_rows, training.batch_size, seed)
    watched = _evenly_spread(data.train, TRAIN_LOSS_SAMPLES)
    curves: dict[str, list[float]] = {}

    with open_trainer(model, training, data, seed) as trainer:
        weights = trainer.initial
        for taking_part in draw_participants(
            len(edges), training.participation, training.global_rounds, seed
        ):
            clients = np.flatnonzero(taking_part)
            routes, edge_shares = _route_to_edges(edges[clients], samples[clients])
            edge_models = np.tile(weights, (routes.results, 1))
            for batches in stream.draw(clients, training.edge_rounds, training.local_steps):
                edge_models = trainer.train(edge_models, routes, batches)
            weights = _average(edge_models, edge_shares)

            scores = {"train_loss": _score(trainer, weights, watched, "train")["train_loss"]}
            scores |= _score(trainer, weights, data.validation, "validation")
            if not all(map(math.isfinite, scores.values())):
                curves = {name: _fill(curves.get(name, []), training.global_rounds) for name in scores}
                break
            for name, value in scores.items():
                curves.setdefault(name, []).append(value)

        test = _score(trainer, weights, data.test, "test") if final else {}
        return TrainedModel(curves, trainer.state_dict(weights), test)


def _route_to_edges(edge_of: NDArray[np.int64], samples: NDArray[np.int64]) -> tuple[Routes, Floats]:
    """Each client's share of its edge and each edge's share of the cloud, among those taking part."""
    edge = np.unique(edge_of, return_inverse=True)[1].astype(np.int64)
    edge_samples = np.bincount(edge, weights=samples)
    routes = Routes(edge, edge, (samples / edge_samples[edge]).astype(np.float32), len(edge_samples))
    return routes, (edge_samples / edge_samples.sum()).astype(np.float32)


def _average(models: Floats, shares: Floats) -> Floats:
    with np.errstate(all="ignore"):  # divergence is reported in the curves
        average: Floats = (shares[:, None] * models).sum(axis=0)  # not `@`, whose rounding is up to BLAS
    return average


def _score(trainer: Trainer, weights: Floats, samples: Samples, split: str) -> dict[str, float]:
    scores = measure(trainer.predict(weights, samples.inputs), samples.targets)
    diverged = not math.isfinite(scores["loss"])
    return {f"{split}_{name}": math.nan if diverged else value for name, value in scores.items()}


def _fill(curve: list[float], rounds: int) -> list[float]:
    return curve + [math.nan] * (rounds - len(curve))


def _evenly_spread(samples: Samples, limit: int) -> Samples:
    if len(samples) <= limit:
        return samples
    return samples.take(np.arange(limit, dtype=np.int64) * len(samples) // limit)
