"""`optikit run`."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from optikit.cli.options import Changes, Data, Json, parse_assignments
from optikit.cli.progress import StudyProgress
from optikit.cli.results import conclude
from optikit.cli.terminal import say
from optikit.core.errors import InputError
from optikit.study.definition import Study, load_study
from optikit.study.execution import execute_study
from optikit.study.runner import MAX_WORKERS


def run(
    study: Annotated[str, typer.Argument(help="A study's name or path.")] = "quickstart",
    data: Data = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default results/STUDY.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=MAX_WORKERS, help="By default one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    changes: Changes = None,
    go_on: Annotated[
        bool, typer.Option("--go-on", help="Let runs that cannot be replayed go on from their stored trials.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a study, or resume it."""
    from optikit.study.processes import available_cores

    if scheduler and workers:
        raise InputError("--workers counts processes on this machine; a cluster brings its own")
    # Cores go to workers. The driver keeps to one thread like them, so that one worker rounds as many do.
    os.environ["OMP_NUM_THREADS"] = "1"
    with _stopping_cleanly(), threadpool_limits(1), ExitStack() as stack:
        loaded = load_study(study, data=data, changes=parse_assignments("--set", changes))
        folder = out or Path("results") / loaded.name
        client = None
        if scheduler:
            from optikit.study.cluster import connect

            client = stack.enter_context(connect(scheduler))
        say(_announcement(loaded, folder), stderr=True)
        with StudyProgress(loaded) as progress:
            workers = workers or available_cores()
            execute_study(loaded, folder, workers=workers, client=client, go_on=go_on, watcher=progress)
        if progress.cut_short:
            say("note: the time limit stopped the study; run the same command to go on", stderr=True)
        conclude(folder, as_json=as_json)


def _announcement(study: Study, folder: Path) -> str:
    file = study.file
    simulated = " on simulated data" if getattr(study.scenarios[0].objective, "simulated", False) else ""
    trainings = f" and {file.trainings:,} trainings" if file.trainings else ""
    runs = "1 run" if len(study.plans) == 1 else f"{len(study.plans):,} runs"
    limits = f"up to {file.budget:,} evaluations{trainings}"
    return f"Study {study.name}{simulated}: {runs} of {limits}, into {folder}"


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Ctrl-C and SIGTERM both unwind the stack, which ends the workers and closes the store."""
    received = signal.SIGINT

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Every finished evaluation is stored; run the same command to resume.", stderr=True)
        raise typer.Exit(128 + received) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
