"""Running a user's Python file, and telling whether its source has changed."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from optikit.core.errors import InputError, unknown
from optikit.core.evaluation import describe_error


def run_source(path: Path, source: bytes, role: str) -> ModuleType:
    """The module that `source` defines. It is named for its content, so it shadows no other module."""
    module = ModuleType(f"_optikit_{role}_{source_digest(source)[:16]}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # dataclasses and inspect look a class's module up there
    exec(compile(source, str(path), "exec"), vars(module))
    return module


def make_importable(*folders: Path) -> None:
    for folder in folders:
        if (entry := str(folder.absolute())) not in sys.path:
            sys.path.append(entry)


def callable_in(module: ModuleType, name: str, *, place: str, kind: str) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        others = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f"{place}: {unknown(kind, name, others)}")
    return found


def source_digest(source: bytes) -> str:
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def names_code(reference: str) -> bool:
    return reference.endswith(".py") or (":" in reference and reference.rpartition(":")[2].isidentifier())


def load_module(place: str, folder: Path) -> ModuleType:
    path = folder / Path(place).expanduser() if place.endswith(".py") else None
    if path and not path.is_file():
        raise InputError("no such file", file=path)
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
