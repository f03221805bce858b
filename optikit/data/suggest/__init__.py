"""Settings that suit a file that optikit has not met before, each with its reason."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError, located
from optikit.data.files import ARRAYS, IMAGES, DataFile, find_files
from optikit.data.readers.array_files import read_arrays
from optikit.data.readers.arrays import INPUT_NAMES
from optikit.data.readers.signals import signal_names, signal_of
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.suggest.suggestion import Rows, Suggestion
from optikit.data.suggest.tables import suggest_for_tables, survey

__all__ = ["Rows", "Suggestion", "suggest", "survey"]


def suggest(path: Path, given: Mapping[str, Any], *, rows: Rows | None = None) -> Suggestion:
    """Complete the `[data]` keys in `given`. `rows` says whether a table's rows are samples or a signal."""
    settings = DataSettings.parse(given)
    if rows == "samples" and settings.window:
        raise InputError("a window is cut from a signal, so it cannot go with rows that are samples")
    suggestion = Suggestion(dict(given))
    files = find_files(path, settings, Reading())
    rows = "signal" if settings.window else rows
    if files[0].suffix in ARRAYS:
        _suggest_for_arrays(files, settings, rows, suggestion)
    elif files[0].suffix not in IMAGES:
        suggest_for_tables(files, settings, rows, suggestion)
    return suggestion


def _suggest_for_arrays(
    files: list[DataFile], settings: DataSettings, rows: Rows | None, suggestion: Suggestion
) -> None:
    arrays = read_arrays(files[0].path)
    ready_made = len(files) == 1 and (
        settings.label or any(name.casefold() in INPUT_NAMES for name in arrays)
    )
    if rows == "samples" or (ready_made and not rows):
        return
    if any(name.endswith("_DE_time") for name in signal_names(arrays)):
        suggestion.offer(
            "columns", ["*_DE_time"], "The signal is the drive-end vibration, as in CWRU's files."
        )
    with located(files[0].path):
        signal = signal_of(
            arrays, files[0].within.stem, DataSettings.parse({"window": 1} | suggestion.settings)
        )
    suggestion.offer_windows([len(signal)] * len(files), signal.shape[1])
    if not settings.rates:
        suggestion.reasons.append(
            "Each file is a recording, and all are taken to have one rate; rates corrects that."
        )
