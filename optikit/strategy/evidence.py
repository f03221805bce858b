"""What to ask the effectiveness model about a strategy, within what the selected nodes have recorded."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.strategy.features import Feature, features_of
from optikit.strategy.network import ManagedNetwork
from optikit.strategy.records import Record
from optikit.strategy.schema import Action, Goal, Strategy, name_key, number_text

CIRCUMSTANCES = 128  # recorded conditions under which each entity is judged
_MAX_REMEDIES, _MAX_REMEDIES_TIMES_ENTITIES = 40, 400


class Evidence:
    """The training records of the `selected` nodes. The model is never asked to look beyond them."""

    def __init__(
        self, network: ManagedNetwork, selected: Sequence[int], conditions: Mapping[str, float]
    ) -> None:
        self._network, self._encoding = network, network.encoding
        self._rows = network.training_rows[np.isin(network.node_of[network.training_rows], selected)]
        self._conditions = {Feature("condition", name_key(name)): x for name, x in conditions.items()}
        self._ranges: dict[Feature, tuple[float, float]] = {}

    def nearest_goal(self, goal: Goal) -> Goal:
        """The goal, or the nearest recorded one where its threshold lies outside them all."""
        low, high = self._range(Feature("threshold", *goal.kind))
        return goal.model_copy(update={"value": min(max(goal.value, low), high)})

    def questions(self, strategy: Strategy) -> NDArray[np.float32]:
        """Inputs for each entity in turn, each under `CIRCUMSTANCES` of its conditions across the network."""
        goals = tuple(map(self.nearest_goal, strategy.goals))
        tables = [self._about(Record("", entity, goals, strategy.actions)) for entity in strategy.entities]
        return self._encoding.inputs(np.concatenate(tables))

    def remedies(self, strategy: Strategy) -> list[Action]:
        """The single actions most often recorded with goals of this kind."""
        kinds, rows = {goal.kind for goal in strategy.goals}, self._network.records.rows
        tried = [
            action
            for record in (rows[row] for row in self._rows)
            if any(goal.kind in kinds for goal in record.goals)
            for action in record.actions
        ]
        keys = [json.dumps([name_key(action.type), action.params], sort_keys=True) for action in tried]
        by_key = dict(zip(keys, tried, strict=True))
        count = min(_MAX_REMEDIES, _MAX_REMEDIES_TIMES_ENTITIES // len(strategy.entities))
        return [by_key[key] for key, _ in Counter(keys).most_common(count)]

    def _about(self, record: Record) -> NDArray[np.float64]:
        stated = dict(features_of(record)) | self._conditions
        for feature, value in stated.items():
            low, high = self._range(feature)
            if not low <= value <= high:
                raise InputError(
                    f"{_described(feature)} is {number_text(value)}, but the selected nodes' records only "
                    f"cover {number_text(low)} to {number_text(high)}"
                )
        encoding = self._encoding
        own = np.flatnonzero(
            encoding.values[:, encoding.column(Feature("entity", name_key(record.entity)))] == 1
        )
        circumstances = encoding.values[own[np.arange(CIRCUMSTANCES) * len(own) // CIRCUMSTANCES]]
        recorded = [feature.role == "condition" and feature not in stated for feature in encoding.features]
        return np.where(recorded, circumstances, encoding.table([stated]))

    def _range(self, feature: Feature) -> tuple[float, float]:
        if feature not in self._ranges:
            values = self._encoding.values[self._rows, self._encoding.column(feature)]
            if np.isnan(values).all():
                raise InputError(
                    f"no selected node has a training record with {_described(feature)}; "
                    "a lower selection_threshold lets more nodes take part",
                    remedy="selection_threshold",
                )
            self._ranges[feature] = float(np.nanmin(values)), float(np.nanmax(values))
        return self._ranges[feature]


def _described(feature: Feature) -> str:
    if feature.role == "parameter":
        return f"{feature.name}'s {feature.detail} {feature.choice}".strip()
    if feature.role in ("goal", "threshold"):
        return f'a goal like "{feature.name} {feature.detail} ..."'
    return f'the {feature.role} "{feature.name}"'
