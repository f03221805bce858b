"""Objective files of the kind "asynchronous"."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from optikit.data import Dataset
from optikit.data.settings import PartitionSettings
from optikit.errors import InputError, located
from optikit.federated.asynchronous.settings import AsynchronousSettings
from optikit.federated.models.description import model_cost
from optikit.federated.models.layers import ModelCost
from optikit.objectives.asynchronous import AsynchronousLoss, AsynchronousObjective, Cost
from optikit.objectives.deployments import Clock, DeploymentSettings
from optikit.objectives.federated_files import FederatedFile
from optikit.objectives.files import Loading
from optikit.strategy import Strategy, load_strategy
from optikit.strategy.network import Network, load_network
from optikit.strategy.similarity import NodeScore


class _Setting(NamedTuple):
    network: Network
    scores: list[NodeScore]
    records: Dataset | None


class AsynchronousFile(FederatedFile):
    """The clients train on `[data]` or, with no such table, on the network's records."""

    cost: Cost = "time"
    network: Any = None  # a file's path or a table; by default the built-in simulated network
    strategy: Any = None  # a file's path, a built-in name or a table
    scale_with_model: bool = True
    training: AsynchronousSettings = Field(default_factory=AsynchronousSettings)

    paths = ("network", "strategy")

    @field_validator("network", "strategy")
    @classmethod
    def _path_or_table(cls, given: Any) -> Any:
        if not isinstance(given, str | PathLike | Mapping | Strategy | None):
            raise InputError(f"should be a path or a table, not {given!r:.60}")
        return given

    def build(self, loading: Loading) -> AsynchronousObjective:
        weights = self.weights(loading)
        on_records = "data" not in self.model_fields_set and not isinstance(loading.data, Dataset)
        key = repr(["asynchronous", self.network, self.strategy, on_records])
        if key not in loading.shared:
            loading.shared[key] = self._setting(loading, on_records)
        network, scores, records = loading.shared[key]
        dataset = records or self.dataset(loading)
        by_node = "partition" not in self.model_fields_set and dataset.client_names is not None
        partitioning = PartitionSettings(kind="column") if by_node else self.partition
        with located(loading.path):
            model = self.anchored_model(loading.path.parent)
            with located("model"):
                cost = model_cost(model, dataset.input_shape, dataset.outputs)
            clock = self._clock(network, cost, loading)
            parts = (dataset, partitioning, network.names, model, self.training, self.training_seed)
            distinct_by = [key, by_node, self.scale_with_model]
            loss = self.shared_loss(
                loading, distinct_by, lambda: AsynchronousLoss(*parts, scores=scores, clock=clock)
            )
        with loading.space(self.space) as space:
            return AsynchronousObjective(
                space, loss, weights, cost=self.cost, loss_on=self.loss_on, name=loading.path.stem
            )

    def _setting(self, loading: Loading, on_records: bool) -> _Setting:
        folder, strategy = loading.path.parent, None
        with located(f"{loading.path}: strategy"):
            if isinstance(self.strategy, str | PathLike):
                strategy = load_strategy(fspath(self.strategy), folder=folder)
            elif self.strategy is not None:
                strategy = Strategy.parse(self.strategy)
        with located(loading.path):
            source = fspath(self.network) if isinstance(self.network, PathLike) else self.network
            network = load_network(source, records=loading.data if on_records else None, folder=folder)
            return _Setting(
                network, network.scores(strategy), network.dataset(strategy) if on_records else None
            )

    def _clock(self, network: Network, cost: ModelCost, loading: Loading) -> Clock:
        """Every client has a link of its own."""
        deployment = DeploymentSettings(
            client_names=network.names,
            step_time=tuple(node.step_time for node in network.nodes),
            upload_time=tuple(node.upload_time for node in network.nodes),
            capacity=len(network.nodes),
            time_unit=network.file.time_unit,
            scale_with_model=self.scale_with_model,
        )
        return Clock(deployment, loading.path.parent, cost, self.training.batch_size)
