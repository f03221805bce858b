"""Conditional parameters, from the space to the files that a study leaves."""

import itertools
import json
import math
import pickle
import struct
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optikit as ok
from optikit.space.files import described_space, override_space, space_from_table
from tests.report.support import FEDERATED, plots

FILE = """
decay = { type = "fixed", value = 0.5, when = { schedule = "step" } }
method = { type = "choice", values = ["sgd", "momentum", "adam"] }
momentum = { type = "float", low = 0, high = 1, when = { method = ["momentum"] } }
schedule = { type = "choice", values = ["constant", "step"], when = { method = ["sgd", "momentum"] } }
warm_up = { type = "int", low = 1, high = 3, when = { method = ["adam"] } }
order = { type = "permutation", size = 2, when = { warm_up = [2, 3] } }
"""
SPACE = space_from_table(tomllib.loads(FILE))


def test_a_chain_ends_where_a_parent_is_inactive():
    assert SPACE.decode([0.5, 0.25, 1, 1, 0, 1]) == {
        "decay": 0.5,
        "method": "momentum",
        "momentum": 0.25,
        "schedule": "step",
    }
    assert SPACE.decode([1, 0.25, 1, 1, 0, 1]) == {"method": "adam", "warm_up": 3, "order": (0, 1)}


def test_checking_needs_the_active_values_and_drops_the_others():
    stale = {"method": "adam", "warm_up": 1, "schedule": "step", "momentum": math.nan}
    assert SPACE.check(stale) == SPACE.active(stale) == {"method": "adam", "warm_up": 1}
    assert SPACE.pack(stale) == SPACE.pack(SPACE.check(stale))
    assert SPACE.check({"method": "sgd", "schedule": "step"})["decay"] == 0.5
    with pytest.raises(ok.InputError, match="warm_up: no value is given"):
        SPACE.check({"method": "adam"})


def test_a_space_without_conditions_describes_and_packs_as_released():
    space = ok.Space({"x": ok.Float(0, 1, when={}), "c": ok.Choice(["a", "b"]), "f": 3})
    assert space.describe() == {
        "x": {"type": "float", "low": 0.0, "high": 1.0, "log": False},
        "c": {"type": "choice", "values": ["a", "b"]},
        "f": {"type": "fixed", "value": 3},
    }
    assert space.pack({"x": 0.25, "c": "b", "f": 3}) == struct.pack("<2d", 0.25, 1)


def test_the_middle_meets_the_conditions_of_what_is_given():
    assert SPACE.middle() == {"decay": 0.5, "method": "momentum", "momentum": 0.5, "schedule": "step"}
    assert SPACE.middle({"order": (1, 0)}) == {"method": "adam", "warm_up": 2, "order": (1, 0)}
    assert SPACE.middle({"method": "adam", "warm_up": 1, "momentum": 1}) == {"method": "adam", "warm_up": 1}


class Nameless:
    pass


TWINS = [Nameless(), Nameless()]


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"metod": ["a"]}, 'x: when: unknown parameter "metod"; did you mean "method"'),
        ({"method": ["sdg"]}, 'x: when: method: unknown value "sdg"'),
        ({"steps": [9]}, r"x: when: steps: 9 is outside 1\.\.3"),
        ({"rate": [0.5]}, '"rate" should be a choice, a whole number or a fixed value'),
        ({"x": [1]}, "cycle: x depends on x"),
        ({"y": [1]}, "cycle: (x depends on y, which depends on x|y depends on x, which depends on y)"),
        ({"method": []}, "when.method: should list from 1"),
        ({"steps": range(10**12)}, "when.steps: should list from 1 to 100,000"),
        ({"twin": TWINS[:1]}, "give each its own repr"),
        ("method", "when: should map names to values"),
    ],
)
def test_wrong_conditions_are_refused_by_name(when, message):
    others = {
        "method": ok.Choice(["sgd"]),
        "steps": ok.Int(1, 3),
        "rate": ok.Float(0, 1),
        "twin": ok.Choice(TWINS),
    }
    with pytest.raises(ok.InputError, match=message):
        ok.Space({"x": ok.Int(1, 2, when=when), "y": ok.Int(1, 2, when={"x": 1}), **others})


def test_true_is_not_one():
    space = ok.Space({"flag": ok.Choice([1, True]), "x": ok.Int(5, 5, when={"flag": True})})
    stored = described_space(json.loads(json.dumps(space.describe())))
    assert [len(each.decode([unit, 0])) for each in (space, stored) for unit in (0, 1)] == [1, 2, 1, 2]


def test_overrides_keep_replace_and_remove_conditions():
    def when(change):
        return override_space(SPACE, {"momentum": change})["momentum"].describe().get("when")

    assert when(0.9) == when({"high": 0.9}) == {"method": ["momentum"]}
    assert when({"when": {"warm_up": 1}}) == {"warm_up": [1]}
    assert when({"when": {}}) is when({"type": "float", "low": 0, "high": 1}) is None
    with pytest.raises(ok.InputError, match='unknown value "adamw"'):
        override_space(SPACE, {"method": "sgd", "momentum": {"when": {"method": ["adamw"]}}})


@pytest.mark.parametrize("change", ["adam", {"values": ["adam"]}])
def test_a_narrowed_parent_leaves_its_other_children_inactive(change):
    space = override_space(SPACE, {"method": change})
    assert space.count == described_space(space.describe()).count == 5
    assert space.middle({"momentum": 0.1}).keys() == {"method", "warm_up", "order"}


@st.composite
def small_spaces(draw):
    """Each parameter may wait for earlier ones, and then they are shuffled."""
    table = {}
    for name in "abcde"[: draw(st.integers(2, 5))]:
        parents = draw(st.lists(st.sampled_from(list(table)), max_size=2)) if table else []
        values = {one: table[one].get("values", [0, 1]) for one in parents}
        when = {one: draw(st.lists(st.sampled_from(values[one]), min_size=1)) for one in parents}
        kinds = [{"type": "choice", "values": [2, 0, 1]}, {"type": "int", "low": 0, "high": 2}]
        table[name] = {**draw(st.sampled_from([*kinds, {"type": "fixed", "value": 1}])), "when": when}
    return dict(draw(st.permutations(list(table.items()))))


def by_brute_force(table):
    def is_active(name, values):
        when = table[name]["when"]
        return all(values[parent] in when[parent] and is_active(parent, values) for parent in when)

    axes = [[1] if entry["type"] == "fixed" else range(3) for entry in table.values()]
    rows = (dict(zip(table, values, strict=True)) for values in itertools.product(*axes))
    return {tuple((name, x) for name, x in row.items() if is_active(name, row)) for row in rows}


@given(small_spaces(), st.sets(st.sampled_from("abcde")))
def test_the_count_the_coding_and_the_grid_agree_with_brute_force(table, costly):
    space, expected = pickle.loads(pickle.dumps(space_from_table(table))), by_brute_force(table)
    assert space.count == len(expected)
    every = [*map(dict, expected)]
    assert [space.decode(space.encode(one)) for one in every] == every
    assert [space.unpack(space.pack(one)) for one in every] == every
    rows = np.array([np.frombuffer(space.pack(one)) for one in every])
    assert all(space.is_active_in(name, rows).tolist() == [name in one for one in every] for name in space)

    loss_params = sorted(costly & table.keys())
    objective = ok.LossTimeObjective(space, loss=len, loss_params=loss_params, time=len)
    result = ok.minimize(objective, optimizer="grid", budget=len(expected))
    assert sorted(tuple(trial.params.items()) for trial in result.trials) == sorted(expected)
    assert result.trainings == len({tuple(x for x in one if x[0] in costly) for one in expected})


@pytest.mark.parametrize("budget", [3, 20, 500])
def test_a_coarse_grid_tries_each_method_and_repeats_nothing(budget):
    result = ok.minimize(len, SPACE, optimizer="grid", budget=budget)
    assert len({trial.packed for trial in result.trials}) == budget
    assert {trial.params["method"] for trial in result.trials} == {"sgd", "momentum", "adam"}


def test_many_switches_are_counted_and_walked_without_listing_them():
    switches = {f"use_{n}": ok.Choice([False, True]) for n in range(40)}
    space = ok.Space(switches | {f"x_{n}": ok.Int(1, 2, when={f"use_{n}": True}) for n in range(40)})
    assert space.count == 3**40
    assert len({trial.packed for trial in ok.minimize(len, space, optimizer="grid", budget=20).trials}) == 20


def test_nested_finds_the_best_branch_with_a_conditional_time():
    def time(params):
        return 100 - 50 * (params.get("order") == (1, 0))

    def loss(params):
        return 0.2 + 0.01 * params.get("warm_up", 5) + 0.1 * params.get("momentum", 0)

    costly = [name for name in SPACE if name != "order"]
    objective = ok.LossTimeObjective(SPACE, loss=loss, loss_params=costly, time=time, time_scale=100)
    best = ok.minimize(objective, optimizer="nested", budget=40, trainings=12).best
    assert best.params == {"method": "adam", "warm_up": 2, "order": (1, 0)}


def test_a_dataframe_has_every_parameter_in_order():
    start = [{"method": "adam", "warm_up": 1}, {"method": "sgd", "schedule": "constant"}]
    frame = ok.minimize(len, SPACE, budget=2, initial=start).to_dataframe()
    assert list(frame)[-6:] == list(SPACE)
    assert frame[list(SPACE)].notna().sum().tolist() == [0, 2, 0, 1, 1, 0]


def test_a_study_s_files_leave_out_what_is_inactive(optikit, tmp_path):
    (tmp_path / "space.toml").write_text(FILE)
    (tmp_path / "score.py").write_text(
        "def score(params):\n    return params.get('warm_up', 2) - params.get('momentum', 0)\n"
    )
    (tmp_path / "score.toml").write_text('function = "score.py:score"\nspace = "space.toml"')
    entries = '["grid", { name = "random", space = { method = "sgd" } }]'
    (tmp_path / "study.toml").write_text(f'objective = "score.toml"\noptimizers = {entries}\nbudget = 12')
    assert optikit("run", "study.toml", "--out", "out", "--workers", 1, "--set", "momentum.high=0.5")[0] == 0
    best = json.loads((tmp_path / "out" / "best.json").read_text())
    assert best["params"] == {"method": "adam", "warm_up": 1}

    assert optikit("export", "out")[0] == 0
    trials = pd.read_csv(tmp_path / "out" / "trials.csv", dtype=str)
    assert (trials["momentum"].notna() == (trials["method"] == "momentum")).all()
    assert (trials["decay"].notna() == (trials["schedule"] == "step")).all()
    assert set(trials["warm_up"].dropna()) == {"1", "2", "3"}
    maps = [plot["layout"] for title, plot in plots(tmp_path / "out/report.html").items() if " and " in title]
    assert any("inactive" in layout[axis]["names"] for layout in maps for axis in ("xaxis", "yaxis"))

    def evaluated(*params):
        _, output, notes = optikit("eval", "score.toml", "--json", *(f"--param={one}" for one in params))
        return json.loads(output)["params"], notes

    assert evaluated("warm_up=1") == (best["params"], "")
    assert "momentum is left out" in evaluated("method=adam", "momentum=0.1")[1]


def test_a_federated_range_is_tried_with_its_conditions_met(tmp_path):
    (tmp_path / "federated.toml").write_text(FEDERATED)

    def objective(low):
        rate = ok.Float(low, 1, when={"optimizer": ["sgd"]})
        priority = ok.Permutation(4, when={"optimizer": ["sgd"]})
        space = {"optimizer": ok.Choice(["sgd", "adam"]), "learning_rate": rate, "priority": priority}
        return ok.load_objective(tmp_path / "federated.toml", space=space)

    with pytest.raises(ok.InputError, match="learning_rate"):
        objective(-1)
    start = [{"optimizer": "adam", "learning_rate": rate} for rate in (0.1, 0.2)]
    result = ok.minimize(objective(0.01), optimizer="nested", budget=4, trainings=1, initial=start)
    assert [trial.params for trial in result.trials] == [{"optimizer": "adam"}] * 2
    assert (result.trainings, result.trained) == (1, 1)
