"""Hierarchical federated training: clients step, edges average their clients, the cloud averages edges."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.samples import FederatedData
from optikit.federated.engine import Federation, Protocol, State, TrainedModel, train
from optikit.federated.hierarchical.settings import TrainingSettings
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.schedule.workload import draw_participants


class Hierarchical(Protocol[State]):
    """Client i is under the edge `edge_of[i]`."""

    def __init__(self, federation: Federation, training: TrainingSettings, edge_of: Sequence[int]) -> None:
        super().__init__(federation)
        _check_edges(edge_of, len(federation.data.client_rows))
        self._training, self._edge_of = training, np.array(edge_of, dtype=np.int64)
        self._samples = np.array([len(rows) for rows in federation.data.client_rows])
        draw = len(edge_of), training.participation, training.global_rounds, federation.seed
        self._taking_part = draw_participants(*draw)

    def init(self) -> State:
        return State(weights=self.federation.trainer.initial)

    def advance(self, state: State) -> State:
        federation, training = self.federation, self._training
        clients = np.flatnonzero(self._taking_part[state.rounds])
        routes, edge_shares = _route_to_edges(self._edge_of[clients], self._samples[clients])
        edge_models = np.tile(state.weights, (routes.results, 1))
        for batches in federation.batches.draw(clients, training.edge_rounds, training.local_steps):
            edge_models = federation.trainer.train(edge_models, routes, batches)
        state.weights = federation.server.apply(
            state.moments, state.weights, _average(edge_models, edge_shares)
        )
        state.scores = federation.scores(state.weights)
        return state


def train_hierarchical(
    data: FederatedData,
    edge_of: Sequence[int],
    model: ModelSettings,
    training: TrainingSettings,
    **options: Any,
) -> TrainedModel[State]:
    plug_in = partial(Hierarchical, training=training, edge_of=edge_of)
    return train(plug_in, data, model, training, rounds=training.global_rounds, **options)


def _check_edges(edge_of: Sequence[int], clients: int) -> None:
    if len(edge_of) != clients or not clients:
        raise InputError(f"the edges hold {len(edge_of)} clients, but the data is dealt to {clients}")
    for expected, edge in enumerate(sorted(set(edge_of))):
        if edge < 0:
            raise InputError(f"client {list(edge_of).index(edge)} is under edge {edge}; edges count from 0")
        if edge != expected:
            raise InputError(f"edge {expected} has no clients")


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
