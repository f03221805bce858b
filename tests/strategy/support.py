"""Strategies, and a small network whose outcome follows one plain rule."""

import numpy as np

from optikit.strategy import Strategy


def strategy(goals="latency < 15", actions=(), entities="pump", **rest):
    return Strategy.parse({"goals": goals, "actions": actions, "entities": entities, **rest})


def record_lines(count=300):
    """North and east know latency, which is 20 ms times the load, halved by a boost. West knows jitter."""
    random, lines = np.random.default_rng(0), ["node,entity,goals,actions,load,satisfaction"]
    for node, metric, action in [
        ("north", "latency", "boost"),
        ("east", "latency", "boost"),
        ("west", "jitter", "damp"),
    ]:
        for _ in range(count):
            bound, load, acts = (
                random.integers(5, 31),
                round(random.uniform(0.8, 1.2), 2),
                random.random() < 0.5,
            )
            met = 20 * load / (1 + acts) < bound
            actions = f"{action}(level={random.integers(1, 4)})" if acts else ""
            lines.append(f"{node},pump,{metric} < {bound},{actions},{load},{int(met)}")
    return lines


def write_network(folder, lines=None, extra=""):
    (folder / "records.csv").write_text("\n".join(lines or record_lines()) + "\n")
    path = folder / "network.toml"
    path.write_text(f'records = "records.csv"\nconditions = ["load"]\n{extra}')
    return path
