"""The arrays in a MATLAB file of any version, named as MATLAB reaches them: `rig.run(2).x` or `runs{2}`."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.limits import check_values, require_formats

Named = Iterator[tuple[str, NDArray[Any]]]

_HDF5_VERSION = 2
_OBJECT = np.empty(0, object)  # stands for a table, a string or another of MATLAB's classes


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    from scipy.io.matlab import loadmat, matfile_version, whosmat

    if matfile_version(path)[0] == _HDF5_VERSION:
        variables = _read_hdf5(path)
    else:
        check_values(sum(math.prod(shape) for _, shape, _ in _listed(whosmat, path)), "use part of the file")
        with warnings.catch_warnings(action="ignore"):  # that it gives all objects one name
            variables = {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    arrays = dict(found for name, value in variables.items() for found in _within(name, value))
    readable = {name: array for name, array in arrays.items() if array is not _OBJECT}
    if len(readable) < len(arrays) and not any(array.size > 1 for array in readable.values()):
        raise InputError(
            "holds a table or another object that only MATLAB can read; save its columns as arrays, "
            'as with table2struct(T, "ToScalar", true), or write it with writetable'
        )
    return readable


def _listed(whosmat: Any, path: Path) -> list[Any]:
    try:
        return list(whosmat(path))
    except TypeError:  # scipy cannot give the shape of an object, though it loads the file
        return []


def _within(name: str, value: Any) -> Named:
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if isinstance(value, MatlabOpaque | MatlabFunction) or value is _OBJECT:
        yield name, _OBJECT
    elif not isinstance(value, np.ndarray):  # a sparse matrix
        return
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _in_elements(value[field], f"{name}.{field}", f"{name}(%d).{field}")
    elif value.dtype == object and not _single_values(value):
        yield from _in_elements(value, None, f"{name}{{%d}}")
    else:
        yield name, value


def _in_elements(elements: NDArray[Any], whole: str | None, each: str) -> Named:
    if whole and elements.size == 1:
        yield from _within(whole, elements.flat[0])
    elif whole and _single_values(elements):
        yield whole, np.array([element.item() for element in elements.ravel("F")])
    else:
        for number, element in enumerate(elements.ravel("F"), 1):
            yield from _within(each.replace("%d", str(number)), element)


def _single_values(elements: NDArray[Any]) -> bool:
    """Whether each element is one number or one text, as in a cell array of labels."""
    return all(
        isinstance(each, np.ndarray) and each.size == 1 and each.dtype.kind in "biufU"
        for each in elements.flat
    )


def _read_hdf5(path: Path) -> dict[str, Any]:
    """Version 7.3, in the forms that scipy gives for the earlier ones."""
    require_formats("h5py", "a MATLAB 7.3 file")
    import h5py

    with h5py.File(path, "r") as file:
        sizes: list[int] = []
        file.visititems(lambda _, node: sizes.append(getattr(node, "size", 0) or 0))
        check_values(sum(sizes), "use part of the file")
        return {name: _decoded(node) for name, node in file.items() if not name.startswith("#")}


def _decoded(node: Any) -> Any:
    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
        return _OBJECT
    if node.attrs.get("MATLAB_empty"):  # it then holds its shape in place of values
        return np.empty(0)
    if hasattr(node, "keys"):
        return _struct(node)
    values = np.asarray(node[()]).T  # MATLAB lays arrays out column by column
    if values.dtype == object:
        cells = np.empty(values.shape, object)
        for at, reference in np.ndenumerate(values):
            cells[at] = _decoded(node.file[reference])
        return cells
    if kind in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in values])
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _struct(group: Any) -> NDArray[Any]:
    """In an array of structs, each field is a list of references that has no class of its own."""
    fields = {name: _decoded(node) for name, node in group.items()}
    several = all("MATLAB_class" not in node.attrs for node in group.values()) and any(
        value.dtype == object for value in fields.values()
    )
    struct = np.empty(
        next(iter(fields.values())).shape if several else 1, [(name, object) for name in fields]
    )
    for name, value in fields.items():
        struct[name][... if several else 0] = value
    return struct
