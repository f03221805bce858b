import os
import signal
import time

import psutil
import pytest

import optikit as ok

SPACE = {"n": ok.Int(0, 5)}


def test_two_workers_give_the_trials_of_one_and_train_each_key_once(tmp_path):
    def run(workers):
        def loss(params):
            with (tmp_path / f"{workers}.log").open("a") as log:
                log.write(f"{os.getpid()}\n")
            time.sleep(0.01 * (params["n"] % 3))  # so that results come back out of order
            return float("nan") if params["n"] == 2 else 1 / (1 + params["n"])

        space = {"n": ok.Int(0, 8), "p": ok.Permutation(5)}
        objective = ok.LossTimeObjective(space, loss=loss, loss_params=["n"], time=lambda p: p["p"][0])
        return ok.minimize(objective, optimizer="ga", budget=120, workers=workers)

    one, two = run(1), run(2)
    assert one.trials == two.trials
    trainers = (tmp_path / "2.log").read_text().split()
    assert len(trainers) == two.trained == two.trainings == 120 - two.table_hits
    assert len(set(trainers)) == 2
    assert not any(psutil.pid_exists(int(pid)) for pid in trainers)


def test_deaths_and_timeouts_are_retried_or_stored_and_replayed(tmp_path):
    def troubled(params):
        tries = tmp_path / str(params["n"])
        with tries.open("a") as log:
            log.write("x")
        if params["n"] == 1 or (params["n"] == 2 and tries.read_text() == "x"):
            os.kill(os.getpid(), signal.SIGKILL)
        if params["n"] == 3:
            raise MemoryError
        if params["n"] == 4:
            time.sleep(600)
        return params["n"]

    def run():
        options = {"workers": 2, "retries": 1, "timeout": 4, "store": tmp_path / "run.db"}
        return ok.minimize(troubled, SPACE, optimizer="grid", **options, callback=lambda trial: None)

    result = run()
    assert {trial.params["n"]: trial.error for trial in result.trials if trial.value is None} == {
        1: "the worker died; it may have run out of memory (tried 2 times)",
        3: "MemoryError (tried 2 times)",
        4: "timed out after 4 s",
    }
    assert run().trials == result.trials
    assert [len((tmp_path / str(n)).read_text()) for n in range(6)] == [1, 2, 2, 2, 1, 1]


def test_an_objective_that_workers_cannot_load_says_why():
    class Unloadable:
        def __call__(self, params):
            return 0

        def __reduce__(self):
            return __import__, ("a_module_that_workers_lack",)

    with pytest.raises(
        ok.InputError, match=r"a worker cannot load the objective.*a_module_that_workers_lack"
    ):
        ok.minimize(Unloadable(), SPACE, optimizer="grid", workers=2)
