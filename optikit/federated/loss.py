"""Federated training as a `Loss`: a configuration's settings, its key and its outcome, for any protocol."""

import io
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from optikit.cache.table import LossKey, Training
from optikit.core.errors import unknown
from optikit.core.values import digest_of
from optikit.data import Dataset
from optikit.data.partitions import partition
from optikit.data.samples import FederatedData
from optikit.data.settings import PartitionSettings
from optikit.federated.models.description import model_identity
from optikit.federated.models.references import SourceSnapshot
from optikit.federated.scoring import TrainedModel
from optikit.federated.settings import LocalTraining, ModelSettings
from optikit.federated.trainers.base import NUMERICS_VERSION
from optikit.objectives.loss import Loss, Request

ProtocolSettings = TypeVar("ProtocolSettings", bound=LocalTraining)

# A search-space name and the [model] key that it sets.
MODEL_PARAMS = {"model": "kind", **{key: key for key in ("hidden_size", "depth", "dropout", "batch_norm")}}
WHERE_IT_RUNS = ("trainer", "device", "memory_limit_mb")  # keys of [training] that no space may set
_KEYS_IN_MEMORY = 10_000


class FederatedLoss(Loss, Generic[ProtocolSettings]):
    """A protocol adds how it trains and what its outcome depends on. `training` is its [training] table."""

    protocol: ClassVar[str]
    time_params: ClassVar[tuple[str, ...]] = ()  # parameters that change the time alone

    def __init__(
        self,
        dataset: Dataset,
        partitioning: PartitionSettings,
        client_names: Sequence[str],
        model: ModelSettings,
        training: ProtocolSettings,
        seed: int,
    ) -> None:
        self.dataset, self.partitioning, self.client_names = dataset, partitioning, tuple(client_names)
        self.model, self.training, self.seed = model, training, seed
        self._factory, self._loss_function = SourceSnapshot(model.factory), SourceSnapshot(training.loss)
        self._partitions: dict[int, FederatedData] = {}
        self._keys: dict[tuple[Any, ...], LossKey] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_partitions": {}, "_keys": {}}

    @abstractmethod
    def run(
        self, model: ModelSettings, training: ProtocolSettings, seed: int, final: bool
    ) -> TrainedModel: ...

    @abstractmethod
    def depends_on(self, model: ModelSettings, training: ProtocolSettings, final: bool) -> Any:
        """As JSON, all that the outcome depends on besides data, partition, model and seed."""

    def rounds(self, training: ProtocolSettings) -> int:
        """How long an entry's curves must be to answer; 0 where any entry under the key does."""
        return 0

    def data(self, seed: int | None = None) -> FederatedData:
        """The training samples as dealt out under a training seed."""
        seed = self.seed if seed is None else seed
        if seed not in self._partitions:
            self._partitions[seed] = partition(self.dataset, self.partitioning, self.client_names, seed=seed)
        return self._partitions[seed]

    def settings(self, params: Mapping[str, Any]) -> tuple[ModelSettings, ProtocolSettings]:
        """The objective file's settings with the loss parameters put in. A factory takes any others."""
        model, training = self.model.model_dump(), self.training.model_dump()
        searchable = [name for name in training if name not in (*WHERE_IT_RUNS, "loss")]
        for name, value in params.items():
            if name in MODEL_PARAMS:
                model[MODEL_PARAMS[name]] = value
            elif name in searchable:
                training[name] = value
            elif name in self.time_params:
                continue
            elif self.model.factory:
                model["options"][name] = value
            else:
                raise unknown("parameter", name, [*MODEL_PARAMS, *searchable, *self.time_params])
        model["factory"], training["loss"] = self._factory.reference(), self._loss_function.reference()
        return ModelSettings.parse(model), self.training.parse(training)

    def key(self, request: Request) -> LossKey:
        wanted = (repr(request.params), request.seed, request.final)
        if wanted not in self._keys:
            if len(self._keys) >= _KEYS_IN_MEMORY:
                self._keys.clear()
            self._keys[wanted] = self._work_out_key(request)
        return self._keys[wanted]

    def train(self, request: Request) -> Training:
        model, training = self.settings(request.params)
        started = time.perf_counter()
        trained = self.run(model, training, self._seed_of(request), request.final)
        seconds = time.perf_counter() - started
        weights = _archive(trained.weights) if request.final else None
        return Training(trained.test, trained.curves, seconds, weights)

    def _seed_of(self, request: Request) -> int:
        return self.seed if request.seed is None else request.seed

    def _work_out_key(self, request: Request) -> LossKey:
        model, training = self.settings(request.params)
        family = {
            "protocol": self.protocol,
            "numerics": NUMERICS_VERSION,
            "data": self.dataset.fingerprint,
            "partition": self.partitioning.loss_key(),
            "clients": self.client_names if self.partitioning.kind == "column" else len(self.client_names),
            "seed": self._seed_of(request),
        }
        own = self.depends_on(model, training, request.final)
        digest = digest_of([family, model_identity(model), own, request.final])
        params = {name: getattr(model, key) for name, key in MODEL_PARAMS.items()} | model.options
        return LossKey(
            digest_of(family), params | training.model_dump(mode="json"), digest, self.rounds(training)
        )


def _archive(weights: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **weights)
    return buffer.getvalue()
