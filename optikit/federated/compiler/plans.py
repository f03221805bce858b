"""A model's finished programs: one plan for each batch size, one for predictions, and the optimizer's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from optikit.federated.compiler import formulas, kernels
from optikit.federated.compiler.arrays import Array, Block, Shape, dense, empty, whole_vectors
from optikit.federated.compiler.assembly import Assembled, assemble
from optikit.federated.compiler.program import Program
from optikit.federated.compiler.values import Tape, Value, Weights
from optikit.federated.compiler.vectors import CACHE_LINE, LANES
from optikit.federated.settings import LocalTraining

_ROWS_PER_PASS, _PREDICTED_TOGETHER = 16, 32
_CACHED_FLOATS = 200_000  # a pass that needs more memory falls out of the second-level cache
_SUMS_TOGETHER = 8  # vectors, so that a long sum does not wait for each addition


class Model(Protocol):
    parameters: dict[str, Shape]  # the trainable ones
    buffers: dict[str, Shape]  # those that training may change

    def write(self, inputs: Value) -> Value: ...


class Task(NamedTuple):
    input_shape: Shape
    outputs: int
    classify: bool
    loss: Callable[[Value, Value], Value] | None = None  # the user's own, of outputs and targets


@dataclass(frozen=True, eq=False)
class Plan:
    """The forward and the backward program for a number of rows."""

    assembled: Assembled
    fields: dict[str, int]  # of `kernels.LAYOUT`
    work: int  # vector operations in a pass
    has_dropout: bool
    mixes_samples: bool


class Lowered:
    """Memory starts with the model's vector and its gradients. What follows is one plan's at a time."""

    def __init__(self, model: Model, task: Task, batch_size: int, *, in_passes: bool = True) -> None:
        """With `in_passes`, a batch is cut up unless the model is seen to mix its samples."""
        self.model, self.task, self.weights = model, task, Weights()
        self._plans: dict[tuple[int, bool], Plan] = {}
        self._rows = _rows_per_pass(batch_size) if in_passes else batch_size
        first = self._plan(self._rows, training=True)
        self.in_passes = in_passes and not first.mixes_samples
        self._floats_per_row = max(1, (first.assembled.end - first.assembled.start) // self._rows)

    @property
    def length(self) -> int:
        return self.weights.block.size

    def for_training(self, batch_size: int) -> Plan:
        return self._plan(self._rows if self.in_passes else batch_size, training=True)

    def for_prediction(self) -> Plan:
        rows = _CACHED_FLOATS // self._floats_per_row
        return self._plan(min(_PREDICTED_TOGETHER, 1 << max(1, rows.bit_length() - 1)), training=False)

    @cached_property
    def positions(self) -> dict[str, NDArray[np.int64]]:
        return {name: self.weights.positions(name) for name in self.weights.arrays}

    def _plan(self, rows: int, *, training: bool) -> Plan:
        if (rows, training) not in self._plans:
            self._plans[rows, training] = self._write(rows, training)
        return self._plans[rows, training]

    def _write(self, rows: int, training: bool) -> Plan:
        task, tape = self.task, Tape(self.weights, training=training)
        program, inputs = tape.program, dense((rows, *task.input_shape))
        outputs, gradient, targets = (empty((rows, task.outputs)) for _ in range(3))
        result = self.model.write(tape.value(inputs))
        program.copy(outputs, result.array)
        own_loss = training and task.loss is not None
        if own_loss and task.loss:
            tape.mixes_samples = True
            result = task.loss(result, tape.value(targets.select(1, 0) if task.classify else targets))
        forward = program.cut()
        tape.differentiate(result, program.number(1, result.shape) if own_loss else gradient)

        if self.weights.gradients.place is None:
            for name, shape in (*self.model.parameters.items(), *self.model.buffers.items()):
                self.weights.place(name, empty(shape))
            self.weights.gradients.place = self.weights.gradients.size = self.length
        shared = {
            "inputs": inputs,
            "targets": targets,
            "outputs": outputs,
            "output_gradient": gradient,
            "key": tape.key,
        }
        blocks, start = [array.block for array in shared.values()], _aligned(2 * self.length)
        assembled = assemble([forward, program.cut()], blocks, start, program.slack)
        loss = kernels.CROSS_ENTROPY if task.classify else kernels.SQUARED_ERROR
        fields = {name: assembled.place(array) for name, array in shared.items()} | {
            "rows": rows,
            "input_length": math.prod(task.input_shape),
            "output_count": task.outputs,
            "output_stride": whole_vectors(task.outputs),
            "target_count": 1 if task.classify else task.outputs,
            "loss": kernels.IN_PROGRAM if own_loss else loss,
        }
        return Plan(assembled, fields, program.work, tape.dropouts > 0, tape.mixes_samples)


def _rows_per_pass(batch_size: int) -> int:
    """Whole tiles, in passes of even size, so that few rows are stand-ins."""
    passes = -(-batch_size // _ROWS_PER_PASS)
    return 4 * -(-batch_size // (4 * passes))


def _aligned(place: int) -> int:
    return -(-place // CACHE_LINE) * CACHE_LINE


def optimizer_programs(
    lowered: Lowered, training: LocalTraining, start: int
) -> tuple[Assembled, dict[str, int]]:
    """The programs from "regularise" on, with their memory from `start`, and their fields of the layout."""
    program, length = Program(), lowered.length

    def vector(block: Block) -> Array:
        return Array(block, 0, (length,), (1,), padded=True)

    def marked(*names: str) -> Array:
        marks = np.zeros(whole_vectors(length) + _SUMS_TOGETHER * LANES, dtype=np.float32)
        for name in names:
            marks[lowered.positions[name]] = 1
        return vector(Block(len(marks), kept=True, contents=marks.view(np.int32)))

    weights, gradients = vector(lowered.weights.block), vector(lowered.weights.gradients)
    corrections, anchors, means, squares = (vector(Block(length, kept=True)) for _ in range(4))
    trainable, scalars = marked(*lowered.model.parameters), Block(2 * LANES, kept=True, uniform=True)
    rate, unbias = (Array(scalars, offset, (), ()) for offset in (0, LANES))

    def change_gradients(formula: formulas.Formula, *arguments: Array | float) -> None:
        program.apply(formula, *arguments, out=gradients)

    if training.clip_norm:
        change_gradients(
            formulas.multiply, gradients, _clip_factor(program, gradients, trainable, training.clip_norm)
        )
    if training.weight_decay:
        change_gradients(formulas.multiply_add, training.weight_decay, weights, gradients)
    if training.proximal_mu:
        change_gradients(formulas.proximal, gradients, weights, anchors, training.proximal_mu)
    regularise = program.cut()
    change_gradients(formulas.add, gradients, corrections)
    correct = program.cut()

    if lowered.model.buffers:  # they lie among the parameters, and no step may move them
        change_gradients(formulas.if_greater, trainable, 0, gradients, 0)
    moments = {"sgd": [], "momentum": [means], "adam": [means, squares]}[training.optimizer]
    more = {"sgd": [], "momentum": [program.number(training.momentum)], "adam": [unbias]}[training.optimizer]
    state = [gradients, weights, *moments]
    program.apply_into(state, getattr(formulas, training.optimizer), *state, rate, *more)
    update = program.cut()

    if training.proximal_mu:
        program.copy(anchors, weights)
    for moment in moments:
        program.filled(moment, 0)
    restart = program.cut()
    program.apply(
        formulas.if_greater, marked(*lowered.positions), 0, weights, 0, out=weights
    )  # clean padding

    programs = [regularise, correct, update, restart, program.cut()]
    assembled = assemble(programs, [scalars, corrections.block], _aligned(start), program.slack)
    return assembled, {"step_scalars": assembled.place(rate), "corrections": assembled.place(corrections)}


def _clip_factor(program: Program, gradients: Array, trainable: Array, most: float) -> Array:
    width = _SUMS_TOGETHER * LANES
    shape = (-(-gradients.shape[0] // width), width)  # the last row reads on, where nothing is marked
    sums = program.filled(empty((width,)), 0)
    rows = (array._replace(shape=shape, strides=(width, 1)) for array in (gradients, trainable))
    program.apply(formulas.add_square_if, sums, *rows, out=sums)
    folded = program.total(program.reshape(sums, (_SUMS_TOGETHER, LANES)), [0, 1])
    return program.apply(formulas.clip_factor, program.reshape(folded, ()), most)
