"""Trials as a DataFrame, and as a CSV file that is safe to open in a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from optikit.space import Float, Int
from optikit.study.records import RunRecord

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_COLUMNS = (
    "scenario", "optimizer", "seed", "number", "value", "violation", "error",
    "trainings", "seconds", "trained"
)  # fmt: skip


def trials_frame(runs: Sequence[RunRecord]) -> pd.DataFrame:
    """One row for each trial. A parameter or metric whose name is taken gets "param_" or "metric_"."""
    names = [name for run in runs for name in (*run.space, *_asked(run))]
    params = _free_names(names, "param_", _COLUMNS)
    taken = [*_COLUMNS, *params.values()]
    metrics = _free_names([name for run in runs for name in run.metrics], "metric_", taken)
    frames = [_run_frame(run, params, metrics) for run in runs if len(run)]
    frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return frame.reindex(columns=[*taken, *metrics.values()])


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.rename(columns=_inert)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_inert)
    safe.to_csv(path, index=False, lineterminator="\r\n")  # so that a lone \r in a cell is quoted too


def _run_frame(run: RunRecord, params: dict[str, str], metrics: dict[str, str]) -> pd.DataFrame:
    errors = pd.Series([run.errors.get(row) for row in range(len(run))], dtype=object)
    origin = (run.stored.scenario or "default", run.label, run.stored.seed, run.numbers)
    outcome = (run.values, run.violations, errors, run.trainings, run.seconds, run.trained)
    return pd.DataFrame(
        dict(zip(_COLUMNS, (*origin, *outcome), strict=True))
        | {params[name]: _parameter(run, name) for name in run.space}
        | {params[name]: column for name, column in _asked(run).items()}
        | {metrics[name]: column for name, column in run.metrics.items()}
    )


def _asked(run: RunRecord) -> dict[str, pd.Series]:
    """The rounds and training seeds, where the optimizer asked for any."""
    asked = {}
    if run.rounds.any():
        asked[run.rounds_param] = pd.Series(
            [run.params(row).get(run.rounds_param) for row in range(len(run))], dtype="Int64"
        )
    if (run.seeds >= 0).any():
        asked["training_seed"] = pd.Series(run.seeds, dtype="Int64").mask(run.seeds < 0)
    return asked


def _parameter(run: RunRecord, name: str) -> "pd.Series[Any]":
    """Empty where it is inactive. Whole numbers stay whole."""
    column, dimension = pd.Series(run.column(name)), run.space[name]
    if dimension.when and isinstance(dimension, Int | Float):
        return column.astype("Int64" if isinstance(dimension, Int) else "float64")
    return column.infer_objects()


def _free_names(names: Sequence[str], prefix: str, taken: Sequence[str]) -> dict[str, str]:
    free = {name: name for name in names}
    for name in [name for name in free if name in taken]:
        while free[name] in taken or list(free.values()).count(free[name]) > 1:
            free[name] = prefix + free[name]
    return free


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(cell, tuple):
        return str(list(cell))
    if isinstance(cell, str) and (cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith("=")):
        return f"'{cell}"
    return cell
