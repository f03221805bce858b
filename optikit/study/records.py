"""A store's contents as arrays, so that a million trials can be ranked and drawn at once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.ranking import Rank, best_first, rank_of
from optikit.objectives.limits import Limit, parse_limits
from optikit.objectives.loss_time import Weights
from optikit.objectives.target import Target
from optikit.optimizers.base import StopReason
from optikit.space import Float, Int, Params, Space
from optikit.study.recommended import Recommended
from optikit.study.store import Store, StoredRun

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_CAPS = ("budget", "trainings", "total_rounds")


@dataclass(frozen=True, eq=False)
class RunRecord:
    """One run's trials, a row for each. A failure's value is NaN, as is a metric that a trial lacks."""

    stored: StoredRun
    space: Space
    numbers: Integers
    coordinates: Floats  # the parameters as `Space.pack` writes them
    values: Floats
    violations: Floats
    metrics: dict[str, Floats]
    errors: dict[int, str]  # by row
    trainings: Integers
    seconds: Floats
    trained: NDArray[np.bool_]
    rounds: Integers  # that the optimizer asked for; 0 where it did not
    seeds: Integers  # likewise; -1 where it did not
    recommended: Recommended | None = None  # of a run that tried several seeds; any other has only its best

    def __len__(self) -> int:
        return len(self.values)

    @property
    def label(self) -> str:
        return self.stored.label or str(self.stored.definition["optimizer"])

    @property
    def sign(self) -> int:
        """Times this, a lower value is better."""
        return -1 if self.stored.definition["direction"] == "maximize" else 1

    @property
    def finished(self) -> bool:
        return self.stored.stopped_by not in (None, StopReason.TIME_LIMIT)

    @property
    def loss_params(self) -> list[str]:
        """The parameters that decide a training; all of them for a plain objective."""
        return [name for name in self.space if name in self.stored.definition.get("loss_params", self.space)]

    @property
    def table_hits(self) -> int:
        if "loss_params" not in self.stored.definition or "loss" not in self.metrics:
            return 0
        return int((np.isfinite(self.metrics.get("time", self.values)) & ~self.trained).sum())

    def params(self, row: int, space: Space | None = None) -> Params:
        params = (self.space if space is None else space).unpack(self.coordinates[row].tobytes())
        return params | {self.rounds_param: int(self.rounds[row])} if self.rounds[row] else params

    @property
    def rounds_param(self) -> str:
        return self.stored.definition.get("rounds_param") or "rounds"

    def seed(self, row: int) -> int | None:
        """The training seed that the optimizer asked for, if it did."""
        return None if self.seeds[row] < 0 else int(self.seeds[row])

    def column(self, name: str) -> NDArray[Any]:
        """One parameter's value in every trial, and None where it is inactive."""
        dimension, numbers = self.space[name], self.coordinates[:, self.space.columns[name]]
        if isinstance(dimension, Float | Int):
            values = numbers[:, 0].astype(float if isinstance(dimension, Float) else np.int64)
        else:
            values = np.fromiter(map(dimension.from_numbers, numbers.tolist()), dtype=object, count=len(self))
        return np.where(self.is_active(name), values, np.array(None)) if dimension.when else values

    def is_active(self, name: str) -> NDArray[np.bool_]:
        return self.space.is_active_in(name, self.coordinates)

    def metrics_at(self, row: int) -> dict[str, float]:
        return {name: float(column[row]) for name, column in self.metrics.items()}

    def best_first(self) -> Integers:
        """A training cut shorter than the space allows is no configuration of it, so those come late."""
        order = best_first(self.sign * self.values, self.violations)
        return order[np.argsort((np.isnan(self.values) * 2 + (self.rounds > 0))[order], kind="stable")]

    def rank(self, row: int) -> Rank:
        return rank_of(self.sign * float(self.values[row]), float(self.violations[row]))


@dataclass(frozen=True, eq=False)
class ScenarioRecord:
    """The runs that the study asks for in one scenario, as far as they have got."""

    name: str
    runs: list[RunRecord]
    planned: int  # how many runs the study asks for
    budget: int
    trainings: int | None
    weights: Weights | None  # None for a plain objective
    limits: dict[str, Limit]
    simulated: bool = False
    time_unit: str = ""
    total_rounds: int | None = None
    target: Target | None = None  # with one, a score is the time to reach it

    @property
    def complete(self) -> list[RunRecord]:
        """The runs that have spent the same budget, and so can be compared."""
        wanted = [self.budget, self.trainings, self.total_rounds]
        return [run for run in self.runs if run.finished and list(map(run.stored.state.get, _CAPS)) == wanted]

    @property
    def seeds_train(self) -> bool:
        """Whether the runs' seeds are also their training seeds."""
        return len({run.stored.definition.get("training_seed") for run in self.runs}) > 1

    @property
    def basis(self) -> list[list[int]]:
        """Changes with any new trial, which tells a stored answer from an outdated one."""
        return [[run.stored.id, len(run)] for run in self.runs]

    def by_label(self) -> dict[str, list[RunRecord]]:
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.label].append(run)
        return dict(groups)


@dataclass(frozen=True, eq=False)
class StudyRecord:
    name: str
    file: dict[str, Any]  # empty for the store of a single `minimize`
    scenarios: list[ScenarioRecord]
    dropped: int  # stored runs that the study no longer asks for
    origin: dict[str, Any]  # the study, data and changes that it was run with; empty if that is not known


def read_record(store: Store) -> StudyRecord:
    study = store.document("study")
    stored = {(run.scenario, run.label, run.seed): run for run in store.runs()}
    if study is None:
        runs = [read_run(store, run) for run in stored.values()]
        scenarios = [_scenario("default", runs, len(runs), runs[0].stored.state, {})] if runs else []
        return StudyRecord(store.path.stem, {}, scenarios, 0, {})
    file = study["file"]
    entries = list(product([entry["label"] or entry["name"] for entry in file["optimizers"]], file["seeds"]))
    scenarios = []
    for name, facts in study["scenarios"].items():
        runs = [read_run(store, run) for entry in entries if (run := stored.pop((name, *entry), None))]
        scenarios.append(_scenario(name, runs, len(entries), file, facts))
    return StudyRecord(study["name"], file, scenarios, len(stored), study.get("origin", {}))


def read_run(store: Store, stored: StoredRun) -> RunRecord:
    space, count = stored.space, store.count_trials(stored)
    metrics: dict[str, Floats] = defaultdict(lambda: np.full(count, np.nan))
    fields, packed, errors = np.empty((count, 6)), bytearray(), {}
    rounds, seeds = np.zeros(count, np.int64), np.full(count, -1, np.int64)
    for row, trial in enumerate(store.trials(stored, space)):
        fields[row] = (
            trial.number,
            trial.value,
            trial.violation,
            trial.trainings,
            trial.seconds,
            trial.trained,
        )
        packed += trial.packed
        if trial.rounds or trial.seed is not None:
            rounds[row], seeds[row] = trial.rounds or 0, -1 if trial.seed is None else trial.seed
        for name, value in trial.metrics.items():
            metrics[name][row] = value
        if trial.value is None:
            errors[row] = trial.error or "no reason was given"
    numbers, values, violations, trainings, seconds, trained = fields.T
    coordinates = np.frombuffer(packed, "<f8").reshape(count, space.width)
    outcomes = (values, violations, dict(metrics), errors)
    costs = (trainings.astype(np.int64), seconds, trained == 1)
    has_own = (seeds >= 0).any() and len(errors) < count
    asked = (rounds, seeds, store.result(stored, space).recommended if has_own else None)
    return RunRecord(stored, space, numbers.astype(np.int64), coordinates, *outcomes, *costs, *asked)


def _scenario(
    name: str, runs: list[RunRecord], planned: int, caps: Mapping[str, Any], facts: Mapping[str, Any]
) -> ScenarioRecord:
    definition = runs[0].stored.definition if runs else {}
    weights = None
    if "loss_params" in definition:
        weights = Weights(definition["loss_weight"], definition["time_weight"], definition["time_scale"])
    limits = parse_limits(definition.get("limits"))
    aims: dict[str, Any] = {
        "total_rounds": caps.get("total_rounds"),
        "target": (goal := definition.get("goal")) and Target.parse(goal),
    }
    return ScenarioRecord(
        name, runs, planned, caps["budget"], caps["trainings"], weights, limits, **facts, **aims
    )
