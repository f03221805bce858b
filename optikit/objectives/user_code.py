"""Objectives written in Python, named as "file.py:name" or "module:name"."""

import hashlib
import importlib
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from optikit.errors import InputError, located, unknown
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

    def build(self, loading: Loading) -> Objective:
        if loading.data is not None:
            raise InputError(f"{self.function} is written in Python and takes no data file")
        place, name = split_reference(self.function)
        key = f"module {loading.path.parent / place}"
        if key not in loading.shared:
            loading.shared[key] = _load_module(place, loading.path.parent)
        module = loading.shared[key]
        target = _attribute(module, name, place)
        own_space = target.space if isinstance(target, Objective) else getattr(module, "space", None)
        space, where = loading.space(own_space if self.space is None else self.space)
        if isinstance(target, Objective):
            with located(where):
                objective = target.with_space(space)
        else:
            objective = FunctionObjective(target, space, name=f"{Path(place).name}:{name}")
        # Without a version, only the source can tell a stored run that the objective has changed.
        objective.version = str(self.version or objective.version or f"source {_source_digest(module)}")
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


def make_importable(folder: Path) -> None:
    for path in (str(folder.absolute()), str(Path.cwd())):
        if path not in sys.path:
            sys.path.append(path)


def _load_module(place: str, folder: Path) -> ModuleType:
    path = folder / Path(place).expanduser() if place.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{path}: no such file")
    make_importable(path.parent if path else folder)
    try:
        module = _run_file(path) if path else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = f"line {lines[-1]}: " if lines else ""
        raise InputError(f"{path or place}: {line}{describe_error(error)}") from error
    if path or "site-packages" not in str(getattr(module, "__file__", "site-packages")):
        cloudpickle.register_pickle_by_value(module)  # a cluster's workers do not have the file
    return module


def _run_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    module = ModuleType(f"_optikit_objective_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # dataclasses look a class's module up there
    exec(compile(source, str(path), "exec"), vars(module))
    return module


def _attribute(module: ModuleType, name: str, place: str) -> Any:
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        own = [key for key, value in functions.items() if key[0] != "_" and not isinstance(value, type)]
        raise InputError(f"{place}: {unknown('objective', name, own)}")
    return functions[name]


def _source_digest(module: ModuleType) -> str:
    path = Path(getattr(module, "__file__", None) or "")
    source = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    return hashlib.sha256(source).hexdigest()[:12]
