"""Kill real runs 100 times at random moments, resume them, and compare their trials with an unbroken run's.

python -m benchmarks.kills
"""

import random
import signal
import tempfile
import time
from pathlib import Path

from benchmarks.progress import Progress, print_table
from tests.study.kills import Workspace, stop

KILLS = 100


def broken_study(folder, number, expected):
    """One study, killed again and again until it ends by itself."""
    workspace, rng = Workspace(Path(folder, str(number))), random.Random(number)
    kills = in_flight = 0
    while True:
        workers = rng.choice([1, 2])
        process = workspace.start("--workers", str(workers))
        if rng.random() < 0.2:  # while starting up or replaying
            time.sleep(rng.uniform(0, 1.5))
        else:
            workspace.await_trainings(len(workspace.trainings()) + rng.randint(1, 3), process)
            time.sleep(rng.uniform(0, 0.06))
        errors = stop(process, process.kill)
        if process.returncode != -signal.SIGKILL:
            assert process.returncode == 0, errors
            break
        kills, in_flight = kills + 1, in_flight + workers
    repeated = len(workspace.trainings()) - len(set(workspace.trainings()))
    return [kills, int(workspace.trials() != expected), repeated, in_flight]


def main():
    progress, studies = Progress("kills"), []
    with tempfile.TemporaryDirectory() as folder:
        expected = Workspace(Path(folder, "unbroken")).finish("--workers", "1")
        while sum(study[0] for study in studies) < KILLS:
            number = len(studies)
            studies.append(
                progress.measure(f"study {number}", lambda n=number: broken_study(folder, n, expected))
            )
    kills, differing, repeated, in_flight = map(sum, zip(*studies, strict=True))
    header = ["kills", "studies", "that differ", "trainings repeated", "workers at the kills"]
    print_table(header, [[kills, len(studies), differing, repeated, in_flight]])
    raise SystemExit(bool(differing or repeated > in_flight))


if __name__ == "__main__":
    main()
