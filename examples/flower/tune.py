"""Tunes an existing Flower app: its loss comes from real runs, and its time from optikit's clock.

Start a SuperLink and four SuperNodes, with partition-id 0 to 3 in their node configs. Then:

python tune.py CONNECTION --flwr PATH/TO/flwr
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

import optikit as ok
from optikit.schedule import Deployment, total_time

APP = Path(__file__).parent / "app"

space = ok.Space(
    {
        "learning-rate": ok.Float(0.01, 0.5, log=True),
        "local-steps": ok.Int(1, 20),
        "rounds": ok.Int(1, 4),
    }
)
# Invented, in seconds. Put in what your own devices take.
devices = Deployment.flat(step_time=[0.1, 0.3, 0.2, 0.1], upload_time=[4, 3, 6, 5])


def tuned(connection: str, flwr: str) -> ok.LossTimeObjective:
    def loss(params: dict) -> list[float]:
        """A loss for each round, so that one run also answers every shorter one."""
        config = " ".join(f"{key}={json.dumps(value)}" for key, value in params.items())
        command = [flwr, "run", APP, connection, "--stream", "--run-config", config]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        if not (
            found := re.search(r"LOSSES (\[.*\])", output)
        ):  # `flwr run` may succeed though the app failed
            raise RuntimeError(f"the run gave no losses: {output[-500:]}")
        return json.loads(found[1])

    def time(params: dict) -> float:
        return total_time(devices, global_rounds=params["rounds"], local_steps=params["local-steps"])

    # The name and version keep each run's losses for good. Raise the version when the app changes.
    return ok.LossTimeObjective(
        space,
        loss=loss,
        loss_params=["learning-rate", "local-steps"],
        rounds="rounds",
        time=time,
        time_scale=200,
        loss_floor=0,
        name="flower-regression",
        version=1,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("connection", help="its name in Flower's config.toml")
    parser.add_argument("--flwr", default="flwr", help="the command, if Flower has an environment of its own")
    parser.add_argument("--trainings", type=int, default=8, help="how many settings to run on Flower")
    given = parser.parse_args()
    result = ok.minimize(tuned(given.connection, given.flwr), budget=40, trainings=given.trainings, seed=0)
    print(json.dumps({"params": result.best.params, **result.best.metrics}))
