"""numba compilation, cached on disk wherever a folder can be written."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from optikit.core.stopwatch import PAUSES

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE.parent

# numba holds this lock while it compiles, and while it loads what it has cached.
_COMPILING = event.TimingListener()
event.register("numba:compiler_lock", _COMPILING)
PAUSES.append(lambda: _COMPILING.duration if _COMPILING.done else 0.0)


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit` that keeps the function's type, releases the GIL and caches its machine code.

    numba drops cached code when the processor or the function's own file changes, but not when a callee's
    file or a constant from another file does. It names cache files after the function, so the name gets a
    digest of all that the function's module is made of.
    """

    def decorate(function: _Function) -> _Function:
        function.__qualname__ += f"_{_digest_of_sources(Path(function.__code__.co_filename))}"
        try:
            return cast(_Function, numba.njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # neither the installation nor the user's cache folder is writable
            return cast(_Function, numba.njit(nogil=True, **options)(function))

    return decorate


@cache
def _digest_of_sources(path: Path) -> str:
    """Of a file, and of every file of this package that it imports, however indirectly."""
    sources: dict[Path, bytes] = {}
    unread = [path]
    while unread:
        if (path := unread.pop()) not in sources:
            sources[path] = path.read_bytes()
            unread += _imported_files(sources[path])
    return hashlib.sha256(b"\0".join(sorted(sources.values()))).hexdigest()[:12]


def _imported_files(source: bytes) -> Iterator[Path]:
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            package = [statement.module] if isinstance(statement, ast.ImportFrom) else []
            names = [*package, *(".".join(map(str, [*package, each.name])) for each in statement.names)]
            for place in (_ROOT.joinpath(*str(name).split(".")) for name in names):
                if place.is_relative_to(_PACKAGE):
                    yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
