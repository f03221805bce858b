"""Ready-made samples: arrays from Python, or an .npz or .mat file of inputs and targets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optikit.core.errors import InputError, located
from optikit.data.dataset import Dataset
from optikit.data.examples import Examples, build_dataset, scaled_arrays
from optikit.data.files import DataFile
from optikit.data.limits import check_values
from optikit.data.names import quoted, tidy
from optikit.data.readers.array_files import Arrays, finite_numbers, pick, read_arrays
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings

INPUT_NAMES = ("inputs", "x", "data", "features", "images")
TARGET_NAMES = ("targets", "y", "labels", "label", "target")


def read(files: list[DataFile], settings: DataSettings, reading: Reading) -> Dataset:
    if len(files) > 1:
        raise InputError(
            f"{files[0].path.parent}: several array files are read as signals, which needs window"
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
        return dataset_from_arrays(inputs, targets, owners, settings, reading)


def _usual(arrays: Arrays, names: tuple[str, ...], key: str) -> str:
    present = {name.casefold(): name for name in arrays}
    if found := [present[name] for name in names if name in present]:
        return found[0]
    raise InputError(
        f'has no array "{names[0]}" or "{names[1]}" among {quoted(arrays, 10)}; '
        f"name it with {key} or, if the file is a signal, set window"
    )


def dataset_from_arrays(
    inputs: ArrayLike, targets: ArrayLike, owners: ArrayLike | None, settings: DataSettings, reading: Reading
) -> Dataset:
    values = _numbers(inputs, "inputs")
    if not 2 <= values.ndim <= 4 or not values.size:
        raise InputError(
            f"inputs have the shape {values.shape}; expected (samples, values), (samples, steps, values) "
            "or (samples, channels, height, width)"
        )
    if values.ndim == 4 and values.shape[3] in (1, 3) and values.shape[1] > 4:
        raise InputError(
            f"inputs of shape {values.shape} have their channels last; use transpose(0, 3, 1, 2)"
        )
    check_values(values.size, "use part of the samples")
    reading.rows = len(values)
    if settings.task == "regression":
        wanted = _numbers(_one_each(targets, "targets", len(values)), "targets").reshape(len(values), -1)
    else:
        wanted = _names(_one_each(targets, "targets", len(values)), "targets")
    whose = "clients" if settings.client else "groups"
    owner_names = None if owners is None else _names(_one_each(owners, whose, len(values)), whose).tolist()
    fit = scaled_arrays(values, settings.compression)
    return build_dataset(
        Examples("arrays", "sample", "targets[{}]".format, fit, wanted, owner_names), settings, reading
    )


def _array(values: ArrayLike, what: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{what} should all have the same shape") from None


def _numbers(values: ArrayLike, what: str) -> NDArray[Any]:
    array = _array(values, what)
    if array.dtype == object:  # as a data frame with mixed columns gives
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} should hold real numbers: {error}") from None
    return finite_numbers(array, what)


def _one_each(values: ArrayLike, what: str, samples: int) -> NDArray[Any]:
    array = _array(values, what)
    if array.shape[:1] != (samples,):
        raise InputError(f"there are {samples:,} inputs, but {what} have the shape {array.shape}")
    return array


def _names(values: NDArray[Any], what: str) -> NDArray[np.object_]:
    if values.size != len(values):
        raise InputError(f"{what} have the shape {values.shape}; give one name or number for each sample")
    names = [_name(value) for value in values.ravel().tolist()]
    if "" in names:
        raise InputError(f"{what}[{names.index('')}] is empty")
    return np.array(names, dtype=object)


def _name(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:  # a cell of a MATLAB cell array
        value = value.item()
    if isinstance(value, float):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return tidy(value.decode(errors="backslashreplace"))
    return "" if value is None or repr(value) == "<NA>" else tidy(str(value))
