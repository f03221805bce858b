"""Whole studies, as a user runs them: the quickstart from cold, two workers against one, and the fan.

python -m benchmarks.studies --data accelerometer.csv
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.progress import Progress, print_table


def run(folder, cache, *arguments, **environment):
    """The wall seconds of one `optikit run` into a new folder, and what it printed."""
    command = [
        sys.executable,
        "-m",
        "optikit",
        "run",
        *arguments,
        "--json",
        "--out",
        tempfile.mkdtemp(dir=folder),
    ]
    environment = {**os.environ, "OPTIKIT_CACHE_DIR": str(Path(folder, cache)), **environment}
    started = time.perf_counter()
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, json.loads(ended.stdout)


def quickstart(folder):
    return run(folder, "quickstart", "quickstart", NUMBA_CACHE_DIR=str(Path(folder, "numba")))[0]


def workers(folder, data):
    study = ("fan", "--data", data, "--set", "seeds=1", "--set", "trainings=12")
    run(folder, "warm-up", "fan", "--data", data, "--set", "seeds=1", "--set", "trainings=1")  # compiles
    return [run(folder, f"{count} workers", *study, "--workers", str(count))[0] for count in (1, 2)]


def fan(folder, data):
    return [run(folder, "fan", "fan", "--data", data) for _ in ("cold", "warm")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--fresh", action="store_true")
    data, progress = parser.parse_args().data, Progress("studies")
    with tempfile.TemporaryDirectory() as folder:
        first = progress.measure("quickstart", lambda: quickstart(folder))
        one, two = progress.measure("workers", lambda: workers(folder, data))
        (cold, printed), (warm, again) = progress.measure("fan", lambda: fan(folder, data))
    rows = [
        ["quickstart, compilation included", f"{first:.0f} s"],
        ["a cold study with one worker, and with two", f"{one:.0f} s and {two:.0f} s: {one / two:.2f}x"],
        ["fan, cold", f"{cold:.0f} s, {describe(printed)}"],
        ["fan, into a new folder", f"{warm:.0f} s, {describe(again)}"],
    ]
    print_table(["study", "wall time"], rows)


def describe(printed):
    accuracy = printed["scenarios"][0]["best"]["test"]["accuracy"]
    return f"{printed['costs']['trained']} trainings, test accuracy {accuracy:.3f}"


if __name__ == "__main__":
    main()
