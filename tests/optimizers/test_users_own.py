"""A user's own objective and optimizer, and the built-in test problems, from study files."""

import itertools
import random
import sys

import pytest

import optikit as ok
from optikit.objectives.functions import FUNCTIONS
from optikit.study.definition import load_study
from optikit.study.runner import Safeguards, open_dispatcher, run_all
from optikit.testing import check_optimizer

HILL = """
import optikit as ok

space = {"x": ok.Float(0, 10)}

def objective(params):
    return 5 - (params["x"] - 7) ** 2
"""
PLUGIN = """
import optikit as ok

class Stubborn(ok.Optimizer):
    class Settings(ok.Optimizer.Settings):
        share: float = 0.5

    def propose(self):
        return [self.space.decode([self.settings.share] * self.space.width)]

    def observe(self, evaluations):
        pass
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_hill.py").write_text(HILL)

    def run(*lines):
        (tmp_path / "study.toml").write_text("\n".join(lines))
        with open_dispatcher(Safeguards()) as dispatcher:
            return [
                result for _, result in run_all(load_study(tmp_path / "study.toml").plans, dispatcher, None)
            ]

    yield run
    sys.modules.pop("my_hill", None)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    folder = tmp_path / "installed" / "stubborn-1.0.dist-info"
    folder.mkdir(parents=True)
    (folder.parent / "stubborn_plugin.py").write_text(PLUGIN)
    (folder / "METADATA").write_text("Name: stubborn\nVersion: 1.0\n")
    entries = [
        "stubborn = stubborn_plugin:Stubborn",
        "impostor = json:loads",
        "broken = no_such_module:Class",
    ]
    (folder / "entry_points.txt").write_text("\n".join(["[optikit.optimizers]", *entries]))
    monkeypatch.syspath_prepend(folder.parent)


@pytest.mark.parametrize("reference", ["my_hill.py", "my_hill.py:objective", "my_hill:objective"])
def test_a_users_function_is_maximised_from_a_starting_point(run, reference):
    results = run(
        f'objective = "{reference}"',
        'optimizers = ["koa", "ddpg", "pymoo:de", "optuna:cmaes"]',
        'budget = 80\ndirection = "maximize"\ninitial = [{ x = 1 }]',
    )
    assert len(results) == 4
    for result in results:
        assert (result.trials[0].params, result.trials[0].value) == ({"x": 1.0}, -31)
        assert result.best.value == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('objective = "my_hill.py:objectiv"', 'did you mean "objective"'),
        ('objective = "absent.py"', "absent.py: no such file"),
        ('objective = "my_hill.py"\ninitial = [{ x = 11 }]', r"initial\[0\]: x: 11 is outside"),
        ('objective = "my_hill.py"\noptimizers = ["impostor"]', "not a subclass"),
        ('objective = "my_hill.py"\noptimizers = ["broken"]', '"broken" .* No module named'),
        ('objective = "test-function"\noverrides.function = "spere"', 'did you mean "sphere"'),
        ('objective = "jobs"\nspace.priority = { type = "permutation", size = 3 }', "permutation of 0..14"),
    ],
)
def test_mistakes_are_named(run, plugin, lines, message):
    with pytest.raises(ok.InputError, match=message):
        run("budget = 5", lines)


def test_another_packages_optimizer_runs_with_its_settings(run, plugin):
    assert "stubborn" in ok.optimizer_names()
    (result,) = run('objective = "my_hill.py"\nbudget = 3\noptimizers = [{ name = "stubborn", share = 0.7 }]')
    assert [trial.value for trial in result.trials] == [5, 5, 5]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_test_function_is_zero_at_its_shifted_optimum_and_above_it_elsewhere(function):
    objective = ok.load_objective("test-function", function=function, dimensions=3)
    assert objective(objective.optimum) == 0
    assert objective(dict.fromkeys(objective.space, 0.0)) > 1
    assert ok.minimize(objective, optimizer="random", budget=50).best.value > 0


def test_a_rotation_keeps_distances_and_mixes_the_axes():
    def value(function, rotate):
        objective = ok.load_objective(
            "test-function", function=function, dimensions=2, shift=False, rotate=rotate
        )
        return objective({"x0": 3, "x1": 4})

    assert value("sphere", True) == pytest.approx(25)
    assert value("rastrigin", False) == pytest.approx(25)
    assert value("ellipsoid", False) == 9 + 16e6 != value("ellipsoid", True)


def test_no_order_of_the_jobs_beats_the_known_one():
    jobs = ok.load_objective("jobs", dimensions=6)
    assert (
        min(jobs({"priority": order}) for order in itertools.permutations(range(6)))
        == jobs(jobs.optimum)
        == 0
    )


def test_the_shipped_comparison_loads():
    assert len(load_study("optimizers").plans) == 30


class Sloppy(ok.Optimizer):
    """Draws from the global generator, and cannot stand a failure."""

    def propose(self):
        return [self.space.decode([random.random() for _ in range(self.space.width)])]

    def observe(self, evaluations):
        self.best = min(0.0, evaluations[0].value)


def test_the_public_suite_lists_what_a_class_fails():
    with pytest.raises(AssertionError, match="Sloppy does not conform") as failure:
        check_optimizer(Sloppy)
    assert "drew from a global generator" in str(failure.value)
    assert "- nan is a failure and the search goes on: TypeError" in str(failure.value)
    assert "the budget is exact" not in str(failure.value)
    check_optimizer(Sloppy, only="the budget is exact")


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (dict, '"dict" is not a subclass'),
        (ok.Optimizer, "lacks observe and propose"),
        ("nowhere.py:Mine", "no such file"),
        ("mine.py", "name the class too"),
        ("optuna:tpee", 'did you mean "optuna:tpe"'),
    ],
)
def test_what_is_no_optimizer_is_refused(optimizer, message):
    with pytest.raises(ok.InputError, match=message):
        ok.minimize(lambda params: 0, {"x": ok.Float(0, 1)}, optimizer=optimizer)
