"""Recordings into windows: split first, so that no window crosses a split, then scale, then cut."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from optikit.data.dataset import Dataset
from optikit.data.limits import check_values
from optikit.data.names import Place, check_class_sizes, counted, natural_key, number_classes, numbered
from optikit.data.reading import Reading
from optikit.data.samples import Samples
from optikit.data.scaling import Scaling
from optikit.data.settings import DataSettings
from optikit.data.splits import SPLITS, TEST, TRAIN, VALIDATION, complete_splits, split_in_time


@dataclass(frozen=True, eq=False)
class Recording:
    """Consecutive samples of one class, from one group or client."""

    place: Place
    values: NDArray[np.float64]  # (samples, channels)
    label: str = ""
    owner: str | None = None
    targets: NDArray[np.float64] | None = None  # (samples, 1), for regression
    split: int | None = None  # where a folder such as `test` has already chosen


@dataclass(frozen=True)
class _Stretch:
    """The part of a recording that belongs to one split, and the windows in it."""

    number: int
    recording: Recording
    span: slice
    window: int
    stride: int

    def __len__(self) -> int:
        return (len(self.values) - self.window) // self.stride + 1

    @property
    def values(self) -> NDArray[np.float64]:
        return self.recording.values[self.span]

    @property
    def targets(self) -> NDArray[np.float64]:
        """The value to predict at the last sample of each window."""
        assert self.recording.targets is not None
        return self.recording.targets[self.span][self.window - 1 :: self.stride]

    def windows(self, scaling: Scaling) -> NDArray[np.float32]:
        every = sliding_window_view(scaling.apply(self.values), self.window, axis=0)
        return every[:: self.stride].transpose(0, 2, 1)


def window_recordings(
    recordings: Sequence[Recording], channels: Sequence[str], settings: DataSettings, reading: Reading
) -> Dataset:
    assert settings.window
    window, steps = settings.window, settings.steps or settings.window
    recordings = sorted(_long_enough(recordings, window, settings, reading), key=_content_order)
    reading.recordings = len(recordings)
    classes, class_of = _classes(recordings, settings)
    splits = _split(recordings, class_of, window, settings)
    count = sum(len(stretch) for split in splits for stretch in split)
    check_values(count * window * len(channels), "raise stride, or shorten window", "stride")

    scaling = Scaling.fit([stretch.values for stretch in splits[TRAIN]], settings.compression)
    target_scaling = None if classes else Scaling.fit([stretch.targets for stretch in splits[TRAIN]])

    def samples(split: list[_Stretch]) -> Samples:
        inputs = np.empty((sum(map(len, split)), window, len(channels)), np.float32)
        np.concatenate([stretch.windows(scaling) for stretch in split], out=inputs)
        if target_scaling:
            targets: NDArray[Any] = target_scaling.apply(np.concatenate([part.targets for part in split]))
        else:
            targets = _per_window(class_of, split)
        return Samples(inputs.reshape(len(inputs), steps, -1), targets)

    # Where nothing else says so, each recording is a group.
    owners, owner_of = numbered([each.owner or str(number) for number, each in enumerate(recordings)])
    train, validation, test = map(samples, splits)
    preprocessing = {
        "kind": "signal",
        "channels": list(channels),
        "rate": settings.rate,
        "window": window,
        "steps": steps,
        "scaling": scaling.describe(),
        "classes": classes and list(classes),
        "target_scaling": target_scaling and target_scaling.describe(),
    }
    return Dataset(
        train,
        validation,
        test,
        classes,
        preprocessing,
        groups=_per_window(owner_of, splits[TRAIN]),
        client_names=owners if settings.client else None,
        reading=reading,
    )


def _long_enough(
    recordings: Sequence[Recording], window: int, settings: DataSettings, reading: Reading
) -> list[Recording]:
    uncut = settings.split == "random" or len({recording.split for recording in recordings}) == len(SPLITS)

    def fits(recording: Recording) -> bool:
        return len(recording.values) >= (window if uncut or recording.split else len(SPLITS) * window)

    kept = list(filter(fits, recordings))
    if short := [recording for recording in recordings if not fits(recording)]:
        problem = f"the recording has {counted(len(short[0].values), 'sample')}, "
        if len(short[0].values) < window:
            problem += f"shorter than a window of {window:,}"
        else:
            problem += f'too few for a window of {window:,} in each split (split = "random" keeps it whole)'
        if not kept:
            raise short[0].place.error(
                f"{problem}; none is long enough, so check window and recording", remedy="window"
            )
        reading.reject(len(short), "recording", short[0].place.error(problem), drop=settings.drop_bad)
    return kept


def _content_order(recording: Recording) -> tuple[object, ...]:
    """An order that renaming a file leaves alone."""
    with np.errstate(over="ignore"):
        checksum = zlib.crc32(recording.values[:1000].astype(np.float32).tobytes())
    return natural_key(recording.label), natural_key(recording.owner or ""), len(recording.values), checksum


def _classes(
    recordings: Sequence[Recording], settings: DataSettings
) -> tuple[tuple[str, ...] | None, NDArray[np.int64]]:
    if settings.task == "regression":
        return None, np.zeros(len(recordings), np.int64)
    places = [recording.place for recording in recordings]
    classes, class_of = number_classes([recording.label for recording in recordings], places.__getitem__)
    if settings.split == "random":
        check_class_sizes(classes, class_of, places.__getitem__, "recording")
    return classes, class_of


def _split(
    recordings: Sequence[Recording], class_of: NDArray[np.int64], window: int, settings: DataSettings
) -> list[list[_Stretch]]:
    held_out_stride = settings.held_out_stride or window
    strides = (settings.stride or window, held_out_stride, held_out_stride)
    given = np.array([recording.split or TRAIN for recording in recordings])
    whole_in = complete_splits(given, class_of, settings) if settings.split == "random" else given
    lacking = set() if settings.split == "random" else {VALIDATION, TEST} - set(given.tolist())
    splits: list[list[_Stretch]] = [[] for _ in SPLITS]
    for number, recording in enumerate(recordings):
        spans = {int(whole_in[number]): slice(None)}
        if lacking and TRAIN in spans:
            spans = split_in_time(len(recording.values), settings, held_out=lacking, unit=window)
        for split, span in spans.items():
            splits[split].append(_Stretch(number, recording, span, window, strides[split]))
    if not all(splits):
        raise recordings[0].place.error("too few recordings to put whole ones in every split", remedy="split")
    return splits


def _per_window(per_recording: NDArray[np.int64], split: list[_Stretch]) -> NDArray[np.int64]:
    return np.repeat(per_recording[[stretch.number for stretch in split]], list(map(len, split)))
