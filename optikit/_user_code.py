"""Running a user's Python file, and telling whether its source has changed."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from optikit.errors import InputError, unknown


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
