"""A study's progress on standard error: a live bar on a terminal, a line now and then elsewhere."""

import time
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from optikit.cli.terminal import console, printable, say, shown
from optikit.study.definition import Study
from optikit.study.plan import RunPlan
from optikit.study.result import Result, Trial
from optikit.study.run import Run

_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 10


class StudyProgress:
    def __init__(self, study: Study) -> None:
        self._runs = len(study.plans)
        self._ended = self._evaluations = self._trained = 0
        self.cut_short = False
        terminal = console(stderr=True)
        self._live = terminal.is_terminal
        self._bar = Progress(
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=terminal,
            transient=True,
            disable=not self._live,
        )
        self._task = self._bar.add_task("starting", total=self._runs)
        self._interval = _REDRAW_SECONDS if self._live else _LINE_SECONDS
        self._next_update = time.monotonic() + self._interval

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def running(self, runs: list[Run]) -> None:
        if time.monotonic() < self._next_update:
            return
        self._next_update = time.monotonic() + self._interval
        evaluations = self._evaluations + sum(len(run.trials) for run in runs)
        trained = self._trained + sum(run.trained for run in runs)
        text = f"{self._ended}/{self._runs} runs, {evaluations:,} evaluations"
        text += f", {trained:,} trained" if trained else ""
        best: Trial | None = runs[0].best if runs else None
        if best and best.value is not None:
            text += f"; {runs[0].plan.label} is at {shown(best.value)}"
        self._show(text, self._ended + sum(min(1, run.optimizer.progress()) for run in runs))

    def ended(self, plan: RunPlan, result: Result) -> None:
        self._ended += 1
        self._evaluations += len(result.trials)
        self._trained += result.trained
        self.cut_short |= result.stopped_by == "time_limit"

    def answering(self) -> None:
        self.cut_short |= self._ended < self._runs
        self._show(f"{self._ended}/{self._runs} runs; checking the winners", self._ended)

    def _show(self, text: str, completed: float) -> None:
        if self._live:
            self._bar.update(self._task, description=printable(text), completed=completed)
        else:
            say(text, stderr=True)
