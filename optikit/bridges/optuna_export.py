"""Finished runs as an Optuna database, which `optuna.load_study` and optuna-dashboard open."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import optuna
from optuna.distributions import distribution_to_json
from optuna.study import StudyDirection

from optikit.bridges.optuna_coding import Coding, quietly
from optikit.bridges.optuna_objective import attributes_of
from optikit.core.errors import StorageError
from optikit.space import Space

_TRIAL = "INSERT INTO trials (number, study_id, state, datetime_start, datetime_complete) VALUES (?,?,?,?,?)"
_PARAMETER = (
    "INSERT INTO trial_params (trial_id, param_name, param_value, distribution_json) VALUES (?,?,?,?)"
)
_VALUE = "INSERT INTO trial_values (trial_id, objective, value, value_type) VALUES (?, 0, ?, 'FINITE')"
_USER_ATTRIBUTE = "INSERT INTO trial_user_attributes (trial_id, key, value_json) VALUES (?,?,?)"
_SYSTEM_ATTRIBUTE = "INSERT INTO trial_system_attributes (trial_id, key, value_json) VALUES (?,?,?)"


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
            study_id = storage.create_new_study([StudyDirection[run.direction.upper()]], run.name)
            with connection:
                _insert_trials(connection, study_id, run)
        storage.remove_session()
        storage.engine.dispose()


def _insert_trials(connection: sqlite3.Connection, study_id: int, run: ExportedRun) -> None:
    """Straight into Optuna's tables: `add_trials` takes 25 ms a trial, which is minutes for a small study."""
    coding, now = Coding.of_space(run.space), datetime.now().isoformat(" ", "microseconds")
    described = {key: distribution_to_json(one) for key, one in coding.distributions.items()}
    constrained = any(trial.violation for trial in run.trials)
    for number, trial in enumerate(run.trials):
        state = "FAIL" if trial.value is None else "COMPLETE"
        row = connection.execute(_TRIAL, (number, study_id, state, now, now)).lastrowid
        for key, value in coding.to_optuna(trial.params).items():
            stored = coding.distributions[key].to_internal_repr(value)
            connection.execute(_PARAMETER, (row, key, stored, described[key]))
        for key, value in attributes_of(run.space, trial.params, trial.metrics, trial.error).items():
            connection.execute(_USER_ATTRIBUTE, (row, key, json.dumps(value)))
        if trial.value is not None:
            connection.execute(_VALUE, (row, trial.value))
        if constrained:  # as a list, the one form that optuna-dashboard reads as well as Optuna
            violation = json.dumps([min(trial.violation, sys.float_info.max)])
            connection.execute(_SYSTEM_ATTRIBUTE, (row, "constraints", violation))
