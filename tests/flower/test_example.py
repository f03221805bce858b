import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import REPOSITORY
from tests.flower.federation import BIN, CONNECTION, Federation

EXAMPLE = REPOSITORY / "examples" / "flower"


def loss_by_hand(params):
    task = runpy.run_path(EXAMPLE / "app/regression/task.py")
    inputs, targets = map(np.array, zip(*map(task["simulated_data"], range(4)), strict=True))
    model = np.zeros((task["INPUTS"], 1))
    for _ in range(params["rounds"]):
        local = np.stack([model] * 4)
        for _ in range(params["local-steps"]):
            local -= params["learning-rate"] * inputs.mT @ (inputs @ local - targets[..., None]) / 100
        model = local.mean(axis=0)
    inputs, targets = task["simulated_data"](1000)
    return np.mean((inputs @ model[:, 0] - targets) ** 2)


@pytest.mark.flower
@pytest.mark.slow
def test_tuning_an_existing_app(tmp_path):
    with Federation(tmp_path / "flower") as federation:
        for number in range(4):
            federation.add_node(f"node {number}", {"partition-id": number})
        command = [sys.executable, EXAMPLE / "tune.py", CONNECTION, "--flwr", BIN / "flwr", "--trainings=2"]
        # The script needs optikit, which Flower's commands then ignore.
        environment = federation.environment | {"PYTHONPATH": str(REPOSITORY)}
        first = subprocess.check_output(command, env=environment, timeout=900)
    best = json.loads(first)
    assert best["loss"] == pytest.approx(loss_by_hand(best["params"]))
    assert subprocess.check_output(command, env=environment, timeout=60) == first  # with no Flower running
