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
    real_numbers,
)
from optikit.data.examples import Examples
from optikit.data.files import DataFile
from optikit.data.limits import check_bytes, check_values
from optikit.data.names import quoted
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.splits import SPLIT_NAMES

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


def read(files: list[DataFile], settings: DataSettings, reading: Reading) -> Examples:
    if len(files) > 1:
        raise InputError(
            "several array files are read as signals, which needs window", file=files[0].path.parent
        )
    arrays = read_arrays(files[0].path)
    with located(files[0].path):
        if len(settings.columns) > 1:
            raise InputError("columns should name the one array of inputs")
        if not settings.columns and not settings.label and (parts := _given_splits(arrays)):
            reading.notes.append("The arrays came split, and stay so.")
            inputs, targets, splits = (np.concatenate(column) for column in zip(*parts, strict=True))
            return examples_from_arrays(inputs, targets, None, settings, reading, splits)
        inputs = pick(
            arrays, settings.columns[0] if settings.columns else _usual(arrays, INPUT_NAMES, "columns")
        )
        named = [pick(arrays, name) for name in settings.label or [_usual(arrays, TARGET_NAMES, "label")]]
        # MATLAB has no arrays of one dimension.
        named = [each[0] if each.shape == (1, *inputs.shape[:1]) else each for each in named]
        if len({len(np.atleast_1d(each)) for each in named}) > 1:
            raise InputError(f"{quoted(settings.label)} differ in length")
        targets = np.column_stack([each.astype(object) for each in named]) if named[1:] else named[0]
        owners, given = (
            pick(arrays, name).ravel() if name else None for name in (settings.owner, settings.split_by)
        )
        return examples_from_arrays(inputs, targets, owners, settings, reading, given)


def inputs_of(arrays: Arrays, settings: DataSettings) -> NDArray[Any]:
    """The samples in a file that need not hold targets."""
    only = list(arrays) if len(arrays) == 1 else settings.columns
    name = only[0] if only else _usual(arrays, INPUT_NAMES, "columns")
    return np.atleast_1d(real_numbers(pick(arrays, name), name))


def _given_splits(arrays: Arrays) -> list[tuple[NDArray[Any], ...]]:
    """The inputs, targets and split names of arrays called `X_train`, `y_train`, `X_test` and so on."""
    present = {name.casefold(): array for name, array in arrays.items()}
    pairs = [(f"x_{split}", f"y_{split}", split) for split in SPLIT_NAMES]
    parts = [
        (present[x], present[y], np.full(len(present[x]), split))
        for x, y, split in pairs
        if {x, y} <= present.keys()
    ]
    if len({(x.shape[1:], y.shape[1:], len(x) - len(y)) for x, y, _ in parts}) > 1:
        raise InputError("the arrays of the splits do not agree in shape")
    return list(parts)


def holds_samples(arrays: Arrays) -> bool:
    return any(name.casefold() in (*INPUT_NAMES, "x_train") for name in arrays)


def _usual(arrays: Arrays, names: tuple[str, ...], key: str) -> str:
    present = {name.casefold(): name for name in arrays}
    if found := [present[name] for name in names if name in present]:
        return found[0]
    raise InputError(
        f'has no array "{names[0]}" or "{names[1]}" among {quoted(arrays, 10)}; '
        f"name it with {key} or, if the file is a signal, set window",
        remedy=key,
    )


def signal_names(arrays: Arrays) -> list[str]:
    return [name for name, array in arrays.items() if array.dtype.kind in "biuf" and array.size > 1]
