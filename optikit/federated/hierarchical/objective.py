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
from optikit.federated.deployments import Clock, DeploymentSettings
from optikit.federated.hierarchical.charts import schedule_charts
from optikit.federated.hierarchical.rounds import train_hierarchical
from optikit.federated.hierarchical.settings import TrainingSettings
from optikit.federated.loss import FederatedLoss
from optikit.federated.models.description import model_cost
from optikit.federated.models.layers import ModelCost
from optikit.federated.objective import FederatedFile, FederatedObjective, LossOn, anchored
from optikit.federated.scoring import TrainedModel
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.choice import choose_trainer
from optikit.objectives.charts import Description
from optikit.objectives.files import Loading
from optikit.objectives.loss_time import Weights
from optikit.schedule import Deployment, rule_priority
from optikit.schedule.priorities import affordable_effort, search_priority
from optikit.schedule.simulator import Workload
from optikit.space import Params, Permutation, Space
from optikit.space.priority import check_permutation

_WORKLOADS_IN_MEMORY = 10_000


class HierarchicalLoss(FederatedLoss[TrainingSettings]):
    protocol = "hierarchical"
    time_params = ("priority", "capacity")

    def __init__(self, *parts: Any, edge_of: Sequence[int]) -> None:
        super().__init__(*parts)
        self.edge_of = tuple(edge_of)

    def run(self, model: ModelSettings, training: TrainingSettings, seed: int, final: bool) -> TrainedModel:
        return train_hierarchical(self.data(seed), self.edge_of, model, training, seed=seed, final=final)

    def depends_on(self, model: ModelSettings, training: TrainingSettings, final: bool) -> Any:
        own = training.loss_key()
        if final:  # curves answer any shorter training, but weights belong to one length
            own["global_rounds"] = training.global_rounds
        if model.factory:  # a user's random operations depend on how clients are chunked
            own["memory_limit_mb"] = training.memory_limit_mb
        return [self.edge_of, own, choose_trainer(model, training, self.data())]

    def rounds(self, training: TrainingSettings) -> int:
        return training.global_rounds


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
        timer = Timer(loss, clock)
        self.workload = timer.workload
        super().__init__(
            space, loss, timer, weights, loss_on=loss_on, name=name, time_unit=clock.reference.time_unit
        )

    def deployment(self, params: Mapping[str, Any]) -> Deployment:
        """The deployment with the timings of this configuration's model."""
        return self.workload(params).deployment

    def priority(self, params: Mapping[str, Any]) -> tuple[int, ...]:
        """Each client's rank in this configuration, also where that names a rule or no priority at all."""
        return _priority(self.deployment(params), params)

    def cost(self, params: Mapping[str, Any]) -> float:
        model, training = self.loss.settings(params)
        work = model_cost(model, self.loss.dataset.input_shape, self.loss.dataset.outputs).multiply_adds
        steps = training.global_rounds * training.edge_rounds * training.local_steps
        return work * steps * training.batch_size * training.participation

    def fastest(self, params: Mapping[str, Any], effort: int) -> tuple[Params, int] | None:
        searched = [
            name for name in self.loss.time_params if name in self.space and self.space[name].count > 1
        ]
        if searched != ["priority"] or not isinstance(self.space["priority"], Permutation):
            return None
        workload = self.workload(params)
        best = search_priority(workload, affordable_effort(workload, effort))
        return {**params, "priority": best.priority}, best.simulations

    def describe(self, params: Params, training: Training, *, close_up: bool = False) -> Description:
        description = super().describe(params, training)
        if not close_up:
            return description
        participation = self.loss.settings(params)[1].participation
        charts = schedule_charts(self.workload(params), self.priority(params), participation, self.loss.seed)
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
            _priority(self.clock.reference, {"priority": value})


class Timer:
    """The objective's `time`. It keeps each workload, since a search changes little but the priority."""

    def __init__(self, loss: HierarchicalLoss, clock: Clock) -> None:
        self._loss, self._clock = loss, clock
        self._workloads: dict[str, Workload] = {}
        self._deployments: dict[tuple[Any, ...], Deployment] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_workloads": {}, "_deployments": {}}

    def __call__(self, params: Mapping[str, Any]) -> float:
        workload = self.workload(params)
        priority = params.get("priority")
        if isinstance(priority, str):
            priority = rule_priority(workload.deployment, priority)
        return workload.time_of(workload.ticks(priority))

    def workload(self, params: Mapping[str, Any]) -> Workload:
        key = repr([item for item in params.items() if item[0] != "priority"])
        if key not in self._workloads:
            if len(self._workloads) >= _WORKLOADS_IN_MEMORY:
                self._workloads, self._deployments = {}, {}
            self._workloads[key] = self._lay_out(params)
        return self._workloads[key]

    def _lay_out(self, params: Mapping[str, Any]) -> Workload:
        loss = self._loss
        model, training = loss.settings(params)
        cost = model_cost(model, loss.dataset.input_shape, loss.dataset.outputs)
        key = (cost.multiply_adds, cost.parameters, training.batch_size, params.get("capacity"))
        if key not in self._deployments:
            deployment = self._clock.deployment(cost, training.batch_size)
            if "capacity" in params:
                deployment = replace(deployment, capacity=params["capacity"])
            self._deployments[key] = deployment
        rounds = (training.global_rounds, training.edge_rounds, training.local_steps)
        return Workload(self._deployments[key], *rounds, training.participation, loss.seed)


def _priority(deployment: Deployment, params: Mapping[str, Any]) -> tuple[int, ...]:
    priority = params.get("priority", "given")
    if isinstance(priority, str):
        return rule_priority(deployment, priority)
    return check_permutation(priority, deployment.clients)


class HierarchicalFile(FederatedFile):
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    deployment: DeploymentSettings

    def build(self, loading: Loading) -> HierarchicalObjective:
        weights, dataset = self.weights(loading), self.dataset(loading)
        with located(loading.path):
            model = self.anchored_model(loading.path.parent)
            training = self.training.anchored(loading.path.parent)
            clock = self._clock(loading, dataset)
            names, edge_of = clock.reference.client_names, clock.reference.edge_of
            parts = (dataset, self.partition, names, model, training, self.training_seed)
            loss = self.shared_loss(
                loading, [names, edge_of], lambda: HierarchicalLoss(*parts, edge_of=edge_of)
            )
        with loading.space(self.space, permutation_size=clock.reference.clients) as space:
            return HierarchicalObjective(
                space, loss, clock, weights, loss_on=self.loss_on, name=loading.path.stem
            )

    def _clock(self, loading: Loading, dataset: Dataset) -> Clock:
        """Timings describe the model and batch that the file itself gives, whatever overrides them."""
        folder = loading.path.parent
        with located("model"):
            timed = anchored(ModelSettings.parse(loading.content.get("model", {})), folder)
            cost = model_cost(timed, dataset.input_shape, dataset.outputs)
        with located("training"):
            batch_size = TrainingSettings.parse(loading.content.get("training", {})).batch_size
        with located("deployment"):
            return Clock(self.deployment, folder, cost, batch_size)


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
