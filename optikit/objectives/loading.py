"""From a name, a path or a reference to Python code, to an objective."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from optikit._settings import read_toml
from optikit._workspace_files import find_file
from optikit.errors import InputError, located, unknown
from optikit.objectives.base import Objective
from optikit.objectives.files import Loading, ObjectiveFile, Overrides, merge
from optikit.objectives.user_code import names_code

# An objective file's `kind`, and the class that reads such a file.
_KINDS = {
    "asynchronous": "optikit.objectives.asynchronous_files:AsynchronousFile",
    "hierarchical": "optikit.objectives.hierarchical_files:HierarchicalFile",
    "wireless": "optikit.objectives.wireless_files:WirelessFile",
    "python": "optikit.objectives.user_code:PythonFile",
    "synthetic": "optikit.objectives.functions:SyntheticFile",
}


def load_objective(
    name: str | Path,
    *,
    data: Any = None,
    space: str | Path | Mapping[str, Any] | None = None,
    **overrides: Any,
) -> Objective:
    """The objective in a file, given by its path or its name in `objectives/`, or as "file.py:name".

    `data` is a data file, a folder or a `Dataset`. `space` replaces the file's space. Other keywords override
    the file's keys, as in `loss_weight=0.8` or `deployment={"capacity": 3}`.
    """
    if isinstance(space, str | Path):
        space = find_file("search_spaces", space).absolute()
    return open_objective(name, Overrides(overrides), data=data, space=space)


def open_objective(
    reference: str | Path,
    *layers: Overrides,
    data: Any = None,
    space: Path | Mapping[str, Any] | None = None,
    named_in: Path | None = None,
    shared: dict[str, Any] | None = None,
) -> Objective:
    """As `load_objective`, for a file that names it. Later layers win; their `space` changes parameters."""
    if names_code(str(reference)):
        path, content = named_in or Path(Path(reference).name), {"kind": "python", "function": str(reference)}
    else:
        path = find_file("objectives", reference, named_in=named_in)
        content = read_toml(path)
    kind = str(content.get("kind", "python" if "function" in content else "hierarchical"))
    if kind not in _KINDS:
        with located(path):
            raise unknown("kind", kind, _KINDS)
    reader: type[ObjectiveFile] = resolve_name(_KINDS[kind])
    loading = Loading(path, content, data, space, {}, {} if shared is None else shared)
    given = [reader.rooted(layer) for layer in layers if layer.values]
    parameters = loading.parameter_names() if given else []
    overrides: dict[str, Any] = reduce(merge, (_aimed_at_space(one, parameters, reader) for one in given), {})
    space_changes = overrides.pop("space", {})
    return reader.read(path, content, overrides).build(replace(loading, space_changes=space_changes))


def _aimed_at_space(
    layer: dict[str, Any], parameters: list[str], reader: type[ObjectiveFile]
) -> dict[str, Any]:
    """The space has the last word on its parameters, so that is where an override of one must land."""
    overrides = dict(layer)
    space_changes = overrides.pop("space", {})
    if not isinstance(space_changes, Mapping):
        raise InputError(f"space: should be a table of changed parameters here, not {space_changes!r:.60}")
    for name in parameters:
        if name in overrides and not (name in reader.model_fields and isinstance(overrides[name], Mapping)):
            space_changes = {name: overrides.pop(name), **space_changes}
        for table in overrides.keys() & {"model", "training", "deployment"}:
            if isinstance(overrides[table], Mapping) and name in overrides[table]:
                space_changes = {name: overrides[table][name], **space_changes}
    return overrides | {"space": space_changes}
