"""How well each node suits a strategy: by what it has deployed before, and by what it has to spare."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from optikit.core.errors import InputError
from optikit.strategy.nodes import Node, Scoring
from optikit.strategy.schema import Action, Goal, name_key

_SCORES_SHOWN = 12
_ROUNDING = 1e-12  # a suitability that equals the threshold on paper must reach it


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
        + ", ".join(f"{score.name} {score.suitability(similarity_weight):.3f}" for score in best)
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
