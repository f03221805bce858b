"""Finding the user's factory, and the arguments that it is called with."""

import hashlib
import importlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from optikit.config.user_code import callable_in, make_importable, run_source, source_digest
from optikit.core.errors import InputError, unknown
from optikit.federated.settings import ModelSettings

SHAPES = ("input_shape", "outputs")
_SETTINGS = ("hidden_size", "depth", "dropout", "batch_norm")


@dataclass(frozen=True)
class Factory:
    """A function that returns a `torch.nn.Module`. It is given, by name, whichever arguments it asks for."""

    place: str  # a module's name, or a file's path
    name: str
    function: Callable[..., Any]
    digest: str  # of the source files that define it

    def settings(self, model: ModelSettings) -> dict[str, Any]:
        """The model's settings and options that reach the function."""
        for option in model.options:
            if option in (*SHAPES, *_SETTINGS):
                raise InputError(
                    f'"{option}" is given to the factory already, so it is no option', key="options"
                )
            if not self._takes(option):
                own = [name for name in self._parameters if name not in (*SHAPES, *_SETTINGS)]
                raise unknown(f"option of the factory {self.name}", option, own)
        return {name: getattr(model, name) for name in _SETTINGS if self._takes(name)} | deepcopy(
            model.options
        )

    def arguments(self, model: ModelSettings, input_shape: tuple[int, ...], outputs: int) -> dict[str, Any]:
        shapes = zip(SHAPES, (input_shape, outputs), strict=True)
        return {name: value for name, value in shapes if self._takes(name)} | self.settings(model)

    @property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    def _takes(self, name: str) -> bool:
        parameters = self._parameters
        return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def find_factory(model: ModelSettings) -> Factory:
    """A file is read again on every call, so a long-lived worker never trains a stale copy."""
    place, _, name = str(model.factory).rpartition(":")
    if not place.endswith(".py"):
        return _from_module(place, name)
    try:
        source = Path(place).read_bytes()
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}", key="factory") from None
    return _from_file(str(Path(place).resolve()), source, name)


@contextmanager
def blaming(doing: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one message."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{doing} raised {first_line(error)}", key="factory") from error


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:300]


@cache
def _from_module(place: str, name: str) -> Factory:
    with blaming(f"importing {place}"):
        module = importlib.import_module(place)
    function = callable_in(module, name, place=f"factory: {place}", kind="function")
    # A package may only pass on a function that one of its other files defines.
    files = dict.fromkeys(getattr(each, "__file__", None) for each in (module, inspect.getmodule(function)))
    sources = [Path(file).read_bytes() for file in files if file and Path(file).is_file()]
    if not sources:
        raise InputError(f"{place} has no source file; put {name} in a .py file", key="factory")
    return Factory(place, name, function, source_digest(b"".join(sources)))


@cache
def _from_file(path: str, source: bytes, name: str) -> Factory:
    make_importable(Path(path).parent)  # so that the file can import its neighbours
    with blaming(f"running {path}"):
        module = run_source(Path(path), source, "factory")
    function = callable_in(module, name, place=f"factory: {path}", kind="function")
    return Factory(path, name, function, source_digest(source))


class FactorySnapshot:
    """A cluster's worker lacks the file, and a user may edit it in mid-study; both get a copy."""

    def __init__(self, factory: str | None) -> None:
        self._factory = factory
        place, _, self._function = (factory or "").rpartition(":")
        self._path = Path(place)
        self._source = self._path.read_bytes() if place.endswith(".py") and self._path.is_file() else None

    def reference(self) -> str | None:
        if self._source is None or (self._path.is_file() and self._path.read_bytes() == self._source):
            return self._factory
        copy = Path(_scratch_folder().name) / f"{hashlib.sha256(self._source).hexdigest()}.py"
        if not copy.exists():
            copy.write_bytes(self._source)
        return f"{copy}:{self._function}"


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="optikit-")
