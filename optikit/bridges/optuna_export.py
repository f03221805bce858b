"""Finished runs as an Optuna database, which `optuna.load_study` and optuna-dashboard open."""

import sqlite3
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import optuna
from optuna.trial import FrozenTrial, TrialState

from optikit.bridges.optuna_coding import Coding, quietly
from optikit.bridges.optuna_objective import CONSTRAINT, attributes_of
from optikit.errors import StorageError
from optikit.space import Space


@dataclass(frozen=True)
class ExportedTrial:
    params: Mapping[str, Any]
    value: float | None  # in the run's own direction; None for a failure
    metrics: Mapping[str, float] = field(default_factory=dict)
    error: str | None = None
    violation: float = 0.0


@dataclass(frozen=True)
class ExportedRun:
    name: str  # of its Optuna study, so no two runs share one
    space: Space
    direction: Literal["minimize", "maximize"]
    trials: Sequence[ExportedTrial]


def export_to_optuna(runs: Iterable[ExportedRun], path: str | Path) -> None:
    """Write an SQLite file with one study for each run. It replaces `path` only once it is whole."""
    path = Path(path)
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            _write(runs, Path(folder, path.name))
            Path(folder, path.name).replace(path)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _write(runs: Iterable[ExportedRun], draft: Path) -> None:
    with closing(sqlite3.connect(draft)) as connection, quietly():
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")  # only a draft
        storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": lambda: connection})
        for run in runs:
            coding = Coding.of_space(run.space)
            constrained = any(trial.violation for trial in run.trials)
            study = optuna.create_study(storage=storage, study_name=run.name, direction=run.direction)
            study.add_trials(_frozen(trial, coding, constrained) for trial in run.trials)
        storage.remove_session()
        storage.engine.dispose()


def _frozen(trial: ExportedTrial, coding: Coding, constrained: bool) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=TrialState.FAIL if trial.value is None else TrialState.COMPLETE,
        value=trial.value,
        params=coding.to_optuna(trial.params),
        distributions=coding.distributions,
        user_attrs=attributes_of(coding.space, trial.params, trial.metrics, trial.error),
        constraints={CONSTRAINT: min(trial.violation, sys.float_info.max)} if constrained else None,
    )
