"""The hierarchical objective: real training for the loss, the simulated schedule for the time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from optikit.cache.table import Training
from optikit.config.overrides import OverridableFile
from optikit.core.errors import InputError, located
from optikit.core.values import whole_number
from optikit.data import Dataset
from optikit.data.settings import PartitionSettings
from optikit.federated.default_deployment import completed
from optikit.federated.deployments import Clock, DeploymentSettings
from optikit.federated.engine import Federation
from optikit.federated.hierarchical.charts import schedule_charts
from optikit.federated.hierarchical.clock import HierarchicalClock, priority_of
from optikit.federated.hierarchical.rounds import Hierarchical
from optikit.federated.hierarchical.settings import TrainingSettings
from optikit.federated.loss import FederatedLoss
from optikit.federated.models.description import model_cost
from optikit.federated.models.layers import ModelCost
from optikit.federated.objective import FederatedFile, FederatedObjective, LossOn
from optikit.federated.settings import ModelSettings
from optikit.objectives.charts import Description
from optikit.objectives.files import Loading
from optikit.objectives.loss_time import Weights
from optikit.schedule import Deployment
from optikit.schedule.priorities import affordable_effort, search_priority
from optikit.schedule.workload import Workload
from optikit.space import Params, Permutation, Space


class HierarchicalLoss(FederatedLoss[TrainingSettings]):
    protocol = "hierarchical"
    time_params = ("priority", "capacity")

    def __init__(self, *parts: Any, edge_of: Sequence[int]) -> None:
        super().__init__(*parts)
        self.edge_of = tuple(edge_of)

    def plug_in(
        self, federation: Federation, model: ModelSettings, training: TrainingSettings
    ) -> Hierarchical:
        return Hierarchical(federation, training, self.edge_of)

    def depends_on(self, model: ModelSettings, training: TrainingSettings, final: bool) -> Any:
        return [self.edge_of, *super().depends_on(model, training, final)]


class HierarchicalObjective(FederatedObjective):
    loss: HierarchicalLoss

    def __init__(
        self,
        space: Space,
        loss: HierarchicalLoss,
        clock: Clock,
        weights: Weights,
        *,
        loss_on: LossOn,
        name: str,
    ) -> None:
        self.clock = clock
        timer = HierarchicalClock(loss, clock)
        self.workload = timer.workload
        super().__init__(
            space, loss, timer, weights, loss_on=loss_on, name=name, time_unit=clock.reference.time_unit
        )

    def deployment(self, params: Mapping[str, Any]) -> Deployment:
        """The deployment with the timings of this configuration's model."""
        return self.workload(params).deployment

    def priority(self, params: Mapping[str, Any]) -> tuple[int, ...]:
        """Each client's rank in this configuration, also where that names a rule or no priority at all."""
        return priority_of(self.deployment(params), params)

    def cost(self, params: Mapping[str, Any]) -> float:
        model, training = self.loss.settings(params)
        dataset = self.loss.featured(params).dataset
        work = model_cost(model, dataset.input_shape, dataset.outputs).multiply_adds
        steps = training.global_rounds * training.edge_rounds * training.local_steps
        return work * steps * training.batch_size * training.participation

    def fastest(self, params: Mapping[str, Any], effort: int) -> tuple[Params, int] | None:
        searched = [name for name in self.loss.time_params if name in params and self.space[name].count > 1]
        if searched != ["priority"] or not isinstance(self.space["priority"], Permutation):
            return None
        workload = self.workload(params)
        best = search_priority(workload, affordable_effort(workload, effort))
        return {**params, "priority": best.priority}, best.simulations

    def describe(
        self, params: Params, training: Training, *, seed: int | None = None, close_up: bool = False
    ) -> Description:
        description = super().describe(params, training, seed=seed)
        if not close_up:
            return description
        participation = self.loss.settings(params)[1].participation
        charts = schedule_charts(
            self.workload(params, seed),
            self.priority(params),
            participation,
            self.loss.seed if seed is None else seed,
        )
        return replace(description, close_up=charts)

    def identity(self) -> dict[str, Any]:
        timings = (
            "edge_of",
            "step_time",
            "upload_time",
            "edge_time",
            "cloud_time",
            "capacity",
            "client_names",
        )
        deployment = {key: getattr(self.clock.reference, key) for key in timings}
        return {**super().identity(), "deployment": {**deployment, "scale_with_model": self.clock.scales}}

    def check_time_param(self, name: str, value: Any) -> None:
        if name == "capacity":
            whole_number("capacity", value, least=1)
            return
        with located("priority"):
            priority_of(self.clock.reference, {"priority": value})


class HierarchicalFile(FederatedFile):
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    deployment: DeploymentSettings = Field(default_factory=lambda: DeploymentSettings.parse({}))

    def build(self, loading: Loading) -> HierarchicalObjective:
        weights, dataset = self.weights(loading), self.dataset(loading)
        with located(loading.path):
            model = self.anchored_model(loading.path.parent)
            training = self.training.anchored(loading.path.parent)
            partitioning = self._partitioning(dataset)
            clock = self._clock(loading, dataset, partitioning)
            names, edge_of = clock.reference.client_names, clock.reference.edge_of
            parts = (dataset, partitioning, names, model, training, self.training_seed)
            loss = self.shared_loss(
                loading,
                [names, edge_of, partitioning.kind],
                lambda: HierarchicalLoss(*parts, edge_of=edge_of),
            )
        with loading.space(self.space, permutation_size=clock.reference.clients) as space:
            return HierarchicalObjective(
                space, loss, clock, weights, loss_on=self.loss_on, name=loading.path.stem
            )

    def _partitioning(self, dataset: Dataset) -> PartitionSettings:
        """With neither a partition nor timings, the clients that the data names are the clients."""
        natural = dataset.client_names and "partition" not in self.model_fields_set
        return (
            PartitionSettings(kind="column")
            if natural and not self.deployment.has_timings
            else self.partition
        )

    def _clock(self, loading: Loading, dataset: Dataset, partitioning: PartitionSettings) -> Clock:
        """Timings describe the batch that the file itself gives, whatever overrides it."""
        cost = self.timed_cost(loading, dataset)
        with located("training"):
            batch_size = TrainingSettings.parse(loading.content.get("training", {})).batch_size
        with located("deployment"):
            return Clock(
                completed(self.deployment, dataset, partitioning.kind), loading.path.parent, cost, batch_size
            )


class ScheduleFile(OverridableFile):
    """A deployment on its own, with timings that are taken as they stand."""

    deployment: DeploymentSettings
    training: TrainingSettings = Field(default_factory=TrainingSettings)

    def workload(self, folder: Path) -> Workload:
        if self.deployment.device_speed:
            raise InputError("speeds and rates give timings only for a model; name an objective instead")
        deployment = Clock(self.deployment, folder, ModelCost(1, 1), 1).reference
        training = self.training
        rounds = (training.global_rounds, training.edge_rounds, training.local_steps)
        return Workload(deployment, *rounds, training.participation)
