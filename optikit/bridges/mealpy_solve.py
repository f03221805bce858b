"""One call of a mealpy optimizer's `solve`, seeded throughout and silent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import cauchy, qmc

from optikit.bridges.box import Box
from optikit.bridges.mealpy_import import bounds_of, mealpy
from optikit.bridges.process_wide import alone_and_silent
from optikit.space.dimensions import Units

Score = Callable[[Units], list[float]]  # a score for each row


@dataclass(frozen=True)
class Solve:
    """`model` starts from `founders`, whose scores are known, and calls `score` for all else."""

    model: Any
    box: Box
    mode: str
    seed: int
    founders: Units
    founder_scores: Sequence[float]

    def __call__(self, score: Score, termination: dict[str, int] | None = None) -> None:
        known: dict[
            bytes, list[float]
        ] = {}  # each is used once, so a loop that stalls still spends its budget
        self._note(known, self.founders, self.founder_scores)

        def objective(position: Units) -> float:
            key = np.asarray(position, dtype=float).tobytes()
            return known[key].pop() if known.get(key) else score(np.array([position], dtype=float))[0]

        if self.mode == "swarm":
            self._batch_generations(lambda positions: self._note(known, positions, score(positions)))
        if isinstance(self.model, mealpy.PSS.OriginalPSS):
            self._seed_pareto_sampling()
        problem = {"bounds": bounds_of(self.box), "obj_func": objective, "minmax": "min", "log_to": None}
        with np.errstate(all="ignore"):
            self.model.solve(
                problem, self.mode, None, termination, starting_solutions=self.founders.copy(), seed=self.seed
            )

    def _batch_generations(self, score_ahead: Callable[[Units], None]) -> None:
        one_by_one = self.model.update_target_for_population

        def together(pop: list[Any]) -> Any:
            if pop:
                score_ahead(np.array([agent.solution for agent in pop], dtype=float))
            return one_by_one(pop)

        self.model.update_target_for_population = together

    def _seed_pareto_sampling(self) -> None:
        """This one class ignores starting solutions, and draws its Latin hypercubes with no seed."""
        hypercube = qmc.LatinHypercube(self.box.width, rng=np.random.default_rng(self.seed))
        self.model.initialization = lambda: None
        self.model.create_population = hypercube.random

    @staticmethod
    def _note(known: dict[bytes, list[float]], positions: Units, scores: Sequence[float]) -> None:
        for position, score in zip(positions, scores, strict=True):
            known.setdefault(position.tobytes(), []).append(score)


@contextmanager
def contained(rng: np.random.Generator) -> Iterator[None]:
    """Wraps mealpy's turns. JADE and SHADE use SciPy's `cauchy`, which defaults to the global generator."""
    with alone_and_silent():
        usual, cauchy.random_state = cauchy.random_state, rng
        try:
            yield
        finally:
            cauchy.random_state = usual
