"""Finding a function of the user's, named as "file.py:function" or "module:function"."""

import hashlib
import importlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from optikit.config.user_code import callable_in, make_importable, run_source, source_digest
from optikit.core.errors import InputError


@dataclass(frozen=True)
class UserFunction:
    place: str  # a module's name, or a file's path
    name: str
    function: Callable[..., Any]
    digest: str  # of the source files that define it


def check_reference(reference: str, key: str) -> None:
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f'should be "file.py:function" or "module:function", got {reference!r:.80}', key=key)


def anchored_reference(reference: str | None, folder: Path) -> str | None:
    """A reference that was written in `folder`, in a form that is found from any working folder."""
    place, _, name = (reference or "").rpartition(":")
    if place.endswith(".py"):
        return f"{(folder / place).absolute()}:{name}"
    if place:
        make_importable(folder, Path.cwd())
    return reference


def find_function(reference: str, key: str) -> UserFunction:
    """A file is read again on every call, so a long-lived worker never trains a stale copy."""
    place, _, name = reference.rpartition(":")
    if not place.endswith(".py"):
        return _from_module(place, name, key)
    try:
        source = Path(place).read_bytes()
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}", key=key) from None
    return _from_file(str(Path(place).resolve()), source, name, key)


@contextmanager
def blaming(doing: str, key: str = "factory") -> Iterator[None]:
    """Turn whatever the user's code raises into one message."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{doing} raised {first_line(error)}", key=key) from error


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:300]


@cache
def _from_module(place: str, name: str, key: str) -> UserFunction:
    with blaming(f"importing {place}", key):
        module = importlib.import_module(place)
    function = callable_in(module, name, place=f"{key}: {place}", kind="function")
    # A package may only pass on a function that one of its other files defines.
    files = dict.fromkeys(getattr(each, "__file__", None) for each in (module, inspect.getmodule(function)))
    sources = [Path(file).read_bytes() for file in files if file and Path(file).is_file()]
    if not sources:
        raise InputError(f"{place} has no source file; put {name} in a .py file", key=key)
    return UserFunction(place, name, function, source_digest(b"".join(sources)))


@cache
def _from_file(path: str, source: bytes, name: str, key: str) -> UserFunction:
    make_importable(Path(path).parent)  # so that the file can import its neighbours
    with blaming(f"running {path}", key):
        module = run_source(Path(path), source, key)
    function = callable_in(module, name, place=f"{key}: {path}", kind="function")
    return UserFunction(path, name, function, source_digest(source))


class SourceSnapshot:
    """A cluster's worker lacks the file, and a user may edit it in mid-study; both get a copy."""

    def __init__(self, reference: str | None) -> None:
        self._reference = reference
        place, _, self._function = (reference or "").rpartition(":")
        self._path = Path(place)
        self._source = self._path.read_bytes() if place.endswith(".py") and self._path.is_file() else None

    def reference(self) -> str | None:
        if self._source is None or (self._path.is_file() and self._path.read_bytes() == self._source):
            return self._reference
        copy = Path(_scratch_folder().name) / f"{hashlib.sha256(self._source).hexdigest()}.py"
        if not copy.exists():
            copy.write_bytes(self._source)
        return f"{copy}:{self._function}"


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="optikit-")
