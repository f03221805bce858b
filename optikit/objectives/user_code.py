"""Objectives written in Python, named as "file.py:name" or "module:name"."""

import importlib
import traceback
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import cloudpickle

from optikit._user_code import callable_in, make_importable, run_source, source_digest
from optikit.errors import InputError
from optikit.objectives.base import FunctionObjective, Objective
from optikit.objectives.evaluation import describe_error
from optikit.objectives.files import Loading, ObjectiveFile
from optikit.objectives.loss_time import LossTimeObjective

DEFAULT_NAME = "objective"


class PythonFile(ObjectiveFile):
    """`function` names a plain function or an `Objective`. A module's own `space` serves if none is given."""

    function: str
    version: str | int | None = None
    loss_weight: float | None = None
    time_weight: float | None = None
    time_scale: float | None = None

    paths = ("function",)

    def build(self, loading: Loading) -> Objective:
        if loading.data is not None:
            raise InputError(f"{self.function} is written in Python and takes no data file")
        place, name = split_reference(self.function)
        key = f"module {loading.path.parent / place}"
        if key not in loading.shared:
            loading.shared[key] = load_module(place, loading.path.parent)
        module = loading.shared[key]
        target = callable_in(module, name, place=place, kind="objective")
        own_space = target.space if isinstance(target, Objective) else getattr(module, "space", None)
        with loading.space(own_space if self.space is None else self.space) as space:
            if isinstance(target, Objective):
                objective = target.with_space(space)
            else:
                objective = FunctionObjective(target, space, name=f"{Path(place).name}:{name}")
        # Without a version, only the source can tell a stored run that the objective has changed.
        objective.version = str(self.version or objective.version or f"source {module_digest(module)}")
        return self._weighted(objective)

    def _weighted(self, objective: Objective) -> Objective:
        weights = self.model_dump(include={"loss_weight", "time_weight", "time_scale"}, exclude_none=True)
        if isinstance(objective, LossTimeObjective):
            objective.weights = replace(objective.weights, **weights)
        elif weights:
            raise InputError(f"{next(iter(weights))}: {self.function} is not a LossTimeObjective")
        return objective


def names_code(reference: str) -> bool:
    return reference.endswith(".py") or (":" in reference and reference.rpartition(":")[2].isidentifier())


def split_reference(reference: str) -> tuple[str, str]:
    if not names_code(reference):
        raise InputError(f'function: should be "file.py:name" or "module:name", got "{reference}"')
    place, _, name = (reference, "", DEFAULT_NAME) if reference.endswith(".py") else reference.rpartition(":")
    return place, name


def load_module(place: str, folder: Path) -> ModuleType:
    path = folder / Path(place).expanduser() if place.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{path}: no such file")
    make_importable(path.parent if path else folder, Path.cwd())
    try:
        module = run_source(path, path.read_bytes(), "objective") if path else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = f"line {lines[-1]}: " if lines else ""
        raise InputError(f"{path or place}: {line}{describe_error(error)}") from error
    if path or "site-packages" not in str(getattr(module, "__file__", "site-packages")):
        cloudpickle.register_pickle_by_value(module)  # a cluster's workers do not have the file
    return module


def module_digest(module: ModuleType) -> str:
    path = Path(getattr(module, "__file__", None) or "")
    return source_digest(path.read_bytes() if path.is_file() else b"")[:12]
