"""The arrays in a .mat, .npy or .npz file, and ready-made samples among them. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from optikit.core.errors import InputError, located
from optikit.data.arrays import (
    examples_from_arrays,
)
from optikit.data.dataset import Dataset, build_dataset
from optikit.data.files import DataFile
from optikit.data.limits import check_bytes, check_values
from optikit.data.names import quoted
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings

Arrays = Mapping[str, NDArray[Any]]

INPUT_NAMES = ("inputs", "x", "data", "features", "images")
TARGET_NAMES = ("targets", "y", "labels", "label", "target")


def read_arrays(path: Path) -> Arrays:
    try:
        return _read_matlab(path) if path.suffix.lower() == ".mat" else _read_numpy(path)
    except InputError as error:
        if error.file is None:
            error.locate(path)
        raise
    except PermissionError as error:
        raise InputError(error.strerror, file=path) from None
    except Exception:  # damaged bytes surface as a dozen kinds, from zipfile to tokenize
        raise InputError(
            f"not a whole {path.suffix} file; it may be damaged or cut short", file=path
        ) from None


def _read_numpy(path: Path) -> Arrays:
    with path.open("rb") as file:
        if file.peek().startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                check_bytes(sum(member.file_size for member in archive.infolist()), path)
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return {name.removesuffix(".npy"): _read_array(archive.open(name)) for name in names}
        return {"signal": _read_array(file)}


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    start = file.read(npy.MAGIC_LEN)
    read_header = npy.read_array_header_1_0 if start.endswith(b"\1\0") else npy.read_array_header_2_0
    if start and (not start.startswith(npy.MAGIC_PREFIX) or read_header(file)[2].hasobject):
        raise InputError(
            "holds Python objects or is no NumPy file. Pickles are never loaded, since one can run "
            "any code; save arrays of numbers or of str"
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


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


def read(files: list[DataFile], settings: DataSettings, reading: Reading) -> Dataset:
    if len(files) > 1:
        raise InputError(
            "several array files are read as signals, which needs window", file=files[0].path.parent
        )
    arrays = read_arrays(files[0].path)
    with located(files[0].path):
        if len(settings.columns) > 1:
            raise InputError("columns should name the one array of inputs")
        inputs = pick(
            arrays, settings.columns[0] if settings.columns else _usual(arrays, INPUT_NAMES, "columns")
        )
        targets = pick(arrays, settings.label or _usual(arrays, TARGET_NAMES, "label"))
        if targets.shape == (1, *inputs.shape[:1]):  # MATLAB has no arrays of one dimension
            targets = targets[0]
        owners = pick(arrays, settings.owner).ravel() if settings.owner else None
        examples = examples_from_arrays(inputs, targets, owners, settings, reading)
        return build_dataset(examples, settings, reading)


def _usual(arrays: Arrays, names: tuple[str, ...], key: str) -> str:
    present = {name.casefold(): name for name in arrays}
    if found := [present[name] for name in names if name in present]:
        return found[0]
    raise InputError(
        f'has no array "{names[0]}" or "{names[1]}" among {quoted(arrays, 10)}; '
        f"name it with {key} or, if the file is a signal, set window",
        remedy=key,
    )
