"""A network's nodes as its file describes them, and how well each suits a strategy.

A node suits by what it has deployed before, and by what it has to spare.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

from pydantic import Field, field_validator

from optikit.config.settings import Settings
from optikit.core.errors import InputError
from optikit.data.settings import Names, TextSettings
from optikit.schedule.deployment import MAX_CLIENTS
from optikit.strategy.schema import Action, Goal, Name, Strategy, check_distinct, name_key

_SCORES_SHOWN = 12
_ROUNDING = 1e-12  # a suitability that equals the threshold on paper must reach it

Share = Annotated[float, Field(ge=0, le=1)]


class Node(Settings):
    name: Name
    cpu: float = Field(default=0.5, ge=0, le=1)  # the share in use
    bandwidth: float = Field(default=0.5, ge=0, le=1)  # the share that is free
    step_time: float = Field(default=0.01, ge=1e-9, le=1e12)
    upload_time: float = Field(default=0.1, ge=0, le=1e12)
    history: tuple[Strategy, ...] = ()  # past strategies, besides those in the node's records
    similarity: Share | None = None  # stated, in place of the one worked out from the history


class Scoring(Settings):
    """The weights in a node's scores. In each pair, the other term gets the rest."""

    action_weight: Share = 0.5  # gamma 1: actions against goals
    threshold_decay: float = Field(default=1.0, gt=0, le=1e6)  # alpha
    cpu_weight: Share = 0.5  # delta 1: idle processor against free bandwidth


class NetworkFile(TextSettings):
    """With no `nodes`, each one that the records name gets the default resources and timings."""

    records: str | None = None
    conditions: Names = ()  # columns of the records that describe the circumstances, such as the load
    simulated: bool = False
    time_unit: Name = "s"
    nodes: tuple[Node, ...] = Field(default=(), max_length=MAX_CLIENTS)
    scoring: Scoring = Field(default_factory=Scoring)

    @field_validator("nodes")
    @classmethod
    def _distinct_nodes(cls, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        check_distinct(node.name for node in nodes)
        return nodes


class Deployed(Protocol):
    """A strategy, or the record of one."""

    @property
    def goals(self) -> Sequence[Goal]: ...

    @property
    def actions(self) -> Sequence[Action]: ...


@dataclass(frozen=True)
class NodeScore:
    name: str
    similarity: float
    resources: float

    def suitability(self, similarity_weight: float) -> float:
        return _blend(similarity_weight, self.similarity, self.resources)

    def reaches(self, threshold: float, similarity_weight: float) -> bool:
        return self.suitability(similarity_weight) >= threshold - _ROUNDING


def goal_closeness(goal: Goal, past: Goal, decay: float) -> float:
    """1 for equal goals, falling with the relative gap; 0 for another metric or direction."""
    if goal.kind != past.kind:
        return 0.0
    if goal.value == 0:
        return float(past.value == 0)
    return math.exp(-decay * abs(goal.value - past.value) / abs(goal.value))


def similarity(strategy: Deployed, history: Iterable[Deployed], scoring: Scoring) -> float:
    """The likeness of the most alike past strategy, or 0 where there is none."""
    return max((_likeness(strategy, past, scoring) for past in history), default=0.0)


def resources(node: Node, scoring: Scoring) -> float:
    return _blend(scoring.cpu_weight, 1 - node.cpu, node.bandwidth)


def select_nodes(scores: Sequence[NodeScore], threshold: float, similarity_weight: float) -> list[int]:
    """The positions of the nodes that take part."""
    if selected := [at for at, score in enumerate(scores) if score.reaches(threshold, similarity_weight)]:
        return selected
    best = sorted(scores, key=lambda score: -score.suitability(similarity_weight))[:_SCORES_SHOWN]
    raise InputError(
        f"no node reaches selection_threshold = {threshold:g}; the highest suitabilities are "
        + ", ".join(f"{score.name} {score.suitability(similarity_weight):.3f}" for score in best),
        name="selection_threshold",
    )


def _likeness(strategy: Deployed, past: Deployed, scoring: Scoring) -> float:
    ours, theirs = ({name_key(action.type) for action in each.actions} for each in (strategy, past))
    overlap = len(ours & theirs) / len(ours | theirs) if ours or theirs else 1.0
    nearest = [
        max(goal_closeness(goal, other, scoring.threshold_decay) for other in past.goals)
        for goal in strategy.goals
    ]
    return _blend(scoring.action_weight, overlap, sum(nearest) / len(nearest))


def _blend(weight: float, first: float, second: float) -> float:
    return weight * first + (1 - weight) * second
