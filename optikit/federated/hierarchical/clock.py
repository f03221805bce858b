"""The simulated time of a configuration: its model's timings, laid out on the shared uplink."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from optikit.federated.deployments import Clock, step_cost
from optikit.federated.hierarchical.settings import TrainingSettings
from optikit.federated.loss import FederatedLoss
from optikit.schedule import Deployment, rule_priority
from optikit.schedule.workload import Workload
from optikit.space.priority import check_permutation

_WORKLOADS_IN_MEMORY = 10_000


class HierarchicalClock:
    """The objective's `time`. It keeps each workload, since a search changes little but the priority."""

    def __init__(self, loss: FederatedLoss[TrainingSettings], clock: Clock) -> None:
        self._loss, self._clock = loss, clock
        self._workloads: dict[str, Workload] = {}
        self._deployments: dict[tuple[Any, ...], Deployment] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_workloads": {}, "_deployments": {}}

    def __call__(self, params: Mapping[str, Any], seed: int | None = None) -> float:
        workload = self.workload(params, seed)
        priority = params.get("priority")
        if isinstance(priority, str):
            priority = rule_priority(workload.deployment, priority)
        return workload.time(priority)

    def workload(self, params: Mapping[str, Any], seed: int | None = None) -> Workload:
        key = repr([seed, *(item for item in params.items() if item[0] != "priority")])
        if key not in self._workloads:
            if len(self._workloads) >= _WORKLOADS_IN_MEMORY:
                self._workloads, self._deployments = {}, {}
            self._workloads[key] = self._lay_out(params, self._loss.seed if seed is None else seed)
        return self._workloads[key]

    def _lay_out(self, params: Mapping[str, Any], seed: int) -> Workload:
        loss = self._loss
        model, training = loss.settings(params)
        cost = step_cost(model, loss.featured(params).dataset)
        key = (cost.multiply_adds, cost.parameters, training.batch_size, params.get("capacity"))
        if key not in self._deployments:
            deployment = self._clock.deployment(cost, training.batch_size)
            if "capacity" in params:
                deployment = replace(deployment, capacity=params["capacity"])
            self._deployments[key] = deployment
        rounds = (training.global_rounds, training.edge_rounds, training.local_steps)
        return Workload(self._deployments[key], *rounds, training.participation, seed)


def priority_of(deployment: Deployment, params: Mapping[str, Any]) -> tuple[int, ...]:
    priority = params.get("priority", "given")
    if isinstance(priority, str):
        return rule_priority(deployment, priority)
    return check_permutation(priority, deployment.clients)
