"""A loss/time objective in plain Python. Put your own trainer in `loss` and your own timings in `time`.

optikit run python-example
"""

import numpy as np

import optikit as ok
from optikit.schedule import Deployment, total_time

GLOBAL_ROUNDS = 10

space = ok.Space(
    {
        "learning_rate": ok.Float(1e-3, 1, log=True),
        "local_steps": ok.Int(1, 20),
        "priority": ok.Permutation(4),
    }
)
deployment = Deployment(
    edge_of=[0, 0, 0, 0],
    step_time=[1, 3, 2, 1],
    upload_time=[4, 3, 6, 5],
    edge_time=[1],
    cloud_time=2,
    capacity=2,
)


def loss(params: dict) -> float:
    """Federated averaging of a linear model over four clients, on simulated data."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(4, 50, 8)) * rng.uniform(0.2, 1.5, size=(4, 1, 8))
    targets = inputs @ rng.normal(size=(8, 1)) + rng.normal(scale=0.3, size=(4, 50, 1))
    model = np.zeros((8, 1))
    with np.errstate(all="ignore"):  # a training that diverges is stored as a failure
        for _ in range(GLOBAL_ROUNDS):
            local = np.stack([model] * 4)
            for _ in range(params["local_steps"]):
                local -= params["learning_rate"] * inputs.mT @ (inputs @ local - targets) / 50
            model = local.mean(axis=0)
        return float(np.mean((inputs @ model - targets) ** 2))


def time(params: dict) -> float:
    return total_time(deployment, params["priority"], GLOBAL_ROUNDS, local_steps=params["local_steps"])


# The name and version keep its losses in the loss table. Raise the version whenever `loss` changes.
# After a change to `time`, keep it and run into a new folder: that trains nothing twice.
objective = ok.LossTimeObjective(
    space,
    loss=loss,
    loss_params=["learning_rate", "local_steps"],
    time=time,
    time_scale=1000,
    loss_floor=0,
    name="python-example",
    version=1,
)
