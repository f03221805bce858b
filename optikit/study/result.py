"""A run's trials, and what can be read from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from optikit.core.errors import InputError, NoResultError, unknown
from optikit.core.evaluation import Evaluation
from optikit.core.ranking import Rank, pareto_front, rank_of
from optikit.objectives.base import Request
from optikit.optimizers.base import StopReason
from optikit.space import Params, Space

if TYPE_CHECKING:
    import pandas as pd

    from optikit.study.recommended import Recommended

Direction = Literal["minimize", "maximize"]

_STOPPED_EARLY = (
    ". The run stopped there; if most configurations are meant to fail, return NaN for them, "
    "or put one that works in `initial`"
)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Trial:
    """One finished evaluation.

    Attributes:
        number: Its place in the run, from 0.
        params: The configuration.
        rounds, seed: The training that the optimizer asked for, or None for the objective's own.
        request: What was proposed, as a `Request`. Evaluating it gives this trial again.
        value: The score, or None for a failure.
        metrics: Further numbers by name, such as "loss" and "time".
        error: Why it failed, or None.
        feasible: Whether it succeeded and meets the limits.
        violation: The sum of each excess over a limit, as a share of that limit.
        trainings: The run's distinct trainings so far.
        trained: Whether it paid for a training; False where the loss table answered.
        seconds: What its training took whenever it ran, or what a plain evaluation took.
    """

    number: int
    space: Space
    packed: bytes  # the parameters; a million dicts would not fit in memory
    value: float | None
    metrics: Mapping[str, float]
    violation: float = 0.0
    error: str | None = None
    trainings: int = 0
    seconds: float = 0.0
    trained: bool = False
    rounds: int | None = None
    seed: int | None = None
    rounds_param: str | None = None
    curves: Mapping[str, Sequence[float]] | None = None  # kept where a replay needs them

    @property
    def params(self) -> Params:
        """With the rounds among them, where the optimizer asked for those."""
        params = self.space.detached(self.space.unpack(self.packed))
        return params | {self.rounds_param: self.rounds} if self.rounds and self.rounds_param else params

    @property
    def request(self) -> Request:
        """What was proposed. Evaluating it gives this trial again."""
        return Request(self.space.unpack(self.packed), self.rounds, self.seed)

    @property
    def feasible(self) -> bool:
        return self.value is not None and self.violation == 0

    def rank(self, direction: Direction = "minimize") -> Rank:
        return rank_of(self._minimised(direction), self.violation)

    def as_told(self, direction: Direction) -> Evaluation:
        """The result as an optimizer receives it, which always minimises."""
        curves = dict(self.curves or {})
        if direction == "maximize" and "value" in curves:
            curves["value"] = [-value for value in curves["value"]]
        return Evaluation(self._minimised(direction), self.metrics, self.violation, self.error, curves)

    def _minimised(self, direction: Direction) -> float | None:
        return self.value if self.value is None or direction == "minimize" else -self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trial) and self._outcome() == other._outcome()

    def __hash__(self) -> int:
        return hash((self.number, self.packed))

    def __repr__(self) -> str:
        outcome = f"value={self.value}" if self.error is None else f"error={self.error!r}"
        return f"Trial(number={self.number}, params={self.params}, {outcome}, metrics={self.metrics})"

    def _outcome(self) -> tuple[object, ...]:
        """All but what depends on the clock or the cache. Metrics go as text, so that NaN equals NaN."""
        metrics = repr(sorted(self.metrics.items()))
        return (
            self.number,
            self.packed,
            self.rounds,
            self.seed,
            self.value,
            metrics,
            self.violation,
            self.error,
        )


@dataclass(frozen=True)
class Result:
    """What `minimize` returns.

    Attributes:
        recommended: The configuration with the best expected score over seeds, as a `Recommended`.
        best: The best single `Trial` that meets the limits or, if none does, the nearest.
        trials: Every `Trial`, in order.
        stopped_by: "budget", "trainings", "total_rounds", "exhausted", "callback", "time_limit" or "fault".
        trainings: The distinct trainings that the run needed.
        trained: How many of those it paid for.
        table_hits: The evaluations that the loss table answered.
        time_calls: The calls of `time` that the optimizer made outside evaluations.

    Methods:
        pareto_front, to_dataframe
    """

    trials: list[Trial] = field(repr=False)
    stopped_by: StopReason | None
    direction: Direction = "minimize"
    time_calls: int = 0
    definition: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)  # as it is stored

    @cached_property
    def best(self) -> Trial:
        """The best trial that meets the limits or, if none does, the nearest; its `feasible` says which."""
        # A training that was cut shorter than the space allows is no configuration of it.
        whole = [trial for trial in self.trials if trial.rounds is None and trial.value is not None]
        best = min(whole or self.trials, key=lambda trial: trial.rank(self.direction), default=None)
        if best is None:
            raise NoResultError("no result: no evaluation finished")
        if best.value is None:
            cause = f"all {len(self.trials)} evaluations failed; the first: {best.error}"
            raise NoResultError(f"no result: {cause}{_STOPPED_EARLY * (self.stopped_by == StopReason.FAULT)}")
        return best

    @cached_property
    def recommended(self) -> "Recommended":
        """The configuration with the best expected score over seeds, and how good that is."""
        from optikit.study.recommended import recommend  # which needs trials, and much of scipy

        return recommend(self)

    @property
    def trainings(self) -> int:
        """The distinct loss keys touched, whether trained or found in the loss table."""
        return self.trials[-1].trainings if self.trials else 0

    @property
    def trained(self) -> int:
        """The trainings that this run paid for."""
        return sum(trial.trained for trial in self.trials)

    @property
    def table_hits(self) -> int:
        """The evaluations that the loss table answered."""
        return sum("loss" in trial.metrics and not trial.trained for trial in self.trials if trial.trainings)

    def pareto_front(self, *, metrics: Sequence[str] = ("loss", "time")) -> list[Trial]:
        """The feasible trials that no other beats on both `metrics`, from the lowest first metric upward.

        An objective that reports no metrics has one aim, so its front is its best trial.

        Args:
            metrics: The names of two metrics, both to be minimised.
        """
        if len(metrics) != 2:
            raise InputError(f"a Pareto front takes two metrics, got {len(metrics)}")
        feasible = [trial for trial in self.trials if trial.feasible]
        if feasible and not feasible[0].metrics:
            return [self.best]
        for name in metrics:
            if feasible and name not in feasible[0].metrics:
                raise unknown("metric", name, feasible[0].metrics)
        measures = ([trial.metrics.get(name, math.nan) for trial in feasible] for name in metrics)
        return [feasible[position] for position in pareto_front(*measures)]

    def to_dataframe(self) -> "pd.DataFrame":
        """One row for each trial. A parameter or metric whose name is taken gets "param_" or "metric_"."""
        import pandas as pd

        trials = self.trials
        columns: tuple[str, ...] = ("number", "value", "violation", "error", "trainings", "seconds")
        columns += ("seed",) * any(trial.seed is not None for trial in trials)
        table = pd.DataFrame({name: [getattr(trial, name) for trial in trials] for name in columns})
        table["value"] = table["value"].astype(float)
        for prefix, rows in (
            ("param_", [dict.fromkeys(t.space, math.nan) | t.params for t in trials]),
            ("metric_", [t.metrics for t in trials]),
        ):
            part = pd.DataFrame(rows, index=table.index)
            table = table.join(part.rename(columns={name: prefix + name for name in part if name in table}))  # type: ignore[operator]
        return table
