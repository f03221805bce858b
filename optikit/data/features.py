"""What a model is shown of a window of signal: its values, its spectra, or plain statistics.

Nothing here is fitted but the two scalings of `SignalEncoder`, and those see training windows alone.
`optikit.deploy.onnx_inputs` states the same arithmetic as an ONNX graph, so a change here needs one there.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.limits import check_values
from optikit.data.scaling import Pairs, Scaling, noise_weights
from optikit.data.settings import DataSettings

Doubles = NDArray[np.float64]
Channels = Sequence[NDArray[Any]]  # each is (windows, instants); a cycle's channels may differ in length

FLOOR = 1e-10  # added under every logarithm; a standardised channel has a power of 1
TAPER = ("tukey", 0.5)  # Hann's taper would waste half of a window, and none would leak
SHORTEST_SPECTRUM = 4
_USUAL_FRAMES = 8
_USUAL_CARRIER = (1 / 16, 1 / 2)  # of the sampling rate; shaft harmonics lie below, and would drown impacts
_LINES_PER_BAND = 8
_BLOCK_VALUES = 500_000


@dataclass(frozen=True)
class Features:
    names: tuple[str, ...]
    bands: int = 32
    segments: int = 4
    carrier: tuple[float, float] = _USUAL_CARRIER
    steps: int | None = None
    length: int | None = None  # the instants that "raw" brings every channel to

    @classmethod
    def of(cls, settings: DataSettings, lengths: Sequence[int]) -> "Features":
        low, high = (hertz / (settings.rate or 1) for hertz in settings.carrier or (0, 0))
        names, length = tuple(settings.features.split("+")), min(*lengths, settings.window or lengths[0])
        steps = {"raw": length, "spectrogram": min(_USUAL_FRAMES, max(length // SHORTEST_SPECTRUM, 1))}
        features = cls(
            names,
            settings.bands,
            settings.segments,
            (low, high) if high else _USUAL_CARRIER,
            (settings.steps or steps[names[0]]) if names[0] in steps else 1,
            length if names == ("raw",) else None,
        )
        features._check(min(lengths))
        return features

    def __call__(self, channels: Channels) -> Doubles:
        """`(windows, steps, values)`. A step holds the first channel's features, then the next one's."""
        if self.length:
            raw = np.stack([averaged(each, even_edges(each.shape[1], self.length)) for each in channels], -1)
            return raw.reshape(len(raw), self.steps or 1, -1)
        parts = [_KINDS[name](channel, self) for channel in channels for name in self.names]
        return np.concatenate([part.reshape(len(part), self.steps or 1, -1) for part in parts], axis=-1)

    def multiply_adds(self, lengths: Sequence[int]) -> int:
        """About what one sample's features cost a device. A real transform of n values takes n log2 n."""
        work = 0.0
        for length in lengths:
            low, high, size = self.carrier_lines(length)
            each = {
                "raw": 0,
                "bands": _transform(length),
                "spectrogram": (self.steps or 1) * _transform(length // (self.steps or 1)),
                "envelope": _transform(length) + 3 * _transform(size) + high - low,
                "statistics": 8 * length,
            }
            work += sum(each[name] for name in self.names)
        return round(work)

    def carrier_lines(self, length: int) -> tuple[int, int, int]:
        """The first line of the carrier band, the one after its last, and the length of its envelope."""
        high = min(max(round(self.carrier[1] * length), SHORTEST_SPECTRUM), length // 2) + 1
        low = max(min(round(self.carrier[0] * length), high - SHORTEST_SPECTRUM), 1)
        return low, high, max(1 << (high - low - 1).bit_length(), SHORTEST_SPECTRUM)

    def segment_edges(self, length: int) -> NDArray[np.int64]:
        return even_edges(length, min(self.segments, length))

    def spectrum_edges(self, length: int) -> NDArray[np.int64]:
        """Bands widen steadily with frequency, since shafts turn slowly and resonances are broad."""
        count = min(self.bands, length // 2)
        rising = np.arange(count + 1)
        return np.asarray(1 + rising + np.rint((length // 2 - count) * (rising / count) ** 1.5), np.int64)

    def envelope_edges(self, size: int) -> NDArray[np.int64]:
        """Single lines at first, then bands of equal ratio, as rates of impact differ by ratios."""
        lines = min(size // 2, _LINES_PER_BAND * self.bands)
        edges = [1]
        for left in range(min(self.bands, lines), 0, -1):
            edges.append(max(edges[-1] + 1, round(edges[-1] * ((lines + 1) / edges[-1]) ** (1 / left))))
        return np.array(edges)

    def _check(self, shortest: int) -> None:
        if self.length and self.length % (self.steps or 1):
            raise InputError(f"{self.length} instants do not divide into {self.steps} steps", remedy="steps")
        needed = 2 if self.names == ("statistics",) else SHORTEST_SPECTRUM * (self.steps or 1)
        if not self.length and shortest < needed:
            raise InputError(
                f'features = "{"+".join(self.names)}" needs {needed} instants in a window, not {shortest}',
                remedy="features",
            )


def _transform(length: int) -> float:
    return length * (math.log2(max(length, 1)) + 2)


def even_edges(length: int, parts: int) -> NDArray[np.int64]:
    return np.arange(parts + 1) * length // parts


def averaged(values: Doubles, edges: NDArray[np.int64]) -> Doubles:
    """The mean between each two edges of the last axis."""
    return np.asarray(np.add.reduceat(values[..., : edges[-1]], edges[:-1], axis=-1) / np.diff(edges))


def _power(windows: Doubles) -> Doubles:
    from scipy.signal import periodogram

    return np.asarray(periodogram(windows, window=TAPER)[1])


def _bands(windows: Doubles, features: Features) -> Doubles:
    return np.log(averaged(_power(windows), features.spectrum_edges(windows.shape[-1])) + FLOOR)


def _spectrogram(windows: Doubles, features: Features) -> Doubles:
    steps = features.steps or 1
    frame = windows.shape[1] // steps
    return _bands(windows[:, : steps * frame].reshape(len(windows), steps, frame), features)


def _envelope(windows: Doubles, features: Features) -> Doubles:
    """How the carrier band's amplitude beats, relative to the mean over all rates of beating."""
    from scipy.fft import ifft, rfft

    low, high, size = features.carrier_lines(windows.shape[1])
    # Transforming the band's lines back gives its analytic signal, already decimated.
    envelope = np.abs(ifft(rfft(windows)[:, low:high], size))
    power = averaged(_power(envelope), features.envelope_edges(size))
    return np.asarray(np.log(1 + power / (power.mean(axis=1, keepdims=True) + FLOOR)))


def ramp(length: int) -> Doubles:
    """The weights that give a least-squares line's rise over a window."""
    instants = np.linspace(-0.5, 0.5, length)
    return np.asarray(instants / (instants @ instants))


def _statistics(windows: Doubles, features: Features) -> Doubles:
    mean = windows.mean(axis=1)
    centred = windows - mean[:, None]
    squares = centred * centred
    variance = squares.mean(axis=1) + FLOOR
    columns = [
        mean,
        np.log(variance),
        windows.min(axis=1),
        windows.max(axis=1),
        (centred * ramp(windows.shape[1])).sum(axis=1),
        (squares * centred).mean(axis=1) / variance**1.5,
        np.log(1 + (squares * squares).mean(axis=1) / variance**2),
        np.log(np.square(np.diff(windows)).mean(axis=1) + FLOOR),
    ]
    return np.column_stack([*columns, averaged(centred, features.segment_edges(windows.shape[1]))])


_KINDS: dict[str, Callable[[Doubles, Features], Doubles]] = {
    "bands": _bands,
    "spectrogram": _spectrogram,
    "envelope": _envelope,
    "statistics": _statistics,
}


@dataclass(frozen=True)
class SignalEncoder:
    """From windows in the file's own units to a model's inputs: standardise, extract, standardise."""

    channel_scaling: Scaling
    features: Features
    feature_scaling: Scaling | None = None

    @classmethod
    def restore(cls, preprocessing: Mapping[str, Any]) -> "SignalEncoder":
        told = dict(preprocessing["features"])
        scaling = Scaling.restore(told.pop("scaling"))
        told.update(names=tuple(told["names"]), carrier=tuple(told["carrier"]))
        return cls(Scaling.restore(preprocessing["scaling"]), Features(**told), scaling)

    def fitted(
        self, train: Sequence[Channels], compression: float, neighbours: Pairs | None = None
    ) -> tuple["SignalEncoder", NDArray[Any]]:
        """The encoder with its second scaling, and its inputs of `train`. `neighbours` show the noise."""
        extracted = self.extract(train)
        scaling = Scaling.fit([extracted], compression, least_spread=1e-7)
        if neighbours:
            weights = noise_weights(extracted, neighbours, scaling.scale)
            scaling = replace(scaling, scale=scaling.scale / weights)
        return replace(self, feature_scaling=scaling), scaling.apply(extracted)

    def __call__(self, batches: Sequence[Channels]) -> NDArray[np.float32]:
        assert self.feature_scaling
        return self.feature_scaling.apply(self.extract(batches))

    def extract(self, batches: Sequence[Channels]) -> Doubles:
        blocks: list[Doubles] = []
        for block in self._standardised(batches):
            blocks.append(self.features(block))
            if len(blocks) == 1:
                count = sum(len(channels[0]) for channels in batches)
                check_values(count * blocks[0][0].size, "raise stride, or lower bands", "stride")
        return np.concatenate(blocks)

    def describe(self, lengths: Sequence[int]) -> dict[str, Any]:
        assert self.feature_scaling
        return {
            "lengths": list(lengths),
            "scaling": self.channel_scaling.describe(),
            "features": asdict(self.features) | {"scaling": self.feature_scaling.describe()},
        }

    def _standardised(self, batches: Sequence[Channels]) -> Iterator[Channels]:
        """In blocks, since overlapping windows are views that would not fit in memory as copies."""
        means, scales = self.channel_scaling.mean, self.channel_scaling.scale
        for channels in batches:
            size = max(_BLOCK_VALUES // sum(channel.shape[1] for channel in channels), 1)
            for start in range(0, len(channels[0]), size):
                parts = zip(channels, means, scales, strict=True)
                yield [(channel[start : start + size] - mean) / scale for channel, mean, scale in parts]


def channel_scaling(batches: Sequence[Channels]) -> Scaling:
    each = [Scaling.fit([part[..., None] for part in parts]) for parts in zip(*batches, strict=True)]
    return Scaling(np.concatenate([s.mean for s in each]), np.concatenate([s.scale for s in each]))
