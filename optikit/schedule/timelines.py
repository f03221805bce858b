"""Who computes, waits and uploads, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from optikit.schedule.deployment import Deployment
from optikit.schedule.simulator import Workload, kernels

Activity = Literal["compute", "wait", "upload", "edge", "cloud"]


@dataclass(frozen=True)
class Span:
    """One stretch of work. `index` is the client's, or the edge's where the activity is "edge"."""

    activity: Activity
    index: int
    name: str
    edge_round: int
    start: float
    end: float


def timeline(
    deployment: Deployment,
    priority: Sequence[int] | None = None,
    *,
    edge_rounds: int,
    local_steps: int,
    participation: float = 1.0,
    seed: int = 0,
) -> list[Span]:
    """The first global round's spans in order of their start, without those of no length."""
    workload = Workload(deployment, 1, edge_rounds, local_steps, participation, seed)
    ticks, members = deployment.ticks, workload.rounds[0]
    edge_of, step_time, upload_time = ticks.clients.tolist()
    starts = np.zeros((workload.edge_rounds, deployment.clients), np.int64)
    finish = kernels().round_ticks(
        ticks.clients,
        ticks.edges,
        workload.channels,
        members,
        workload.edge_rounds,
        workload.local_steps,
        workload.ranks(priority),
        starts,
    )
    spans = []

    def add(activity: Activity, index: int, name: str, edge_round: int, start: int, end: int) -> None:
        if end > start:
            spans.append(
                Span(activity, index, name, edge_round, float(start * ticks.unit), float(end * ticks.unit))
            )

    restarts = [0] * len(deployment.edge_names)
    for edge_round, upload_starts in enumerate(starts.tolist()):
        last_arrivals: dict[int, int] = {}
        for client in members.tolist():
            edge, name, start = edge_of[client], deployment.client_names[client], upload_starts[client]
            ready, arrival = (
                restarts[edge] + workload.local_steps * step_time[client],
                start + upload_time[client],
            )
            add("compute", client, name, edge_round, restarts[edge], ready)
            add("wait", client, name, edge_round, ready, start)
            add("upload", client, name, edge_round, start, arrival)
            last_arrivals[edge] = max(last_arrivals.get(edge, 0), arrival)
        for edge, arrival in last_arrivals.items():
            restarts[edge] = arrival + int(ticks.edges[edge])
            add("edge", edge, deployment.edge_names[edge], edge_round, arrival, restarts[edge])
    add("cloud", 0, "cloud", workload.edge_rounds - 1, finish, finish + ticks.cloud)
    return sorted(spans, key=lambda span: span.start)
