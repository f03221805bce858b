"""Any objective as a mealpy problem."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from optikit.bridges.fairness import Scores
from optikit.bridges.lent import LentObjective
from optikit.bridges.mealpy_import import bounds_of, mealpy, mealpy_box
from optikit.objectives.base import Objective
from optikit.space import Params


class MealpyProblem(mealpy.Problem):  # type: ignore[misc]
    """Plain floats, to be minimised. What fails or breaks `limits` scores above the worst value so far."""

    def __init__(
        self, objective: Objective, *, limits: Mapping[str, Any] | None = None, log_to: str | None = None
    ) -> None:
        self._lent = LentObjective(objective, None, limits)
        self._box = mealpy_box(objective.space)
        self._scores = Scores()
        super().__init__(bounds_of(self._box), "min", log_to=log_to)

    def obj_func(self, position: ArrayLike) -> float:
        return self._scores.of([self._lent.evaluate(self.params_of(position))])[0]

    def params_of(self, position: ArrayLike) -> Params:
        """The configuration that a solution stands for, such as `best.solution`."""
        return self._box.decode_one(position)
