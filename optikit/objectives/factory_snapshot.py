"""A model factory's file as it was when the study began."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path


class FactorySnapshot:
    """A cluster's worker lacks the file, and a user may edit it in mid-study; both get a copy."""

    def __init__(self, factory: str | None) -> None:
        self._factory = factory
        place, _, self._function = (factory or "").rpartition(":")
        self._path = Path(place)
        self._source = self._path.read_bytes() if place.endswith(".py") and self._path.is_file() else None

    def reference(self) -> str | None:
        if self._source is None or (self._path.is_file() and self._path.read_bytes() == self._source):
            return self._factory
        copy = Path(_scratch_folder().name) / f"{hashlib.sha256(self._source).hexdigest()}.py"
        if not copy.exists():
            copy.write_bytes(self._source)
        return f"{copy}:{self._function}"


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="optikit-")
