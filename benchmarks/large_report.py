"""Time, memory and size of the report on 500,000 evaluations: `python -m benchmarks.large_report`.

The study is really run, on a formula with the shape of the fan's objective, into benchmarks/.progress.
"""

import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import optikit as ok
from benchmarks.progress import Progress, print_table
from optikit.study.definition import load_study
from optikit.study.execution import execute_study

FOLDER = Path(__file__).parent / ".progress" / "large-report"
STUDY = """
objective = "../../large_report.py"
optimizers = ["koa", "ga", "pso", "random"]
seeds = 25
budget = 5000
"""


def loss(params):
    work = params["edge_rounds"] * params["local_steps"] * params["hidden_size"]
    value = 0.2 + 3 / math.sqrt(work) + 0.02 * math.sin(work)
    return {"loss": value, "accuracy": math.exp(-value), "train_loss": 0.9 * value, "validation_loss": value}


def duration(params):
    waiting = sum(abs(rank - client) for client, rank in enumerate(params["priority"]))
    return params["edge_rounds"] * params["hidden_size"] * (20 * params["local_steps"] + waiting)


objective = ok.LossTimeObjective(
    ok.load_space("fan"), loss=loss, loss_params=["edge_rounds", "local_steps", "hidden_size"], time=duration
)
objective.version = "1"


def run_study():
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "large.toml").write_text(STUDY)
    execute_study(load_study(FOLDER / "large.toml"), FOLDER)


def command(*arguments):
    """A whole command in a process of its own: seconds on the clock, seconds of CPU, and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "optikit", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"optikit {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main():
    progress = Progress("large_report")
    if "--fresh" in sys.argv:
        shutil.rmtree(FOLDER, ignore_errors=True)
    progress.measure("study", run_study)
    rows = []
    for name, file in (("report", "report.html"), ("export", "trials.csv")):
        seconds, cpu, memory = progress.measure(name, lambda name=name: command(name, str(FOLDER)))
        size = (FOLDER / file).stat().st_size / 1e6
        rows.append(
            [f"optikit {name}", f"{seconds:.0f} s", f"{cpu:.0f} s", f"{memory:.0f} MB", f"{size:.1f} MB"]
        )
    with (FOLDER / "trials.csv").open() as lines:
        print(f"{sum(1 for _ in lines) - 1:,} evaluations\n")
    print_table(["command", "time", "CPU time", "peak memory", "file"], rows)


if __name__ == "__main__":
    main()
