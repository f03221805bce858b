"""The arrays in a .mat, .npy or .npz file. Nothing in them is ever unpickled."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError, located
from optikit.data.limits import check_bytes, check_values
from optikit.data.names import quoted

Arrays = Mapping[str, NDArray[Any]]


def read_arrays(path: Path) -> Arrays:
    with located(path):
        try:
            return _read_matlab(path) if path.suffix.lower() == ".mat" else _read_numpy(path)
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(str(error.strerror)) from None
        except Exception as error:  # damaged bytes surface as a dozen kinds, from zipfile to tokenize
            if "pickle" in str(error) or "Python objects" in str(error):
                raise InputError(
                    "holds Python objects or is no NumPy file. Pickles are never loaded, since one can run "
                    "any code; save arrays of numbers or of str"
                ) from None
            raise InputError(f"not a whole {path.suffix} file; it may be damaged or cut short") from None


def _read_numpy(path: Path) -> Arrays:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"signal": loaded}
        check_bytes(sum(member.file_size for member in loaded.zip.infolist()), "unpacked")
        return {name: np.asarray(loaded[name]) for name in loaded.files}


def _read_matlab(path: Path) -> Arrays:
    from scipy.io.matlab import loadmat, whosmat

    try:
        check_values(sum(math.prod(shape) for _, shape, _ in whosmat(path)), "use part of the file")
        variables = loadmat(path)
    except NotImplementedError:
        raise InputError("a MATLAB 7.3 file; save it again with save(..., '-v7')") from None
    return {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}


def pick(arrays: Arrays, pattern: str, *, prefer: str = "") -> NDArray[Any]:
    """The one array whose name is or matches `pattern` and, where several do, holds `prefer`."""
    if pattern in arrays:
        return arrays[pattern]
    names = [name for name in arrays if fnmatchcase(name.casefold(), pattern.casefold())]
    names = [name for name in names if prefer in name] or names
    if len(names) != 1:
        found = (
            f"several arrays match it: {quoted(names)}" if names else f"the file holds {quoted(arrays, 10)}"
        )
        raise InputError(f'expected one array called "{pattern}", but {found}')
    return arrays[names[0]]


def finite_numbers(values: NDArray[Any], what: str) -> NDArray[Any]:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} should hold real numbers, not {values.dtype.name}")
    if not (finite := np.isfinite(values)).all():
        where = np.unravel_index(finite.argmin(), values.shape)
        raise InputError(f"{what}[{', '.join(map(str, where))}] is {values[where]}, not a finite number")
    return values
