"""The problem on which every optimizer is tried. As a program, it prints every optimizer's trials."""

import json
import math

import optikit as ok
from optikit.objectives.base import FunctionObjective
from optikit.optimizers.registry import optimizer_class
from optikit.study.plan import RunPlan

# An evolutionary, a swarm and a human-based class, one that draws through SciPy, and one without a seed.
MEALPY = [f"mealpy:{name}" for name in ("BaseGA", "OriginalPSO", "OriginalTLO", "JADE", "OriginalPSS")]
NAMES = [*ok.optimizer_names(), *MEALPY]
BUDGET = 29  # a prime, so that every algorithm's last batch is cut short

SPACE = ok.Space(
    {
        "rate": ok.Float(1e-4, 1, log=True),
        "width": ok.Int(8, 64, step=8, log=True),
        "steps": ok.Int(1, 10),
        "shape": ok.Choice(["wide", None, (3, 4)]),
        "order": ok.Permutation(3),
        "rounds": 100,
    }
)
LOSS_PARAMS = ["rate", "width", "steps", "shape"]

# Of each kind one, in a chain, before its parent, and for the time alone.
CONDITIONAL = ok.Space(
    {
        "decay": ok.Float(0, 1, when={"schedule": ["step"]}),
        "method": ok.Choice(["sgd", "momentum", "adam"]),
        "schedule": ok.Choice(["constant", "step"], when={"method": ["momentum", "adam"]}),
        "warm_up": ok.Int(1, 4, when={"method": "adam"}),
        "slots": ok.Int(1, 2),
        "order": ok.Permutation(3, when={"slots": [1], "method": ["sgd", "adam"]}),
    }
)


def loss(params):
    return (math.log10(params["rate"]) + 2) ** 2 + 8 / params["width"] + (params["shape"] is None)


def time(params):
    return 1000 * params["steps"] * (1 + params["order"][0])


def loss_time(space=SPACE, loss=loss, loss_params=LOSS_PARAMS, time=time):
    return ok.LossTimeObjective(space, loss=loss, loss_params=loss_params, time=time, time_scale=5000)


def needs_structure(name):
    return name != "auto" and optimizer_class(name).needs_structure


def objective_for(name, function=None, space=SPACE):
    """`function`, or else the usual score, in the simplest form that the optimizer takes."""
    if not needs_structure(name):
        return FunctionObjective(function or loss_time(), space)
    return loss_time(space, function, list(space), lambda params: 0) if function else loss_time()


def brief_settings(name, budget=BUDGET):
    """A model is slow to fit, so whatever has start-up trials leaves only the last three to its model."""
    has_startup = name != "auto" and "n_startup_trials" in optimizer_class(name).Settings.model_fields
    return {"n_startup_trials": budget - 3} if has_startup else {}


def plan_for(name):
    return RunPlan(objective_for(name), name, BUDGET, settings=brief_settings(name), label=name)


def search(name, objective=None, **options):
    options = {"budget": BUDGET, "optimizer_settings": brief_settings(name), **options}
    return ok.minimize(objective or objective_for(name), optimizer=name, **options)


if __name__ == "__main__":
    print(json.dumps({name: [trial.packed.hex() for trial in search(name).trials] for name in NAMES}))
