"""One of our objectives in another library's hands, with the aims and limits that its user chose."""

from collections.abc import Mapping, Sequence
from typing import Any

from optikit.core.errors import InputError, unknown
from optikit.core.evaluation import Evaluation
from optikit.objectives.base import Objective
from optikit.objectives.limits import apply_limits, parse_limits
from optikit.space import Params


class LentObjective:
    def __init__(
        self, objective: Objective, metrics: Sequence[str] | None, limits: Mapping[str, Any] | None
    ) -> None:
        if not isinstance(objective, Objective):
            raise InputError(f"expected an objective, as load_objective gives, got {objective!r:.60}")
        if isinstance(metrics, str):
            raise InputError('metrics must be a list of names, such as ["loss", "time"]')
        self.objective, self.metrics, self.limits = objective, tuple(metrics or ()), parse_limits(limits)
        for name in (*self.metrics, *self.limits):
            if objective.metric_names is not None and name not in objective.metric_names:
                raise unknown("metric", name, objective.metric_names)

    def evaluate(self, params: Params) -> Evaluation:
        return apply_limits(self.objective.evaluate(params), self.limits)

    def __deepcopy__(self, memo: object) -> "LentObjective":
        """pymoo copies problems along with algorithms, and a copy would not share the loss table."""
        return self
