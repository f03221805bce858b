"""numba compilation, cached on disk wherever a folder can be written."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_IMPORT = re.compile(rb"^from optikit\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)
_CONSTANT = re.compile(rb"\b[A-Z][A-Z\d_]+\b")


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit` that keeps the function's type, releases the GIL and caches its machine code.

    numba drops cached code when the processor or the function's own file changes, but not when a callee's
    file or a constant from another file does. It names cache files after the function, so the name gets a
    digest of the whole folder, and of the modules from which the folder imports constants.
    """

    def decorate(function: _Function) -> _Function:
        function.__qualname__ += f"_{_digest_of_sources(Path(function.__code__.co_filename).parent)}"
        try:
            return cast(_Function, numba.njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # neither the installation nor the user's cache folder is writable
            return cast(_Function, numba.njit(nogil=True, **options)(function))

    return decorate


@cache
def _digest_of_sources(folder: Path) -> str:
    sources = [path.read_bytes() for path in sorted(folder.glob("[!.]*.py"))]
    imports = _IMPORT.findall(b"\n".join(sources))
    for module in sorted({module.decode() for module, names in imports if _CONSTANT.search(names)}):
        place = Path(__file__).parent.joinpath(*module.split("."))
        path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
        if path.parent != folder:
            sources.append(path.read_bytes())
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:12]
