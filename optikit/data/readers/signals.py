"""Recordings from long tables, from one table for each class or recording, and from array files."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError, located
from optikit.data.dataset import Dataset
from optikit.data.files import ARRAYS, DataFile, check_patterns, label_files
from optikit.data.limits import check_values
from optikit.data.names import quoted
from optikit.data.readers.array_files import Arrays, finite_numbers, pick, read_arrays
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings
from optikit.data.windows import Recording, window_recordings

Found = tuple[list[tuple[DataFile, Recording]], list[str]]  # each recording with its file; the channels


def read(files: list[DataFile], settings: DataSettings, reading: Reading) -> Dataset:
    check_patterns("rates", settings.rates, files)
    files = label_files(files, settings, reading)
    if len({file.suffix in ARRAYS for file in files}) > 1:
        raise InputError(
            f'{files[0].path.parent}: holds both tables and arrays; choose, as in files = "*.csv"'
        )
    if files[0].suffix in ARRAYS:
        found, channels = _from_arrays(files, settings, reading)
    else:
        from optikit.data.readers.long_tables import from_tables

        found, channels = from_tables(files, settings, reading)
    rates = {file: rate for file in files if (rate := file.look_up(settings.rates)) and rate != settings.rate}
    for file, rate in rates.items():
        reading.notes.append(f"{file.within} is resampled from {rate:,g} Hz to {settings.rate:,g} Hz.")
    recordings = [
        _resampled(recording, settings.rate / rates[file]) if settings.rate and file in rates else recording
        for file, recording in found
    ]
    recordings = [replace(each, split=file.split) for each, (file, _) in zip(recordings, found, strict=True)]
    return window_recordings(recordings, channels, settings, reading)


def _from_arrays(files: list[DataFile], settings: DataSettings, reading: Reading) -> Found:
    if named := [key for key in ("label", "group", "client", "recording") if getattr(settings, key)]:
        raise InputError(
            f"{named[0]} names a column, and an array has none. Each file is one recording, "
            "with its class from label_from or labels",
            file=files[0].path,
        )
    recordings = []
    for file in files:
        arrays = read_arrays(file.path)
        with located(file.path):
            values = signal_of(arrays, file.within.stem, settings)
        recordings.append(Recording(str(file.path), values, file.label))
        if values.shape[1] != (expected := recordings[0].values.shape[1]):
            raise InputError(
                f"has {values.shape[1]} channels, and {files[0].within} has {expected}", file=file.path
            )
    channels = list(settings.columns)
    if len(channels) != expected:
        channels = [f"channel {number + 1}" for number in range(expected)]
    for name in channels:
        reading.column(name, "array", "input")
    reading.rows = sum(len(recording.values) for recording in recordings)
    return list(zip(files, recordings, strict=True)), channels


def signal_names(arrays: Arrays) -> list[str]:
    return [name for name, array in arrays.items() if array.dtype.kind in "biuf" and array.size > 1]


def signal_of(arrays: Arrays, stem: str, settings: DataSettings) -> NDArray[np.float64]:
    names = settings.columns or signal_names(arrays)
    if not settings.columns and len(names) != 1:
        raise InputError(
            f'holds {quoted(arrays, 10) or "nothing"}; name the signal, as in columns = ["*_DE_time"]'
        )
    parts = [
        _as_channels(finite_numbers(pick(arrays, name, prefer=stem), name), name, settings) for name in names
    ]
    if len({len(part) for part in parts}) > 1:
        raise InputError(f"{quoted(names)} differ in length: {', '.join(f'{len(part):,}' for part in parts)}")
    return np.concatenate(parts, axis=1, dtype=np.float64)


def _as_channels(values: NDArray[Any], name: str, settings: DataSettings) -> NDArray[Any]:
    if settings.join_rows or values.squeeze().ndim <= 1:
        return values.reshape(-1, 1)
    if values.ndim > 2 or values.shape[1] > values.shape[0]:
        raise InputError(
            f"{name} has the shape {values.shape}, and a signal is (samples, channels). Save it transposed "
            "or, if each row continues the one before, set join_rows = true"
        )
    return values


def _resampled(recording: Recording, factor: float) -> Recording:
    from scipy.signal import resample_poly

    if not 1e-3 <= factor <= 1e3:
        raise InputError(f"{recording.place}: its rate and the wanted rate differ by more than 1,000 times")
    check_values(round(recording.values.size * factor), "lower rate")
    if len(recording.values) < 2:
        return recording
    ratio = Fraction(factor).limit_denominator(1_000)
    values = resample_poly(recording.values, ratio.numerator, ratio.denominator, axis=0, padtype="line")
    nearest = np.arange(len(values)) * ratio.denominator // ratio.numerator
    targets = None if recording.targets is None else recording.targets[nearest]
    return replace(recording, values=np.asarray(values, np.float64), targets=targets)
