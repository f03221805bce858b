"""What every kind of objective file shares: its space, and overrides of its keys."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from optikit._settings import Settings, read_toml
from optikit._workspace_files import find_file, rooted
from optikit.errors import InputError, located
from optikit.objectives.base import Objective
from optikit.space import Space
from optikit.space.files import override_space, space_from_table


@dataclass(frozen=True)
class Loading:
    """One loading of an objective file."""

    path: Path
    content: Mapping[str, Any]  # the file as written, without overrides
    data: Any = None  # the user's --data
    space_given: str | Path | Mapping[str, Any] | None = None  # in place of the file's own
    space_changes: Mapping[str, Any] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)  # what the scenarios of one study load only once

    def parameter_names(self) -> list[str]:
        given = self._space_table(self.content.get("space"))[0]
        return list(given) if isinstance(given, Mapping) else []

    def _space_table(self, own: Any) -> tuple[Any, str]:
        given = own if self.space_given is None else self.space_given
        place = f"{self.path}: space"
        if not isinstance(given, str | Path):
            return given, place
        with located(place):
            path = find_file("search_spaces", given, named_in=self.path)
        return read_toml(path), str(path)

    @contextmanager
    def space(self, own: Any, *, permutation_size: int | None = None) -> Iterator[Space]:
        """The space to search. A fault found inside is blamed on its file, or on a change that it names."""
        given, place = self._space_table(own)
        if given is None and not self.space_changes:
            raise InputError(f"{self.path}: no search space is given; name one with the key space")
        with located(place):
            if not isinstance(given, Mapping | None):
                raise InputError(f"should be a name, a path or a table, not {given!r:.60}")
            space = (
                given if isinstance(given, Space) else space_from_table(_sized(given or {}, permutation_size))
            )
        if self.space_changes:
            with located("space"):
                space = override_space(space, _sized(self.space_changes, permutation_size))
        try:
            yield space
        except InputError as fault:
            changed = any(name in str(fault).partition(";")[0] for name in self.space_changes)
            with located("space" if changed else place):
                raise


class Overrides(NamedTuple):
    values: Mapping[str, Any]
    folder: Path = Path()  # where they were given, and so where their relative paths start


class OverridableFile(Settings):
    """A file whose keys a study, a scenario or `--set` may change."""

    @classmethod
    def read(cls, path: Path, content: Mapping[str, Any], overrides: Mapping[str, Any]) -> Self:
        """A fault that the file has on its own is blamed on the file; any other on the overrides."""
        changes = cls._placed(overrides)
        try:
            return cls.parse(merge(cls._undisplaced(content, changes), changes))
        except InputError as fault:
            try:
                cls.parse(content)
            except InputError as own_fault:
                if str(own_fault) == str(fault):
                    raise InputError(f"{path}: {fault}") from None
            raise

    @classmethod
    def rooted(cls, overrides: Overrides) -> dict[str, Any]:
        """The values, with paths that no longer depend on where they were given."""
        tables = {name: getattr(info.annotation, "paths", ()) for name, info in cls.model_fields.items()}
        tables_of_paths = [key for key in cls.paths if cls.model_fields[key].annotation == dict[str, str]]

        def root(key: str, value: Any, paths: Collection[str]) -> Any:
            if not isinstance(value, Mapping):
                return rooted(key, value, overrides.folder) if key in paths else value
            inner = value if key in tables_of_paths else tables.get(key, ())
            return {name: root(name, item, inner) for name, item in value.items()} if inner else value

        paths = {*cls.paths, *chain(*tables.values())}
        return {key: root(key, value, paths) for key, value in overrides.values.items()}

    @classmethod
    def _placed(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """`overrides` with a key that only one table has, such as capacity, moved into that table."""
        tables = {
            name: getattr(info.annotation, "model_fields", {}) for name, info in cls.model_fields.items()
        }
        placed: dict[str, Any] = {}
        for key, value in overrides.items():
            homes = [] if key in tables else [name for name, keys in tables.items() if key in keys]
            placed = merge(placed, {homes[0]: {key: value}} if len(homes) == 1 else {key: value})
        return placed

    @classmethod
    def _undisplaced(cls, content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """`content` without the keys that `changes` rule out, such as a model's kind beside a factory."""
        kept = dict(content)
        for name, info in cls.model_fields.items():
            written, changed = content.get(name), changes.get(name)
            if isinstance(written, Mapping) and isinstance(changed, Mapping):
                displaces = getattr(info.annotation, "displaces", {})
                new_keys = [key for key, value in changed.items() if value != written.get(key)]
                gone = {rival for key in new_keys for rival in displaces.get(key, ())}
                kept[name] = {key: value for key, value in written.items() if key not in gone}
        return kept


class ObjectiveFile(OverridableFile):
    """The keys of an objective file of one kind."""

    kind: str = "hierarchical"
    description: str = ""
    space: Any = None  # a name, a path, or a table of parameters

    @abstractmethod
    def build(self, loading: Loading) -> Objective: ...


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table. A table with a type replaces the old one."""
    merged = dict(base)
    for key, change in changes.items():
        both_tables = isinstance(change, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], change) if both_tables and "type" not in change else change
    return merged


def _sized(table: Mapping[str, Any], size: int | None) -> Mapping[str, Any]:
    """A priority with no size has one place for each client."""
    priority = table.get("priority")
    if size and isinstance(priority, Mapping) and priority.get("type") == "permutation":
        return {**table, "priority": {"size": size, **priority}}
    return table
