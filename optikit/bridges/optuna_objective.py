"""Any objective as a function for Optuna's `study.optimize`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.trial import BaseTrial

from optikit.bridges.optuna_coding import CONSTRAINT, Coding, attributes_of
from optikit.bridges.scoring import LimitedObjective, aims_of, constraint_of
from optikit.objectives.base import Objective
from optikit.objectives.loss_time import LossTimeObjective
from optikit.space import Params


class OptunaObjective:
    """An objective as a function for Optuna's `study.optimize`. Its metrics become user attributes.

    A failure is the worst possible value: a trial in the state FAIL would be ignored, and the sampler would
    keep returning there.

    Args:
        objective: The `Objective`.
        metrics: The metrics to return to a study with several aims; by default it returns the score.
        limits: As for `minimize`. They become the constraint "limits".

    Methods:
        params_of
    """

    def __init__(
        self,
        objective: Objective,
        *,
        metrics: Sequence[str] | None = None,
        limits: Mapping[str, Any] | None = None,
    ) -> None:
        self._limited = LimitedObjective(objective, metrics, limits)
        self._coding = Coding.of_space(objective.space).for_sampling()

    def __call__(self, trial: optuna.Trial) -> float | list[float]:
        params = self._coding.suggest(trial)
        evaluation = self._limited.evaluate(params)
        for key, value in attributes_of(
            self._coding.space, params, evaluation.metrics, evaluation.error
        ).items():
            trial.set_user_attr(key, value)
        if self._limited.limits or evaluation.violation or self._must_foresee_violations(trial):
            trial.set_constraint(CONSTRAINT, constraint_of(evaluation, self._limited.limits))
        aims = aims_of(evaluation, self._limited.metrics)
        if evaluation.value is None and isinstance(trial, optuna.Trial):
            aims = [-math.inf if way.name == "MAXIMIZE" else math.inf for way in trial.study.directions]
        return aims if len(aims) > 1 else aims[0]

    def params_of(self, trial: BaseTrial) -> Params:
        """The configuration that a trial stands for.

        Args:
            trial: The trial, such as `study.best_trial`.
        """
        return self._coding.from_optuna(trial.params)

    def _must_foresee_violations(self, trial: BaseTrial) -> bool:
        """The GP refuses a constraint that some trials lack, and a function may report one at any time."""
        return (
            not isinstance(self._limited.objective, LossTimeObjective)
            and isinstance(trial, optuna.Trial)
            and isinstance(trial.study.sampler, optuna.samplers.GPSampler)
        )
