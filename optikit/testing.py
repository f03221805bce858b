"""The conformance suite: what every optimizer must do, ours, the bridged ones and yours alike."""

import math
import pickle
import random
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from optikit.core.errors import AskTellError, InputError, NoResultError, unknown
from optikit.core.evaluation import describe_error
from optikit.objectives.base import FunctionObjective, Objective
from optikit.objectives.loss_time import LossTimeObjective
from optikit.optimizers.base import Optimizer
from optikit.optimizers.registry import create_optimizer, name_of, optimizer_class
from optikit.space import Choice, Float, Int, Params, Permutation, Space
from optikit.study.minimize import minimize
from optikit.study.result import Result

__all__ = ["check_names", "check_optimizer"]

BUDGET = 29  # a prime, so that every algorithm's last batch is cut short

SPACE = Space(
    {
        "rate": Float(1e-4, 1, log=True),
        "width": Int(8, 64, step=8, log=True),
        "steps": Int(1, 10),
        "shape": Choice(["wide", None, (3, 4)]),
        "order": Permutation(3),
        "rounds": 100,
    }
)
LOSS_PARAMS = ("rate", "width", "steps", "shape")

# Of each kind one, in a chain, before its parent, and for the time alone.
CONDITIONAL = Space(
    {
        "decay": Float(0, 1, when={"schedule": ["step"]}),
        "method": Choice(["sgd", "momentum", "adam"]),
        "schedule": Choice(["constant", "step"], when={"method": ["momentum", "adam"]}),
        "warm_up": Int(1, 4, when={"method": "adam"}),
        "slots": Int(1, 2),
        "order": Permutation(3, when={"slots": [1], "method": ["sgd", "adam"]}),
    }
)


def check_names() -> list[str]:
    """The names of the checks that `check_optimizer` runs."""
    return list(CHECKS)


def check_optimizer(
    optimizer: str | type[Optimizer], *, settings: Mapping[str, Any] | None = None, only: str | None = None
) -> None:
    """Run the conformance suite, and raise an `AssertionError` that lists each check that fails.

    Args:
        optimizer: An optimizer's name, or a subclass of `Optimizer`.
        settings: The algorithm's own settings.
        only: The one check to run, from `check_names`.
    """
    if only is not None and only not in CHECKS:
        raise unknown("check", only, CHECKS)
    subject, failures = Subject(optimizer, settings or {}), []
    for name in [only] if only else CHECKS:
        try:
            CHECKS[name](subject)
        except Exception as error:
            failures.append((name, error))
    if failures:
        lines = "".join(
            f"\n- {name}: {describe_error(error).removeprefix('AssertionError: ')}"
            for name, error in failures
        )
        raise AssertionError(f"{name_of(optimizer)} does not conform:{lines}") from failures[0][1]


def loss(params: Params) -> float:
    return float((math.log10(params["rate"]) + 2) ** 2 + 8 / params["width"] + (params["shape"] is None))


def time(params: Params) -> float:
    return float(1000 * params["steps"] * (1 + params["order"][0]))


def loss_time(
    space: Any = SPACE, loss: Any = loss, loss_params: Any = LOSS_PARAMS, time: Any = time
) -> LossTimeObjective:
    return LossTimeObjective(space, loss=loss, loss_params=loss_params, time=time, time_scale=5000)


class Subject:
    """An optimizer under test."""

    def __init__(self, optimizer: str | type[Optimizer], settings: Mapping[str, Any]) -> None:
        self.optimizer, self.settings = optimizer, settings
        self.needs_structure = optimizer != "auto" and optimizer_class(optimizer).needs_structure

    def objective(self, function: Callable[[Params], Any] | None = None, space: Any = SPACE) -> Objective:
        """`function`, or else the usual score, in the simplest form that the optimizer takes."""
        if not self.needs_structure:
            return FunctionObjective(function or loss_time(), space)
        return loss_time(space, function, list(space), lambda params: 0) if function else loss_time()

    def search(self, objective: Objective | None = None, **options: Any) -> Result:
        options = {"budget": BUDGET, "optimizer_settings": self.settings, **options}
        return minimize(objective or self.objective(), optimizer=self.optimizer, **options)

    def create(self, objective: Objective) -> Optimizer:
        return create_optimizer(
            self.optimizer, objective.space, budget=BUDGET, objective=objective, **self.settings
        )

    @cached_property
    def unbroken(self) -> Result:
        return self.search()


CHECKS: dict[str, Callable[[Subject], None]] = {}


def _check(function: Callable[[Subject], None]) -> None:
    CHECKS[function.__name__.strip("_").replace("_", " ")] = function


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _require_error(kind: type[Exception], action: Callable[[], object], otherwise: str) -> None:
    try:
        action()
    except kind:
        return
    raise AssertionError(otherwise)


def _require_spent_or_covered(result: Result, space: Space) -> None:
    covered = (
        result.stopped_by == "exhausted" and len({trial.packed for trial in result.trials}) == space.count
    )
    _require(
        covered or (result.stopped_by, len(result.trials)) == ("budget", BUDGET),
        f"it stopped after {len(result.trials)} of {BUDGET} evaluations, with configurations left to try",
    )


def _global_state() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state()), threading.active_count()  # noqa: NPY002


@_check
def _the_budget_is_exact(subject: Subject) -> None:
    _require_spent_or_covered(subject.unbroken, SPACE)


@_check
def _values_are_plain_and_in_the_space_whatever_the_order_of_telling(subject: Subject) -> None:
    objective, asked = subject.objective(), []
    optimizer = subject.create(objective)
    while batch := optimizer.ask():
        asked += [candidate.params for candidate in batch]
        for candidate in reversed(batch):
            optimizer.tell(candidate, objective.evaluate(candidate.params))
    for params in asked:
        _require(repr(params) == repr(SPACE.check(params)), f"{params} is not as space.decode would give it")
    _require(asked == [trial.params for trial in subject.unbroken.trials], "the same seed gave other trials")
    _require(optimizer.ask() == [], "it went on after its end")


@_check
def _telling_twice_and_asking_early_are_refused(subject: Subject) -> None:
    optimizer = subject.create(objective := subject.objective())
    batch = optimizer.ask()
    _require_error(AskTellError, optimizer.ask, "ask was answered while candidates were untold")
    optimizer.tell(batch[0], objective.evaluate(batch[0].params))
    _require_error(AskTellError, lambda: optimizer.tell(batch[0], 0.0), "a candidate could be told twice")
    optimizer.close()


@_check
def _the_seed_matters_and_nothing_global_is_touched(subject: Subject) -> None:
    trials, before = subject.unbroken.trials, _global_state()
    _require(subject.search(seed=1).trials != trials, "seeds 0 and 1 gave the same trials")
    _require(
        _global_state() == before, "it left a thread, or drew from a global generator and not from self.rng"
    )


@_check
def _a_resumed_run_equals_an_unbroken_one(subject: Subject) -> None:
    with TemporaryDirectory() as folder:
        store = Path(folder, "run.db")
        stopped = subject.search(store=store, callback=lambda trial: trial.number == BUDGET - 3)
        _require(len(stopped.trials) == BUDGET - 2, "a callback did not stop it where it should")
        _require(
            subject.search(store=store).trials == subject.unbroken.trials, "the resumed run has other trials"
        )


@_check
def _nan_is_a_failure_and_the_search_goes_on(subject: Subject) -> None:
    result = subject.search(
        subject.objective(lambda params: math.nan if params["steps"] > 4 else loss(params))
    )
    _require_spent_or_covered(result, SPACE)
    _require(
        all((trial.value is None) == (trial.params["steps"] > 4) for trial in result.trials),
        "the trials that failed are not those whose value is NaN",
    )


@_check
def _nothing_but_nan_is_no_result(subject: Subject) -> None:
    seen: list[object] = []
    failing = subject.objective(lambda params: math.nan)
    _require_error(NoResultError, lambda: subject.search(failing, callback=seen.append), "it found a result")
    _require(len(seen) == BUDGET, f"it gave up after {len(seen)} of {BUDGET} failures")


@_check
def _a_flat_objective(subject: Subject) -> None:
    result = subject.search(subject.objective(lambda params: 0.0))
    _require_spent_or_covered(result, SPACE)
    _require(
        len({trial.packed for trial in result.trials}) > BUDGET / 3, "it keeps trying the same few points"
    )


@_check
def _tiny_spaces(subject: Subject) -> None:
    one_point = {"x": Int(3, 3), "y": Float(1, 1), "z": Choice(["only"]), "order": Permutation(1)}
    for space in (Space({"x": 3}), Space(one_point), Space({"x": Int(3, 4)})):
        result = subject.search(subject.objective(lambda params: params["x"], space))
        _require_spent_or_covered(result, space)
        _require(result.best.params["x"] == 3, f"it missed the better point of {space}")


@_check
def _starting_points_come_first_and_trainings_are_capped(subject: Subject) -> None:
    start = {"rate": 0.01, "width": 64, "steps": 1, "shape": (3, 4), "order": (0, 2, 1), "rounds": 100}
    result = subject.search(loss_time(), initial=[start], trainings=6, optimizer_settings={})
    _require(result.trials[0].params == start, "the starting point did not come first")
    _require(result.trainings == 6, f"it used {result.trainings} of 6 trainings")


@_check
def _inactive_parameters_are_absent_and_cost_no_training(subject: Subject) -> None:
    trained: list[Params] = []
    timed: list[Params] = []

    def conditional_loss(params: Params) -> Any:
        trained.append(params)
        return params.get("decay", 0.5) + params.get("warm_up", 2) / 10

    def conditional_time(params: Params) -> Any:
        timed.append(params)
        return 100 * params["slots"] + 10 * params.get("order", [3])[0]

    def search(**options: Any) -> Result:
        start: list[Params] = [{"method": "sgd", "slots": 2}, {"method": "sgd", "slots": 2, "decay": 0.3}]
        start.append({"method": "momentum", "schedule": "step", "decay": 0.3, "slots": 1})
        loss_params = ["method", "schedule", "decay", "warm_up"]
        return subject.search(
            loss_time(CONDITIONAL, conditional_loss, loss_params, conditional_time), initial=start, **options
        )

    result = search()
    tried = [trial.params for trial in result.trials]
    _require(tried[:2] == [{"method": "sgd", "slots": 2}] * 2, "the starting points did not come first")
    _require(all(trial.error is None for trial in result.trials), "an evaluation failed")
    for params in (*timed, *tried, *({**params, "slots": 2} for params in trained)):
        _require(params.keys() == _active_names(params), f"{params} are not the active parameters")
    _require(result.trainings == len(trained) == len(set(map(repr, trained))) > 2, "a training was repeated")
    with TemporaryDirectory() as folder:
        search(store=Path(folder, "run.db"), callback=lambda trial: trial.number == 9)
        _require(
            search(store=Path(folder, "run.db")).trials == result.trials, "the resumed run has other trials"
        )


def _active_names(params: Params) -> set[str]:
    """Those of CONDITIONAL, worked out by hand."""
    method = params["method"]
    active = {
        "schedule": method != "sgd",
        "decay": method != "sgd" and params.get("schedule") == "step",
        "warm_up": method == "adam",
        "order": params["slots"] == 1 and method != "momentum",
    }
    return {"method", "slots", *(name for name, is_active in active.items() if is_active)}


@_check
def _a_misspelt_setting_is_refused(subject: Subject) -> None:
    _require_error(
        InputError, lambda: subject.search(optimizer_settings={"no_such_setting": 1}), "it was taken"
    )
