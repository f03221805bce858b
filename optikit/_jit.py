"""numba compilation, cached on disk wherever a folder can be written."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit` that keeps the function's type, releases the GIL and caches its machine code.

    numba drops cached code when the processor or the function's own file changes, but not when a callee's
    file does. It names cache files after the function, so the name gets a digest of the whole folder.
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
    sources = (path.read_bytes() for path in sorted(folder.glob("[!.]*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:12]
