import json
import shlex
import sys

import pytest

import optikit as ok
from optikit.optimizers import Problem
from tests.docs.pages import blocks, run_examples


def test_the_readme():
    result = run_examples("README.md")["result"]
    assert result.trainings <= 8
    assert sorted(result.best.params["priority"]) == list(range(15))


def test_each_direction_of_the_bridges():
    names = run_examples("bridges.md")
    objective, best = names["objective"], names["best"]
    assert objective(names["problem"].params_of(best.solution)) == best.target.fitness
    assert names["front"].F.shape[1] == 2
    assert len(names["study"].trials) == 20


def test_extending(tmp_path):
    names = run_examples("extending.md")
    climber = names["Climber"]
    optimizer = climber(Problem(ok.Space({"x": ok.Float(0, 1)}), budget=80), climber.Settings())
    while batch := optimizer.ask():
        for candidate in batch:
            optimizer.tell(candidate, abs(candidate.params["x"] - 0.9))
    assert optimizer.best.value < 0.02

    assert names["result"].best.metrics["volume"] >= 1
    assert 5.5 < names["result"].best.value < 6.5  # the best tank has a surface of 5.54

    events = [{"signal": [n, n % 2], "state": "ab"[n % 2]} for n in range(40)]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert names["read_events"](tmp_path / "events.jsonl").train.inputs.shape[1:] == (2,)


def test_a_loss_time_objective():
    assert run_examples("objectives.md")["result"].best.params["order"][0] == 0


def test_recommendations():
    names = run_examples("recommendations.md")
    assert len({trial.params["epochs"] for trial in names["result"].pareto_front()}) > 3
    assert names["fastest"].reached == 1


def test_the_schedule(optikit, tmp_path):
    names = run_examples("schedule.md")
    assert names["times"].mean() == pytest.approx(names["best"].time, rel=0.01)
    (tmp_path / "timings.csv").write_text(blocks("schedule.md", "csv")[0])
    assert "95th percentile" in optikit(*shlex.split(blocks("schedule.md", "sh")[0])[1:])[1]
    (tmp_path / "plant.toml").write_text(blocks("schedule.md", "toml")[0])
    assert "miss their round" in optikit("schedule", "plant.toml")[1]


def test_searching_the_method(tmp_path):
    (tmp_path / "methods.toml").write_text(blocks("methods.md", "toml")[0])
    objective = ok.load_objective("quickstart", space=tmp_path / "methods.toml", global_rounds=1)
    trials = ok.minimize(objective, optimizer="random", budget=6).trials
    assert {len(trial.params) for trial in trials if trial.value is not None} > {4}


def test_verifying_a_strategy():
    assert run_examples("strategies.md")["verdict"].approved


def test_a_model_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_model.py").write_text(blocks("training.md", "python")[0])
    model = {"factory": "my_model.py:build", "options": {"activation": "GELU"}}
    objective = ok.load_objective("quickstart", model=model, global_rounds=2)
    params = {"edge_rounds": 8, "local_steps": 1, "hidden_size": 8, "priority": tuple(range(15))}
    assert objective.evaluate(params).feasible


def test_arrays_as_data():
    assert not run_examples("data.md")["objective"].simulated


def test_loading_the_winner(optikit, tmp_path, monkeypatch):
    small = ("seeds=1", "trainings=2", "global_rounds=2", "optimizers=koa", "fresh_seeds=0")
    assert optikit("run", "--workers=1", *(f"--set={change}" for change in small))[0] == 0
    monkeypatch.chdir(tmp_path / "results" / "quickstart")
    monkeypatch.syspath_prepend(tmp_path / "results" / "quickstart")
    names = {}
    exec(blocks("reports.md", "python")[0], names)
    del sys.modules["best_model"]
    assert not names["model"].training


def test_the_walk_through(optikit, tmp_path):
    run_examples("walkthrough.md")
    (tmp_path / "timings.csv").write_text(blocks("walkthrough.md", "csv")[0])
    small = ["--workers=1", "--set=budget=4", "--set=trainings=2", "--set=seeds=1", "--set=global_rounds=2"]
    commands = [shlex.split(block)[1:] for block in blocks("walkthrough.md", "sh")]
    ended = [optikit(*command, *(small if command[0] == "run" else ())) for command in commands]
    assert not any(status for status, _, _ in ended)
    shown, _, *results = (output for _, output, _ in ended)
    assert shown.split() == blocks("walkthrough.md", "text")[0].split()
    assert ["edge_rounds" in result for result in results] == [True, False, True]
    assert "probability" in results[1]
