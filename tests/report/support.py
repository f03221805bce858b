"""Small studies to report on."""

import json
import re

import optikit as ok

HOSTILE = "<script>window.pwned=1</script><img src=x onerror='window.pwned=1'>[red]"

FORMULAS = """
import optikit as ok

space = {"x": ok.Float(-5, 5), "y": ok.Float(-5, 5)}


def bowl(params):
    return ok.Evaluation((params["x"] - 1) ** 2 + params["y"] ** 2, {"cost": params["x"]})


def broken(params):
    raise RuntimeError("no licence")


weighed = ok.LossTimeObjective(
    {"width": ok.Int(1, 8), "slack": ok.Int(0, 1)},
    loss=lambda params: {"loss": 1 / params["width"], "accuracy": params["width"] / 10},
    loss_params=["width"],
    time=lambda params: 10 * params["width"] + params["slack"],
    time_scale=100,
)
"""

FEDERATED = """
time_scale = 500
[space]
edge_rounds = { type = "int", low = 1, high = 4 }
local_steps = { type = "int", low = 1, high = 3 }
priority = { type = "permutation" }
[data]
simulation = { machines = 4 }
window = 64
steps = 8
stride = 128
held_out_stride = 256
[model]
hidden_size = 8
[training]
global_rounds = 3
[deployment]
edge_of = [0, 0, 1, 1]
step_time = [1, 2, 1, 5]
upload_time = [4, 1, 3, 6]
edge_time = [1, 1]
cloud_time = 2
capacity = 1
"""


def write_study(folder, objective, text=""):
    """`objective` is a name in FORMULAS, or "federated"."""
    (folder / "formulas.py").write_text(FORMULAS)
    (folder / "federated.toml").write_text(FEDERATED)
    reference = "federated.toml" if objective == "federated" else f"formulas.py:{objective}"
    (folder / "study.toml").write_text(f'objective = "{reference}"\n{text}')
    return folder / "study.toml"


def run(folder, objective, text="", *, out="out", **overrides):
    return ok.run_study(write_study(folder, objective, text), out=folder / out, overrides=overrides)


def scenario(results):
    return results.summary()["scenarios"][0]


def figures(page):
    """Each figure's traces, by its title."""
    found = re.findall(
        r'<h4>(.*?)</h4>.*?<script type="application/json">(.*?)</script>', page.read_text(), re.S
    )
    return {title: json.loads(plot)["data"] for title, plot in found}
