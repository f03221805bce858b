"""Search spaces as TOML tables: one key for each parameter."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optikit.config.toml import read_toml
from optikit.config.workspace import find_file
from optikit.core.errors import InputError, located, unknown
from optikit.core.values import plain
from optikit.space.conditions import check_values
from optikit.space.dimensions import Choice, Dimension, Fixed, Float, Int, Permutation
from optikit.space.space import Space

_TYPES: dict[str, type[Dimension]] = {
    "float": Float,
    "int": Int,
    "choice": Choice,
    "permutation": Permutation,
    "fixed": Fixed,
}


def load_space(name: str | Path) -> Space:
    """The `Space` in a file.

    Args:
        name: A path, a name in `search_spaces/`, or a built-in name.
    """
    path = find_file("search_spaces", name)
    table = read_toml(path)
    with located(path):
        return space_from_table(table)


def space_from_table(table: Mapping[str, Any]) -> Space:
    return Space(_dimensions(table))


def described_space(description: Mapping[str, Any]) -> Space:
    """The space that `Space.describe` gave this for."""
    return Space.narrowed(_dimensions(description))


def override_space(space: Space, changes: Mapping[str, Any]) -> Space:
    """`space` with parameters added or replaced.

    A table without a type changes only the keys it gives, and a bare value keeps the parameter's `when`.
    A parameter stays, though it is never active, if its parent loses the values that it waits for.
    """
    dimensions = dict(space) | {name: _changed(space, name, entry) for name, entry in changes.items()}
    changed = Space.narrowed(dimensions)
    for name in changed.conditions.needs:
        if name not in space or plain(changed[name].when) != plain(space[name].when):
            check_values(name, changed, earlier=space)
    return changed


def _changed(space: Space, name: str, entry: Any) -> Dimension:
    is_whole = isinstance(entry, Dimension) or (isinstance(entry, Mapping) and "type" in entry)
    if isinstance(entry, Mapping) and not is_whole:
        if name not in space:
            raise unknown("parameter", name, space)
        entry = {**space[name].describe(), "when": space[name].when, **entry}
    elif name in space and not is_whole:
        entry = Fixed(_frozen(entry), when=space[name].when)
    with located(name):
        return _dimension(entry)


def _dimensions(table: Mapping[str, Any]) -> dict[str, Dimension]:
    dimensions = {}
    for name, entry in table.items():
        with located(name):
            dimensions[name] = _dimension(entry)
    return dimensions


def _dimension(entry: Any) -> Dimension:
    if isinstance(entry, Dimension):
        return entry
    if not isinstance(entry, Mapping):
        return Fixed(_frozen(entry))
    arguments = {key: _frozen(value) for key, value in entry.items()}
    if "type" not in arguments:
        raise InputError(f"needs a type: one of {', '.join(_TYPES)}")
    type_name = str(arguments.pop("type"))
    if type_name not in _TYPES:
        raise unknown("type", type_name, _TYPES)
    expected = inspect.signature(_TYPES[type_name]).parameters
    for key in arguments:
        if key not in expected:
            raise unknown("key", key, expected)
    for key, parameter in expected.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise InputError("this key is required", key=key)
    return _TYPES[type_name](**arguments)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
