"""A predictor's preprocessing as ONNX operators, in double precision like `optikit.data.features`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from scipy.signal import get_window

from optikit.data.features import FLOOR, TAPER, Features, SignalEncoder, even_edges, ramp
from optikit.data.scaling import Scaling


@dataclass
class Graph:
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def name_of(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"optikit/c{len(self.constants)}"))
        return self.constants[-1].name


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. Arithmetic on it adds nodes."""

    graph: Graph
    name: str

    def then(self, operator: str, *operands: Any, called: str | None = None, **attributes: Any) -> "Value":
        name = called or f"optikit/{operator}{len(self.graph.nodes)}"
        inputs = [self.name, *map(self.graph.name_of, operands)]
        # Nodes need names: onnxruntime 1.20 names fused nodes after them, and refuses two of one name.
        self.graph.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Value(self.graph, name)

    def __add__(self, other: Any) -> "Value":
        return self.then("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.then("Div", other)

    def part(self, start: int, end: int, axis: int = 1) -> "Value":
        return self.then("Slice", [start], [end], [axis])

    def shaped(self, *shape: int) -> "Value":
        return self.then("Reshape", [-1, *shape])

    def mean(self) -> "Value":
        return self.then("ReduceMean", [1])

    def log(self) -> "Value":
        return self.then("Log")


def joined(parts: Sequence[Value], axis: int = -1) -> Value:
    return parts[0].then("Concat", *parts[1:], axis=axis)


def model_inputs(samples: Value, preprocessing: Mapping[str, Any], shape: tuple[int, ...]) -> Value:
    """From raw samples, each of `shape`, to what the network takes."""
    if "features" in preprocessing:
        return _featured(samples, SignalEncoder.restore(preprocessing), preprocessing["lengths"], len(shape))
    if preprocessing["scaling"] is None:
        return samples
    scaling = Scaling.restore(preprocessing["scaling"])
    if len(shape) == 3:
        return _scaled(samples.then("Transpose", perm=[0, 2, 3, 1]), scaling).then(
            "Transpose", perm=[0, 3, 1, 2]
        )
    numbers = _scaled(samples.part(0, len(scaling.mean), -1), scaling)
    return (
        joined([numbers, samples.part(len(scaling.mean), shape[-1], -1)])
        if shape[-1] > len(scaling.mean)
        else numbers
    )


def _scaled(values: Value, scaling: Scaling) -> Value:
    scaled = (values - scaling.mean) / scaling.scale
    if not scaling.compression:
        return scaled
    compressed = scaled.then("Sign") * (scaled.then("Abs") * float(scaling.compression) + 1.0).log()
    kept = np.isin(np.arange(len(scaling.mean)), scaling.unscaled).astype(float)
    mixed: Value = compressed * (1 - kept) + scaled * kept
    return mixed


def _featured(samples: Value, encoder: SignalEncoder, lengths: Sequence[int], dimensions: int) -> Value:
    assert encoder.feature_scaling
    features, starts, parts = encoder.features, np.cumsum([0, *lengths]).tolist(), []
    for at, length in enumerate(lengths):
        raw = (
            samples.then("Gather", at, axis=2)
            if dimensions == 2
            else samples.part(starts[at], starts[at + 1])
        )
        channel = (raw - encoder.channel_scaling.mean[at]) / encoder.channel_scaling.scale[at]
        if features.length:
            parts.append(_averaged(channel, even_edges(length, features.length)).shaped(features.length, 1))
        else:
            parts += [_KINDS[name](channel, length, features) for name in features.names]
    return _scaled(
        joined(parts).shaped(features.steps or 1, len(encoder.feature_scaling.mean)), encoder.feature_scaling
    )


def _averaged(values: Value, edges: NDArray[np.int64]) -> Value:
    """Each band is summed alone, as a running sum would drown a faint band after a strong one."""
    widths = np.diff(edges)
    offsets = np.arange(widths.max())
    taken = values.then("Gather", np.minimum(edges[:-1, None] + offsets, edges[-1] - 1), axis=1)
    return (taken * ((offsets < widths[:, None]) / widths[:, None])).then("ReduceSum", [2], keepdims=0)


def _transform(values: Value, length: int) -> Value:
    return values.shaped(length, 1).then("DFT", axis=1, onesided=1)


def _squared_size(pairs: Value) -> Value:
    return (pairs * pairs).then("ReduceSum", [2], keepdims=0)


def _power(values: Value, length: int) -> Value:
    """As `scipy.signal.periodogram`: a line stands for its mirror image too, unless it is its own."""
    taper, lines = get_window(TAPER, length), np.arange(length // 2 + 1)
    mirrored = np.where((lines > 0) & (2 * lines < length), 2, 1)
    return _squared_size(_transform((values - values.mean()) * taper, length)) * (mirrored / (taper @ taper))


def _bands(channel: Value, length: int, features: Features) -> Value:
    steps = features.steps or 1
    frame = length // steps
    edges = features.spectrum_edges(frame)
    power = _power(channel.part(0, steps * frame).shaped(frame), frame)
    return (_averaged(power, edges) + FLOOR).log().shaped(steps, len(edges) - 1)


def _envelope(channel: Value, length: int, features: Features) -> Value:
    low, high, size = features.carrier_lines(length)
    lines = _transform(channel, length).part(low, high).then("Pad", [0, 0, 0, 0, size - (high - low), 0])
    envelope = _squared_size(lines.then("DFT", axis=1, inverse=1)).then("Sqrt")
    edges = features.envelope_edges(size)
    power = _averaged(_power(envelope, size), edges)
    return (power / (power.mean() + FLOOR) + 1.0).log().shaped(1, len(edges) - 1)


def _statistics(channel: Value, length: int, features: Features) -> Value:
    centred, steps = channel - channel.mean(), channel.part(1, length) - channel.part(0, length - 1)
    squares, edges = centred * centred, features.segment_edges(length)
    variance = squares.mean() + FLOOR
    columns = [
        channel.mean(),
        variance.log(),
        channel.then("ReduceMin", [1]),
        channel.then("ReduceMax", [1]),
        (centred * ramp(length)).then("ReduceSum", [1]),
        (squares * centred).mean() / (variance * variance.then("Sqrt")),
        ((squares * squares).mean() / (variance * variance) + 1.0).log(),
        ((steps * steps).mean() + FLOOR).log(),
    ]
    return joined([*columns, _averaged(centred, edges)]).shaped(1, len(columns) + len(edges) - 1)


_KINDS: dict[str, Callable[[Value, int, Features], Value]] = {
    "bands": _bands,
    "spectrogram": _bands,
    "envelope": _envelope,
    "statistics": _statistics,
}
