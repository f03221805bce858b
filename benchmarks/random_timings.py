"""What random timings cost to simulate, and what a priority tuned without them is worth under them.

python -m benchmarks.random_timings --uplinks speeds.csv

The file has a row for each user, with the columns up_mean, up_sd, down_mean and down_sd.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.progress import Progress, print_table
from optikit.config.toml import read_toml
from optikit.config.workspace import find_file
from optikit.schedule import Deployment, best_priority, rule_priority, time_draws, total_time

FAN = Deployment(**read_toml(find_file("objectives", "fan"))["deployment"])
ROUNDS = {"global_rounds": 100, "edge_rounds": 15, "local_steps": 3}
DRAWS, DEPLOYMENTS, UNSEEN_SEED = 1000, 10, 1


def cost_of_draws():
    """The fixed rounds are made distinct by drawing 15 of 16 clients for each, so none is skipped."""
    varying = replace(FAN, step_spread=0.1, upload_spread=0.4)
    wider = Deployment(
        *((*own, own[-1]) for own in (FAN.edge_of, FAN.step_time, FAN.upload_time)),
        FAN.edge_time,
        FAN.cloud_time,
        FAN.capacity,
    )
    work = {
        "draws": lambda: time_draws(varying, **ROUNDS, draws=DRAWS),
        "fixed": lambda: total_time(wider, **ROUNDS | {"global_rounds": 100 * DRAWS}, participation=15 / 16),
    }
    seconds = {name: [] for name in work}
    for _ in range(6):  # the first compiles, and draws the participants
        for name, simulate in work.items():
            started = time.process_time()
            simulate()
            seconds[name].append(time.process_time() - started)
    return {name: min(each) for name, each in seconds.items()}


def with_their_spreads(users):
    return FAN, replace(FAN, upload_spread=list(users.up_sd / users.up_mean))


def with_their_links(users):
    """The fan's devices and edges on these users' links. The median upload takes as long as the fan's."""
    size = np.median(FAN.upload_time) * users.up_mean.median()
    fixed = replace(FAN, upload_time=list(size / users.up_mean), download_time=list(size / users.down_mean))
    spreads = {
        "upload_spread": list(users.up_sd / users.up_mean),
        "download_spread": list(users.down_sd / users.down_mean),
    }
    return fixed, replace(fixed, **spreads)


def worth_of_priorities(fixed, varying):
    on_fixed = best_priority(fixed, **ROUNDS)
    priorities = {
        "given order": rule_priority(fixed, "given"),
        "slowest first": rule_priority(fixed, "slowest_first"),
        "tuned on fixed timings": on_fixed.priority,
        "tuned under the spreads": best_priority(varying, **ROUNDS).priority,
    }
    return {
        name: [
            total_time(fixed, priority, **ROUNDS) / on_fixed.time,
            time_draws(varying, priority, **ROUNDS, draws=100, seed=UNSEEN_SEED).mean() / on_fixed.time,
        ]
        for name, priority in priorities.items()
    }


def median_and_range(ratios):
    return f"{np.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uplinks", type=Path, help="measured speeds; without them only the cost is timed")
    parser.add_argument("--fresh", action="store_true", help="forget earlier measurements")
    uplinks, progress = parser.parse_args().uplinks, Progress("random timings")

    seconds = progress.measure("cost of draws", cost_of_draws)
    row = [
        f"{seconds['draws']:.2f} s",
        f"{seconds['fixed']:.2f} s",
        f"{seconds['draws'] / seconds['fixed']:.2f}x",
    ]
    print_table([f"{DRAWS:,} draws", "as many fixed rounds", "ratio"], [row])
    for deployed in (with_their_spreads, with_their_links) if uplinks else ():
        users, title = pd.read_csv(uplinks), deployed.__name__.replace("_", " ")
        pairs = [deployed(users.sample(FAN.clients, random_state=n)) for n in range(DEPLOYMENTS)]
        worth = [
            progress.measure(f"{title} {n}", partial(worth_of_priorities, *x)) for n, x in enumerate(pairs)
        ]
        rows = [
            [name, *map(median_and_range, zip(*(each[name] for each in worth), strict=True))]
            for name in worth[0]
        ]
        print_table([title, "time with fixed timings", "mean time under the spreads"], rows)
