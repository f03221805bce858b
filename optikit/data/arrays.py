"""Arrays from Python or from a file, checked and taken as separate samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optikit.core.errors import InputError
from optikit.data.examples import Examples, scaled_arrays
from optikit.data.limits import check_values
from optikit.data.names import Place, tidy
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings


def examples_from_arrays(
    inputs: ArrayLike, targets: ArrayLike, owners: ArrayLike | None, settings: DataSettings, reading: Reading
) -> Examples:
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
    return Examples("arrays", "sample", lambda row: Place(None, f"targets[{row}]"), fit, wanted, owner_names)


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


def finite_numbers(values: NDArray[Any], what: str) -> NDArray[Any]:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} should hold real numbers, not {values.dtype.name}")
    if not (finite := np.isfinite(values)).all():
        where = np.unravel_index(finite.argmin(), values.shape)
        raise InputError(f"{what}[{', '.join(map(str, where))}] is {values[where]}, not a finite number")
    return values
