"""New weights and limits for trials that are already paid for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from optikit.core.errors import InputError, located, unknown
from optikit.objectives.limits import Limits
from optikit.objectives.loss_time import Weights
from optikit.study.records import Floats, RunRecord, ScenarioRecord


def rescore(scenario: ScenarioRecord, weights: Mapping[str, float], limits: Limits) -> ScenarioRecord:
    """`weights` replace the study's one by one, and `limits` metric by metric."""
    metrics = dict.fromkeys(name for run in scenario.runs for name in run.metrics)
    if all(len(run.errors) == len(run) for run in scenario.runs):
        return scenario
    for name in limits:
        if name not in metrics:
            with located("limits"):
                raise unknown("metric", name, metrics)
    if weights and scenario.weights is None:
        raise InputError(f"{next(iter(weights))}: this study's objective has no loss and time to weigh")
    new_weights = scenario.weights and replace(scenario.weights, **weights)
    new_limits = {**scenario.limits, **limits}
    runs = scenario.runs
    if new_weights and new_weights != scenario.weights:
        runs = [_reweigh(run, new_weights) for run in runs]
    if new_limits != scenario.limits:
        runs = [_limit(run, scenario.limits, new_limits) for run in runs]
    return replace(scenario, runs=runs, weights=new_weights, limits=new_limits)


def _reweigh(run: RunRecord, weights: Weights) -> RunRecord:
    values = run.values.copy()
    good = ~np.isnan(values)
    if good.any():
        pairs = zip(run.metrics["loss"][good].tolist(), run.metrics["time"][good].tolist(), strict=True)
        values[good] = [weights.score(loss, time) for loss, time in pairs]
    return replace(run, values=values)


def _limit(run: RunRecord, old: Limits, new: Limits) -> RunRecord:
    # A stored violation beyond what the old limits explain is the objective's own, and stays.
    own = np.where(run.violations > _excess(run, old), run.violations, 0)
    return replace(run, violations=np.maximum(own, _excess(run, new)))


def _excess(run: RunRecord, limits: Limits) -> Floats:
    """A trial that lacks a limited metric cannot be said to meet the limit."""
    total = np.zeros(len(run))
    for name, limit in limits.items():
        column = run.metrics.get(name, np.full(len(run), np.nan))
        total += np.where(np.isnan(column), np.inf, [limit.excess(value) for value in column.tolist()])
    return total
