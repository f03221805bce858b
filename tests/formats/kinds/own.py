"""A user's own code. Stores and loss keys hold this file's digest, so it is never changed."""

import math

import optikit as ok
from optikit.federated.wireless import Action

space = {"x": ok.Float(-1, 1)}


def bowl(params):
    return params["x"] ** 2


def loss(params):
    return abs(params["shape"](params["x"]) - 0.5)


def time(params):
    return 1 + sum(place * rank**2 for place, rank in enumerate(params["order"])) * (2 + params["x"])


weighed = ok.LossTimeObjective(
    {**space, "shape": ok.Choice([math.sin, math.cos]), "order": ok.Permutation(9)},
    loss=loss,
    loss_params=["x", "shape"],
    time=time,
    time_scale=1000,
    name="weighed",
    version=1,
)


def model(input_shape, outputs):
    from torch import nn

    return nn.Sequential(nn.Linear(input_shape[0], 5), nn.Tanh(), nn.Dropout(0.1), nn.Linear(5, outputs))


def policy(seen):
    return Action(1 + len(seen.history), 7)
