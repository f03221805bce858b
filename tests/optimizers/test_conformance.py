"""What every optimizer must do, ours and the bridged ones alike."""

import json
import math
import os
import pickle
import random
import subprocess
import sys
import threading
from functools import cache

import numpy as np
import pytest

import optikit as ok
from optikit.study.runner import Safeguards, open_dispatcher, run_all
from tests.conftest import REPOSITORY
from tests.optimizers.conformance import (
    BUDGET,
    CONDITIONAL,
    NAMES,
    SPACE,
    brief_settings,
    loss,
    loss_time,
    objective_for,
    plan_for,
    search,
)

pytestmark = [pytest.mark.parametrize("name", NAMES), pytest.mark.filterwarnings("error")]


@cache
def unbroken(name):
    return search(name)


def create(name, objective):
    return ok.create_optimizer(
        name, objective.space, budget=BUDGET, objective=objective, **brief_settings(name)
    )


def assert_spent_or_covered(result, space):
    if result.stopped_by == "exhausted":
        assert len({trial.packed for trial in result.trials}) == space.count
    else:
        assert (result.stopped_by, len(result.trials)) == ("budget", BUDGET)


def global_state():
    return random.getstate(), pickle.dumps(np.random.get_state()), threading.active_count()  # noqa: NPY002


@pytest.fixture(scope="module")
def from_a_fresh_process():
    command = [sys.executable, "-m", "tests.optimizers.conformance"]
    environment = {**os.environ, "PYTHONHASHSEED": "12345", "OMP_NUM_THREADS": "2"}
    finished = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)
    assert finished.stderr == "", "no library may print or log"
    return json.loads(finished.stdout)


@pytest.fixture(scope="module")
def from_two_workers():
    """All optimizers share one pool, so several are open at once."""
    with open_dispatcher(Safeguards(), workers=2) as dispatcher:
        return {plan.label: result for plan, result in run_all([*map(plan_for, NAMES)], dispatcher, None)}


def test_the_budget_is_exact(name):
    result = unbroken(name)
    assert [trial.number for trial in result.trials] == list(range(BUDGET))
    assert result.stopped_by == "budget"


def test_values_are_plain_and_in_the_space_whatever_the_order_of_telling(name):
    objective, asked = objective_for(name), []
    optimizer = create(name, objective)
    while batch := optimizer.ask():
        asked += [candidate.params for candidate in batch]
        for candidate in reversed(batch):
            optimizer.tell(candidate, objective.evaluate(candidate.params))
    assert asked == [trial.params for trial in unbroken(name).trials]
    for params in asked:
        assert repr(params) == repr(SPACE.check(params))
    assert optimizer.ask() == []


def test_telling_twice_and_asking_early_are_refused(name):
    optimizer = create(name, objective := objective_for(name))
    batch = optimizer.ask()
    with pytest.raises(ok.AskTellError, match="untold"):
        optimizer.ask()
    optimizer.tell(batch[0], objective.evaluate(batch[0].params))
    with pytest.raises(ok.AskTellError, match="already told"):
        optimizer.tell(batch[0], 0.0)
    optimizer.close()


def test_a_fresh_process_gives_the_same_trials(name, from_a_fresh_process):
    assert from_a_fresh_process[name] == [trial.packed.hex() for trial in unbroken(name).trials]


def test_two_workers_give_the_same_trials(name, from_two_workers):
    assert from_two_workers[name].trials == unbroken(name).trials


def test_seed_0_is_a_seed_like_any_other_and_nothing_global_is_touched(name):
    trials, before = unbroken(name).trials, global_state()
    assert search(name, seed=1).trials != trials
    assert global_state() == before


def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    stopped = search(name, store=tmp_path / "run.db", callback=lambda trial: trial.number == BUDGET - 3)
    assert len(stopped.trials) == BUDGET - 2
    assert search(name, store=tmp_path / "run.db").trials == unbroken(name).trials


def test_nan_is_a_failure_and_the_search_goes_on(name):
    result = search(
        name, objective_for(name, lambda params: math.nan if params["steps"] > 4 else loss(params))
    )
    assert_spent_or_covered(result, SPACE)
    assert [trial.value is None for trial in result.trials] == [t.params["steps"] > 4 for t in result.trials]
    assert result.best.params["steps"] <= 4


def test_nothing_but_nan_is_no_result(name):
    with pytest.raises(ok.NoResultError, match=f"all {BUDGET} evaluations failed"):
        search(name, objective_for(name, lambda params: math.nan))


def test_a_flat_objective(name):
    result = search(name, objective_for(name, lambda params: 0.0))
    assert_spent_or_covered(result, SPACE)
    assert len({trial.packed for trial in result.trials}) > BUDGET / 3


@pytest.mark.parametrize(
    "space",
    [
        {"x": 3},
        {"x": ok.Int(3, 3), "y": ok.Float(1, 1), "z": ok.Choice(["only"]), "order": ok.Permutation(1)},
        {"x": ok.Int(3, 4)},
    ],
    ids=["fixed", "one point", "two points"],
)
def test_a_tiny_space(name, space):
    result = search(name, objective_for(name, lambda params: params["x"], space))
    assert_spent_or_covered(result, ok.Space(space))
    assert result.best.params["x"] == 3


def test_starting_points_come_first_and_trainings_are_capped(name):
    start = {"rate": 0.01, "width": 64, "steps": 1, "shape": (3, 4), "order": (0, 2, 1), "rounds": 100}
    result = search(name, loss_time(), initial=[start], trainings=6, optimizer_settings={})
    assert result.trials[0].params == start
    assert result.trainings == 6
    assert len(result.trials) <= BUDGET


def active_names(params):
    """Those of CONDITIONAL, worked out by hand."""
    method, names = params["method"], {"method", "slots"}
    names |= {"schedule"} if method != "sgd" else set()
    names |= {"decay"} if method != "sgd" and params["schedule"] == "step" else set()
    names |= {"warm_up"} if method == "adam" else set()
    return names | ({"order"} if params.get("slots") == 1 and method != "momentum" else set())


def test_inactive_parameters_are_absent_and_cost_no_training(name, tmp_path):
    trained, timed, announced = [], [], []

    def conditional_search(**options):
        objective = loss_time(
            CONDITIONAL,
            lambda params: trained.append(params) or params.get("decay", 0.5) + params.get("warm_up", 2) / 10,
            ["method", "schedule", "decay", "warm_up"],
            lambda params: timed.append(params) or 100 * params["slots"] + 10 * params.get("order", [3])[0],
        )
        start = [{"method": "sgd", "slots": 2}, {"method": "sgd", "slots": 2, "decay": 0.3}]
        start.append({"method": "momentum", "schedule": "step", "decay": 0.3, "slots": 1})
        return search(name, objective, initial=start, **options)

    result = conditional_search(callback=lambda trial: announced.append(trial.params))
    assert announced[:2] == [{"method": "sgd", "slots": 2}] * 2
    assert announced == [trial.params for trial in result.trials]
    assert all(trial.error is None for trial in result.trials)
    assert all(params.keys() == active_names(params) for params in timed + announced)
    assert all(params.keys() == active_names(params) - {"slots"} for params in trained)
    assert result.trainings == len(trained) == len({repr(params) for params in trained}) > 2

    conditional_search(store=tmp_path / "run.db", callback=lambda trial: trial.number == 9)
    assert conditional_search(store=tmp_path / "run.db").trials == result.trials


def test_a_misspelt_setting_is_refused(name):
    with pytest.raises(ok.InputError, match='unknown key "no_such_setting"'):
        search(name, optimizer_settings={"no_such_setting": 1})
