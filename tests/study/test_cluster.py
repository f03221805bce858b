import os
import signal
import subprocess
import sys
import time

import distributed
import pytest

import optikit as ok
from tests.study.kills import OBJECTIVE, Workspace, wait_until

# The loss notes in the worker's own folder each time that it arrives there.
TRAVELLING = OBJECTIVE.replace(
    "space = {",
    """
class Data:
    def __reduce__(self):
        return arrive, ()

def arrive():
    open("arrivals", "a").write("x")

plain_loss = loss
def loss(params, data=Data()):
    return plain_loss(params)

space = {""",
)


@pytest.fixture
def scheduler():
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def start_worker(scheduler, tmp_path):
    started = []

    def start(*arguments, **environment):
        folder = tmp_path / f"worker {len(started)}"
        folder.mkdir()
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            scheduler.scheduler.address,
            *arguments,
        ]
        command += [
            "--nthreads",
            "1",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        environment = {**os.environ, "OPTIKIT_CACHE_DIR": str(folder / "cache"), **environment}
        started.append(
            subprocess.Popen(
                command, cwd=folder, env=environment, stderr=subprocess.DEVNULL, start_new_session=True
            )
        )
        return started[-1], folder

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_trials(tmp_path, scheduler, start_worker):
    local, remote = Workspace(tmp_path / "local"), Workspace(tmp_path / "remote", TRAVELLING)
    log = str(remote.folder / "trainings.log")
    workers = [start_worker("--no-nanny", TRAINING_LOG=log) for _ in range(2)]
    expected = local.finish("--workers", "1")
    scheduler.wait_for_workers(2, timeout=120)

    process = remote.start("--scheduler", scheduler.scheduler.address)
    wait_until(lambda: all((folder / "arrivals").exists() for _, folder in workers))
    remote.await_trainings(10, process)
    workers[0][0].kill()
    assert len(remote.trainings()) < len(local.trainings())
    errors = process.communicate(timeout=300)[1]

    assert process.returncode == 0, errors
    assert remote.trials() == expected
    assert len(remote.trainings()) <= len(local.trainings()) + 1  # only the one in flight, again
    for _, folder in workers:
        assert (folder / "arrivals").read_text() == "x"
        assert not (folder / "cache").exists()


def test_a_client_from_python_with_a_timeout(scheduler, start_worker):
    start_worker()

    def hangs_at_two(params):
        time.sleep(600 * (params["n"] == 2))
        return params["n"]

    result = ok.minimize(hangs_at_two, {"n": ok.Int(1, 4)}, optimizer="grid", client=scheduler, timeout=3)
    assert {t.params["n"]: t.error for t in result.trials} == {
        1: None,
        2: "timed out after 3 s",
        3: None,
        4: None,
    }
