"""Hierarchical federated training: clients step, edges average their clients, the cloud averages edges."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from optikit.data.samples import FederatedData
from optikit.federated.checks import check_data, check_edges
from optikit.federated.hierarchical.settings import TrainingSettings
from optikit.federated.scoring import Scorer, TrainedModel, diverged, padded, score
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import BatchStream
from optikit.federated.trainers.choice import open_trainer
from optikit.schedule.participation import draw_participants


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
    curves: dict[str, list[float]] = {}

    with open_trainer(model, training, data, seed) as trainer:
        weights, scores_of = trainer.initial, Scorer(trainer, data)
        for taking_part in draw_participants(
            len(edges), training.participation, training.global_rounds, seed
        ):
            clients = np.flatnonzero(taking_part)
            routes, edge_shares = _route_to_edges(edges[clients], samples[clients])
            edge_models = np.tile(weights, (routes.results, 1))
            for batches in stream.draw(clients, training.edge_rounds, training.local_steps):
                edge_models = trainer.train(edge_models, routes, batches)
            weights = _average(edge_models, edge_shares)

            scores = scores_of(weights)
            if diverged(scores):
                curves = {name: padded(curves.get(name, []), training.global_rounds) for name in scores}
                break
            for name, value in scores.items():
                curves.setdefault(name, []).append(value)

        test = score(trainer, weights, data.test, "test") if final else {}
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
