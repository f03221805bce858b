"""torch's feed-forward layers on values. Shapes are torch's: the batch, the channels, then any positions."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from optikit.federated.compiler import formulas
from optikit.federated.compiler import operations as ops
from optikit.federated.compiler.arrays import Array, Shape, constant, empty, empty_like, replaced
from optikit.federated.compiler.program import letters
from optikit.federated.compiler.values import Stored, Value
from optikit.federated.trainers.masks import mix, threshold

_FEW_CHANNELS = 4  # with fewer, a convolution's innermost loop had better run through the taps


class Sliding(NamedTuple):
    """How a window slides along one dimension."""

    size: int
    step: int = 1
    margins: tuple[int, int] = (0, 0)
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


def place_layer(weight: Value, bias: Value | None, gates: int = 1) -> None:
    if isinstance(weight, Stored):
        shape = (gates, weight.shape[0] // gates, weight.shape[1])
        weight.tape.weights.place_layer(weight.name, bias.name if isinstance(bias, Stored) else None, shape)


def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    place_layer(weight, bias)
    program, matrix = x.tape.program, weight.transpose(0, 1)
    order = [*(dim for dim in x.array.order if dim != x.ndim - 1), x.ndim - 1]
    own, x = letters(range(x.ndim - 1)), x.permute(order)

    def derivative(delta: Array) -> None:
        matrix.receive_product(f"{own}u,{own}v->uv", x.array, delta)
        if bias is not None:
            bias.receive_product(f"{own},{own}v->v", program.number(1, x.shape[:-1]), delta)
        x.receive_product(f"{own}v,uv->{own}u", delta, matrix.array)

    result = program.product(
        f"{own}u,uv->{own}v", x.array, matrix.array, None if bias is None else bias.array
    )
    return _layer_result(result, derivative, x, matrix, bias).permute(np.argsort(order).tolist())


def convolution(
    x: Value, weight: Value, bias: Value | None, slides: Sequence[Sliding], groups: int = 1
) -> Value:
    """A product with the input's overlapping windows. Results lie by position, with channels innermost."""
    if groups > 1:
        return _grouped(x, weight, bias, slides, groups)
    tape, program, dims = x.tape, x.tape.program, len(slides)
    positions_first = [*range(2, x.ndim), 0, 1]
    if isinstance(weight, Stored):
        tape.weights.place(weight.name, empty(weight.shape, [*range(2, x.ndim), 1, 0], lane=0))
    filters = weight.permute([*range(2, x.ndim), 1, 0])
    source = ops.pad(x, [slide.margins for slide in slides]).permute(positions_first)
    at, taps = "def"[:dims], "klm"[:dims]

    def windows(array: Array) -> Array:
        return _windows(array, slides, first=0)

    read, of_read = windows(source.array), f"{at}bc{taps}"
    if x.shape[1] >= _FEW_CHANNELS:
        read, of_read = (
            read.permute([*range(dims + 1), *range(dims + 2, read.ndim), dims + 1]),
            f"{at}b{taps}c",
        )

    def derivative(delta: Array) -> Array | None:
        filters.receive_product(f"{of_read},{at}bo->{taps}co", read, delta)
        if bias is not None:
            bias.receive_product(f"{at}b,{at}bo->o", program.number(1, delta.shape[:-1]), delta)
        if source.wanted:  # each tap adds to the positions that it read
            sums = program.filled(empty(source.shape), 0)
            out = windows(sums).permute([*range(dims + 1), *range(dims + 2, read.ndim), dims + 1])
            program.product(f"{at}bo,{taps}co->{at}b{taps}c", delta, filters.array, out, out)
            source.receive(sums)
        return None

    spec = f"{of_read},{taps}co->{at}bo"
    result = program.product(spec, read, filters.array, None if bias is None else bias.array)
    return _layer_result(result, derivative, source, filters, bias).permute(
        np.argsort(positions_first).tolist()
    )


def max_pool(x: Value, slides: Sequence[Sliding], *, ceil_mode: bool) -> Value:
    slides = _rounded_up(x.shape, slides) if ceil_mode else slides
    windows, taps = _pooled(ops.pad(x, [slide.margins for slide in slides], -math.inf), slides)
    return without(ops.maximum(windows, taps)[0], taps)


def average_pool(x: Value, slides: Sequence[Sliding], *, ceil_mode: bool, count_margins: bool) -> Value:
    wide = _rounded_up(x.shape, slides) if ceil_mode else slides
    windows, taps = _pooled(ops.pad(x, [slide.margins for slide in wide]), wide)
    sums, shares = without(windows.sum(taps), taps), np.ones((), np.float32)
    for length, count, slide in zip(x.shape[-len(slides) :], sums.shape[-len(slides) :], slides, strict=True):
        starts, margin = np.arange(count) * slide.step - slide.margins[0], slide.margins[0] * count_margins
        counted = np.minimum(starts + slide.size, length + margin) - np.maximum(starts, -margin)
        shares = np.multiply.outer(shares, 1 / counted)
    return sums * shares


def adaptive_pool(x: Value, sizes: Sequence[int], reduce: Callable[[Value, list[int]], Value]) -> Value:
    """`reduce` keeps the dimensions that it is given, with size 1."""
    for dim, size in reversed(list(enumerate(sizes, x.ndim - len(sizes)))):
        length = x.shape[dim]
        if length % size:
            bounds = [(part * length // size, -(-(part + 1) * length // size)) for part in range(size)]
            x = ops.concatenate(
                [reduce(x.narrow(dim, first, end - first), [dim]) for first, end in bounds], dim
            )
        elif length > size:
            split = x.reshape(replaced(x.shape, dim, size, length // size))
            x = without(reduce(split, [dim + 1]), [dim + 1])
    return x


def batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running: tuple[Value, Value] | None,
    *,
    training: bool,
    momentum: float,
    epsilon: float,
) -> Value:
    weight, bias = _by_channel(weight, x), _by_channel(bias, x)
    if running is not None and not training:
        mean, variance = (each.reshape((-1, *[1] * (x.ndim - 2))) for each in running)
        return (x - mean).times_plus((1 if weight is None else weight) / ops.sqrt(variance + epsilon), bias)
    x.tape.mixes_samples, count = True, math.prod(x.shape) // x.shape[1]
    result, mean, variance = _normalised(x, [0, *range(2, x.ndim)], weight, bias, epsilon)
    for kept, now in zip(running or (), (mean, variance * (count / max(count - 1, 1))), strict=False):
        x.tape.program.copy(kept.array, (now.reshape(kept.shape) - kept).times_plus(momentum, kept).array)
    return result


def layer_norm(x: Value, dims: int, weight: Value | None, bias: Value | None, epsilon: float) -> Value:
    return _affine(_normalised(x, range(x.ndim - dims, x.ndim), None, None, epsilon)[0], weight, bias)


def group_norm(x: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float) -> Value:
    def over_groups(means: Value) -> Value:
        """Channels are pooled after positions, so that the large array is never split along its lane."""
        split = means.reshape((x.shape[0], groups, -1))
        return split.average([2]).expand(split.shape).reshape(means.shape)

    pool = over_groups if groups < x.shape[1] else None
    result = _normalised(x, range(2, x.ndim), None, None, epsilon, pool)[0]
    return _affine(result, _by_channel(weight, x), _by_channel(bias, x))


def dropout(x: Value, rate: float) -> Value:
    """With the masks of `trainers.masks`. The backward pass works its mask out again."""
    if rate in (0, 1):
        return x * 0 if rate else x
    tape, apply = x.tape, x.tape.program.apply
    tape.dropouts, tape.mixes_samples = tape.dropouts + 1, True
    key = apply(formulas.dropout_key, tape.key, constant(np.int32(tape.dropouts)))
    key.block.uniform = True
    positions = constant(mix(np.arange(math.prod(x.shape))).astype(np.int32).reshape(x.shape), like=x.array)
    mask = positions, key, constant(np.int32(-threshold(rate))), 1 / (1 - rate)

    def dropped(array: Array) -> Array:
        return apply(formulas.dropout, array, *mask, out=empty_like(x.array))

    return tape.result(dropped(x.array), (x, dropped))


def _layer_result(
    array: Array, derivative: Callable[[Array], object], x: Value, *others: Value | None
) -> Value:
    """A result whose one `derivative` gives all the arguments their gradients."""
    result = Value(x.tape, array, wanted=any(each is not None and each.wanted for each in (x, *others)))

    def backward() -> None:
        if result.gradient is not None:
            derivative(result.gradient)

    x.tape.on_way_back(backward)
    return result


def _grouped(x: Value, weight: Value, bias: Value | None, slides: Sequence[Sliding], groups: int) -> Value:
    dims = len(slides)
    if weight.shape[:2] == (groups, 1):  # each channel has one filter of its own
        if isinstance(weight, Stored):
            x.tape.weights.place(weight.name, empty(weight.shape, lane=0))
        windows = ops.pad(x, [slide.margins for slide in slides]).part(
            lambda array: _windows(array, slides, 2)
        )
        taps = list(range(x.ndim, windows.ndim))
        result = without((windows * weight.reshape((groups, *[1] * dims, *weight.shape[2:]))).sum(taps), taps)
    else:
        inputs, outputs = weight.shape[1], weight.shape[0] // groups
        pairs = [
            (x.narrow(1, at * inputs, inputs), weight.narrow(0, at * outputs, outputs))
            for at in range(groups)
        ]
        result = ops.concatenate([convolution(*pair, None, slides) for pair in pairs], 1)
    return _affine(result, None, _by_channel(bias, x))


def _windows(array: Array, slides: Sequence[Sliding], first: int) -> Array:
    for dim, slide in enumerate(slides, first):
        array = array.windows(dim, slide.size, slide.step, slide.dilation)
    return array


def _pooled(x: Value, slides: Sequence[Sliding]) -> tuple[Value, list[int]]:
    """The windows over the last dimensions, and the dimensions that run through each."""
    first = x.ndim - len(slides)
    if any(slide.step != slide.size or slide.dilation > 1 for slide in slides):
        return x.part(lambda array: _windows(array, slides, first)), list(range(x.ndim, x.ndim + len(slides)))
    shape = list(x.shape[:first])  # windows that tile the input are a reshape, whose gradient needs no sums
    for dim, slide in enumerate(slides, first):
        shape += [x.shape[dim] // slide.size, slide.size]
        x = x.narrow(dim, 0, shape[-2] * shape[-1])
    return x.reshape(shape), list(range(first + 1, len(shape), 2))


def _rounded_up(shape: Shape, slides: Sequence[Sliding]) -> list[Sliding]:
    """With room for a last window that sticks out, if it starts before the input's end."""
    widened = []
    for length, slide in zip(shape[-len(slides) :], slides, strict=True):
        before = slide.margins[0]
        last = -(-(length + 2 * before - slide.span) // slide.step) * slide.step
        last -= slide.step * (last >= length + before)
        widened.append(slide._replace(margins=(before, last + slide.span - length - before)))
    return widened


def without(x: Value, dims: Sequence[int]) -> Value:
    return x.reshape([size for dim, size in enumerate(x.shape) if dim not in dims])


def _by_channel(vector: Value | None, like: Value) -> Value | None:
    return None if vector is None else vector.reshape((-1, *[1] * (like.ndim - 2)))


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    if weight is None:
        return x if bias is None else x + bias
    return x.times_plus(weight, bias)


def _normalised(
    x: Value,
    over: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    pool: Callable[[Value], Value] | None = None,
) -> tuple[Value, Value, Value]:
    """The result, the mean and the variance. The weight and the bias must be constant along `over`."""
    tape, program, dims = x.tape, x.tape.program, list(over)
    count = math.prod(x.shape[dim] for dim in dims)

    def average(sums: Array) -> Value:
        means = tape.value(sums) * (1 / count)
        return means if pool is None else pool(means)

    mean = average(program.total(x.array, dims))
    centred = (x.detach() - mean).array
    variance = average(program.dot(centred, centred, dims))
    precision = 1 / ops.sqrt(variance + epsilon)
    scale = precision if weight is None else precision * weight.detach()

    def derivative(delta: Array) -> None:
        sums, moments = program.total(delta, dims), program.dot(delta, centred, dims)
        if weight is not None:
            weight.receive((precision * tape.value(moments)).array)
        if bias is not None:
            bias.receive(sums)
        slope, shift = average(moments) * precision * precision, average(sums)
        x.receive(
            program.apply(formulas.normalise_backward, delta, centred, scale.array, slope.array, shift.array)
        )

    result = tape.value(centred).times_plus(scale, None if bias is None else bias.detach())
    return _layer_result(result.array, derivative, x, weight, bias), mean, variance
