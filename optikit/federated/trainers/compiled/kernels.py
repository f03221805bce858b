"""The numba functions: feed samples to the programs, and walk through clients and steps."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from optikit.core.jit import compiled
from optikit.federated.trainers.base import CLIP_EPSILON, Floats
from optikit.federated.trainers.compiled.instructions import copy_vector, execute, prefetch
from optikit.federated.trainers.compiled.vectors import CACHE_LINE, LANES

Integers = NDArray[np.int64]

# The layout's fields for the line at which each program starts. Each ends where the next starts.
PROGRAMS = ("forward", "backward", "regularise", "correct", "update", "restart", "end")

# Smaller probabilities change no weight, and their products would be denormal, which is very slow.
_LEAST_LOGIT = np.float32(-40)

# Nothing here allocates, so numba's atomic reference counting is left out.
_entry = compiled(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_inner = compiled(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


def layout_record(**fields: int) -> NDArray[np.void]:
    """Sizes and places in memory, by name. numba takes a record far faster than as many arguments."""
    return np.array([tuple(fields.values())], dtype=_record_type(tuple(fields)))


@cache
def _record_type(names: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


@_inner
def _run(memory: Floats, program: Integers, first: int, end: int) -> None:
    for line in range(first, end):
        execute(memory, program, line)


@_inner
def _load_sample(memory: Floats, layout: np.void, row: int, inputs: Floats, sample: int) -> None:
    steps, values, stride = layout["steps"], layout["values"], layout["input_stride"]
    start, place = sample * steps * values, layout["inputs"] + row * stride
    whole_vectors = start + steps * values + LANES <= len(inputs)  # they read a little past the sample
    for _ in range(steps):
        if whole_vectors:
            for offset in range(0, values, LANES):
                copy_vector(memory, place + offset, inputs, start + offset)
        else:
            for offset in range(values):
                memory[place + offset] = inputs[start + offset]
        start += values
        place += layout["rows"] * stride


@_inner
def _loss_gradient(
    memory: Floats, layout: np.void, row: int, targets: Floats, sample: int, size: int
) -> None:
    """The gradient of the batch's mean loss by one sample's outputs."""
    count = layout["output_count"]
    outputs = memory[layout["outputs"] + row * layout["output_stride"] :]
    gradient = memory[layout["output_gradient"] + row * layout["output_stride"] :]
    if not layout["classify"]:
        for column in range(count):
            gradient[column] = (outputs[column] - targets[sample * count + column]) * (2 / (size * count))
        return
    largest, total = outputs[0], np.float32(0)
    for column in range(1, count):
        largest = outputs[column] if outputs[column] > largest else largest
    for column in range(count):
        logit = outputs[column] - largest
        gradient[column] = np.float32(0) if logit < _LEAST_LOGIT else math.exp(logit)
        total += gradient[column]
    share = np.float32(1) / np.float32(size)
    scale = share / total
    for column in range(count):
        gradient[column] *= scale
    gradient[int(targets[sample])] -= share


@_inner
def _add_gradients(
    memory: Floats,
    program: Integers,
    layout: np.void,
    inputs: Floats,
    targets: Floats,
    batch: NDArray[np.int32],
    upcoming: NDArray[np.int32],
) -> None:
    """A batch goes through in passes of a few rows, which stay in the first-level cache."""
    size, length = len(batch), layout["steps"] * layout["values"]
    for start in range(0, size, layout["rows"]):
        for row in range(layout["rows"]):
            _load_sample(memory, layout, row, inputs, batch[start + row if start + row < size else start])
        _run(memory, program, layout["forward"], layout["backward"])
        for row in range(layout["rows"]):
            if start + row < size:
                for offset in range(0, length + CACHE_LINE, CACHE_LINE):
                    prefetch(inputs, upcoming[start + row] * length + offset)
                _loss_gradient(memory, layout, row, targets, batch[start + row], size)
            else:  # a stand-in, which must leave no trace
                for column in range(layout["output_count"]):
                    memory[layout["output_gradient"] + row * layout["output_stride"] + column] = 0
        _run(memory, program, layout["backward"], layout["regularise"])


@compiled(error_model="numpy", _nrt=False, fastmath={"reassoc"})
def _clip(gradients: Floats, most: float) -> None:
    squares = 0.0
    for place in range(len(gradients)):
        squares += np.float64(gradients[place]) ** 2
    factor = np.float32(most / (math.sqrt(squares) + CLIP_EPSILON))
    if not factor >= 1:
        for place in range(len(gradients)):
            gradients[place] *= factor


@_entry
def train(
    memory: Floats,
    program: Integers,
    layouts: NDArray[np.void],
    step_scalars: Floats,
    inputs: Floats,
    targets: Floats,
    rows: NDArray[np.int32],
    sizes: Integers,
    counts: Integers,
    corrections: Floats,
    clip_norm: float,
    models: Floats,
    source: Integers,
    results: Floats,
    target: Integers,
    share: Floats,
    first: int,
    end: int,
) -> None:
    """Steps `first` to `end` of a round, counted through one client after another."""
    layout, steps, parameters = layouts[0], rows.shape[1], models.shape[1]
    for position in range(first, end):
        client, step = position // steps, position % steps
        if step == 0:
            for offset in range(0, parameters, LANES):
                copy_vector(memory, offset, models[source[client]], offset)
            _run(memory, program, layout["restart"], layout["end"])
            for offset in range(0, parameters if len(corrections) else 0, LANES):
                copy_vector(memory, layout["corrections"] + offset, corrections[client], offset)

        if step < counts[client]:
            following = position + (position + 1 < end)
            batch, upcoming = rows[client, step, : sizes[client]], rows[following // steps, following % steps]
            _add_gradients(memory, program, layout, inputs, targets, batch, upcoming)
            for offset in range(0, step_scalars.shape[1], LANES):
                copy_vector(memory, layout["step_scalars"] + offset, step_scalars[step], offset)
            if clip_norm:
                _clip(memory[parameters : 2 * parameters], clip_norm)
            _run(
                memory,
                program,
                layout["regularise"],
                layout["update"] if len(corrections) else layout["correct"],
            )
            _run(memory, program, layout["update"], layout["restart"])

        if step == steps - 1:
            result, weight = results[target[client]], share[client]
            for offset in range(parameters):
                result[offset] += weight * memory[offset]


@_entry
def predict(
    memory: Floats, program: Integers, layouts: NDArray[np.void], inputs: Floats, outputs: Floats
) -> None:
    """The outputs for all of `inputs`, by the weights that are in memory."""
    layout = layouts[0]
    for start in range(0, len(outputs), layout["rows"]):
        rows = layout["rows"] if start + layout["rows"] < len(outputs) else len(outputs) - start
        for row in range(rows):
            _load_sample(memory, layout, row, inputs, start + row)
        _run(memory, program, layout["forward"], layout["backward"])
        for row in range(rows):
            for column in range(outputs.shape[1]):
                outputs[start + row, column] = memory[
                    layout["outputs"] + row * layout["output_stride"] + column
                ]
