"""One call of a mealpy optimizer's `solve`: seeded throughout, silent, and turned into ask and tell.

`solve` owns its loop, so it runs in a thread, and takes turns with the caller.
"""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.stats import cauchy, qmc

from optikit.bridges.box import Box
from optikit.bridges.mealpy_problem import bounds_of, mealpy
from optikit.bridges.process_wide import alone_and_silent
from optikit.space.dimensions import Units

Score = Callable[[Units], list[float]]  # a score for each row
Question = TypeVar("Question")
Answer = TypeVar("Answer")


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
        # Each known score is used once, so a loop that stalls still spends its budget.
        known: dict[bytes, list[float]] = {}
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


class _LoopClosed(BaseException):
    """Unwinds the loop. It is no Exception, which the library might catch."""


class ThreadedLoop(Generic[Question, Answer]):
    """Runs `loop(ask)`. Only one side is ever awake, so the outcome is that of a plain call."""

    def __init__(self, loop: Callable[[Callable[[Question], Answer]], object]) -> None:
        self._questions: SimpleQueue[Question | BaseException | None] = SimpleQueue()
        self._answers: SimpleQueue[Answer | _LoopClosed] = SimpleQueue()
        self._thread = threading.Thread(
            target=_serve, args=(loop, self._questions, self._answers), daemon=True
        )
        self._stop = weakref.finalize(self, self._answers.put, _LoopClosed())  # also if it is merely dropped

    def start(self) -> Question | None:
        """The loop's first question, or None if it has ended. What the loop raises is raised here."""
        self._thread.start()
        return self._next_question()

    def answer(self, answer: Answer) -> Question | None:
        """Answer the last question, and wait for the next."""
        self._answers.put(answer)
        return self._next_question()

    def close(self) -> None:
        self._stop()
        if self._thread.is_alive():
            self._thread.join(timeout=1)  # after Ctrl-C the loop may be busy, and stops at its next question

    def _next_question(self) -> Question | None:
        question = self._questions.get()
        if isinstance(question, BaseException):
            raise question
        return question


def _serve(loop: Callable[..., object], questions: SimpleQueue[Any], answers: SimpleQueue[Any]) -> None:
    def ask(question: object) -> object:
        questions.put(question)
        if isinstance(answer := answers.get(), _LoopClosed):
            raise answer
        return answer

    try:
        loop(ask)
        questions.put(None)
    except BaseException as error:
        questions.put(error)
