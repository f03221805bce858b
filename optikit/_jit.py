"""numba compilation, cached on disk wherever a folder can be written."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit` that keeps the function's type, releases the GIL and caches its machine code."""

    def decorate(function: _Function) -> _Function:
        try:
            return cast(_Function, numba.njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # neither the installation nor the user's cache folder is writable
            return cast(_Function, numba.njit(nogil=True, **options)(function))

    return decorate
