"""The numba functions: feed samples to the programs, and walk through clients and steps."""

import math

import numpy as np
from numpy.typing import NDArray

from optikit.core.jit import compiled
from optikit.federated.compiler.instructions import copy_floats, execute, interpreter_address, prefetch
from optikit.federated.compiler.vectors import CACHE_LINE, LANES
from optikit.federated.trainers.base import Floats

Integers = NDArray[np.int64]
Code = NDArray[np.int32]

CROSS_ENTROPY, SQUARED_ERROR, IN_PROGRAM = range(3)  # who works out the loss's gradient, and how

# Where each program starts in the code. It ends where the next starts.
PROGRAMS = ("forward", "backward", "regularise", "correct", "update", "restart", "finish", "end")
_SIZES = ("rows", "input_length", "output_count", "output_stride", "target_count", "loss")
_PLACES = ("inputs", "targets", "outputs", "output_gradient", "key", "step_scalars", "corrections")
# numba takes one record far faster than as many arguments.
LAYOUT = np.dtype([(name, np.int64) for name in ("interpreter", *_SIZES, *_PLACES, *PROGRAMS)])

# Smaller probabilities change no weight, and their products would be denormal, which is very slow.
_LEAST_LOGIT = np.float32(-40)
_MOST_PREFETCHED = 512  # floats of a sample; the processor sees the rest of a long one coming

# Nothing here allocates, so numba's atomic reference counting is left out.
_entry = compiled(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_inner = compiled(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


@_entry
def interpreter() -> int:
    return interpreter_address()  # type: ignore[no-any-return]


@_inner
def _loss_gradient(memory: Floats, layout: np.void, row: int, size: int) -> None:
    """The gradient of the batch's mean loss by one sample's outputs."""
    count, offset = layout["output_count"], row * layout["output_stride"]
    outputs, gradient = np.uint64(layout["outputs"] + offset), np.uint64(layout["output_gradient"] + offset)
    targets = np.uint64(layout["targets"] + offset)  # unsigned, or numba tests each index for a sign
    if layout["loss"] == SQUARED_ERROR:
        for column in range(np.uint64(count)):
            memory[gradient + column] = (memory[outputs + column] - memory[targets + column]) * (
                2 / (size * count)
            )
        return
    largest, total = memory[outputs], np.float32(0)
    for column in range(np.uint64(count)):
        largest = memory[outputs + column] if memory[outputs + column] > largest else largest
    for column in range(np.uint64(count)):
        logit = memory[outputs + column] - largest
        memory[gradient + column] = np.float32(0) if logit < _LEAST_LOGIT else math.exp(logit)
        total += memory[gradient + column]
    share = np.float32(1) / np.float32(size)
    for column in range(np.uint64(count)):
        memory[gradient + column] *= share / total
    memory[gradient + np.uint64(memory[targets])] -= share


@_inner
def _add_gradients(
    memory: Floats,
    code: Code,
    layout: np.void,
    inputs: Floats,
    targets: Floats,
    batches: Code,
    first: int,
    size: int,
    upcoming: int,
) -> None:
    """Of the samples `batches[first : first + size]`, in passes. A short pass is filled up with stand-ins."""
    length, width = layout["input_length"], layout["target_count"]
    for start in range(0, size, layout["rows"]):
        for row in range(layout["rows"]):
            sample = batches[first + (start + row if start + row < size else start)]
            copy_floats(memory, layout["inputs"] + row * length, inputs, sample * length, length)
            copy_floats(
                memory, layout["targets"] + row * layout["output_stride"], targets, sample * width, width
            )
        execute(layout["interpreter"], memory, code, layout["forward"], layout["backward"])
        for row in range(layout["rows"]):
            if start + row >= size:  # a stand-in must leave no trace
                for column in range(layout["output_count"]):
                    memory[layout["output_gradient"] + row * layout["output_stride"] + column] = 0
                continue
            sample = batches[upcoming + start + row]
            prefetch(targets, sample * width)
            for offset in range(
                0, (length if length < _MOST_PREFETCHED else _MOST_PREFETCHED) + CACHE_LINE, CACHE_LINE
            ):
                prefetch(inputs, sample * length + offset)
            if layout["loss"] != IN_PROGRAM:
                _loss_gradient(memory, layout, row, size)
        execute(layout["interpreter"], memory, code, layout["backward"], layout["regularise"])


@_entry
def train(
    memory: Floats,
    code: Code,
    layouts: NDArray[np.void],
    inputs: Floats,
    targets: Floats,
    step_scalars: Floats,
    batches: Code,
    sizes: Integers,
    counts: Integers,
    keys: Code,
    corrections: Floats,
    models: Floats,
    source: Integers,
    results: Floats,
    target: Integers,
    share: Floats,
    first: int,
    end: int,
) -> None:
    """Steps `first` to `end` of a round, counted through one client after another."""
    layout, steps, length = layouts[0], len(step_scalars), models.shape[1]
    run, width = layout["interpreter"], len(batches) // (len(sizes) * steps)
    for position in range(first, end):
        client, step = position // steps, position % steps
        if step == 0:
            copy_floats(memory, 0, models, source[client] * length, length)
            if len(corrections):
                copy_floats(memory, layout["corrections"], corrections, client * length, length)
            execute(run, memory, code, layout["restart"], layout["finish"])

        if step < counts[client]:
            copy_floats(memory, layout["step_scalars"], step_scalars, step * 2 * LANES, 2 * LANES)
            for lane in range(LANES if len(keys) else 0):
                copy_floats(memory, layout["key"] + lane, keys, position, 1)
            upcoming = (position + (position + 1 < end)) * width
            _add_gradients(
                memory, code, layout, inputs, targets, batches, position * width, sizes[client], upcoming
            )
            execute(
                run,
                memory,
                code,
                layout["regularise"],
                layout["update"] if len(corrections) else layout["correct"],
            )
            execute(run, memory, code, layout["update"], layout["restart"])

        if step == steps - 1:
            execute(run, memory, code, layout["finish"], layout["end"])
            row, weight = np.uint64(target[client]), share[client]
            for offset in range(np.uint64(length)):
                results[row, offset] += weight * memory[offset]


@_entry
def predict(memory: Floats, code: Code, layouts: NDArray[np.void], inputs: Floats, outputs: Floats) -> None:
    """The outputs for all of `inputs`, by the weights that are in memory."""
    layout = layouts[0]
    length, count = layout["input_length"], layout["output_count"]
    for start in range(0, len(outputs), layout["rows"]):
        rows = layout["rows"] if start + layout["rows"] < len(outputs) else len(outputs) - start
        for row in range(rows):
            place = layout["inputs"] + row * length
            copy_floats(memory, place, inputs, (start + row) * length, length)
        execute(layout["interpreter"], memory, code, layout["forward"], layout["backward"])
        for row in range(rows):
            place = layout["outputs"] + row * layout["output_stride"]
            copy_floats(outputs, (start + row) * count, memory, place, count)
