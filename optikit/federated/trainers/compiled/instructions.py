"""The machine code of each instruction.

An instruction is a row of integers: its code, then its fields. Places and strides count floats from the start
of the memory block, and widths count vectors.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from optikit.federated.trainers.compiled.formulas import FORMULAS, Formula
from optikit.federated.trainers.compiled.vectors import LANES, REGISTERS, Pointer, Vector, index

PRODUCT, TRANSPOSE, FIRST_FORMULA = range(3)
INSTRUCTION_LENGTH = 26

# A tile's sums stay in registers, and take half of them. Smaller tiles finish the edges of a matrix.
_TILE_HEIGHTS = (8, 4, 2, 1) if REGISTERS == 32 else (4, 2, 1)
_TILE_WIDTHS = (2, 1)


class _Fields:
    """Reads one instruction's fields, in order."""

    def __init__(self, builder: Any, memory: Pointer, instruction: Any) -> None:
        self._builder, self._memory, self._instruction = builder, memory, instruction
        self._positions = count(1)

    def number(self) -> Any:
        return self._builder.load(self._builder.gep(self._instruction, [index(next(self._positions))]))

    def operand(self) -> tuple[Pointer, Any]:
        """A place and its stride."""
        return self._memory.at(self.number()), self.number()


def _product(builder: Any, fields: _Fields) -> None:
    """result = left @ right + addend. Each sum runs in the order of its terms, whatever the tile."""
    rows, width, terms = fields.number(), fields.number(), fields.number()
    (result, result_stride), (addend, addend_stride) = fields.operand(), fields.operand()
    (right, right_stride), (left, left_stride) = fields.operand(), fields.operand()
    left_step = fields.number()

    def tile(row: Any, height: int, column: Any, vectors: int) -> None:
        cells = [(down, across) for down in range(height) for across in range(vectors)]

        def cell(matrix: Pointer, stride: Any, down: int, across: int) -> Pointer:
            return matrix.at(row, stride).at(column, LANES).at(down, stride).at(across, LANES)

        sums = {
            at: cgutils.alloca_once_value(builder, cell(addend, addend_stride, *at).load().value)
            for at in cells
        }
        with cgutils.for_range(builder, terms) as term:
            lefts = left.at(row, left_stride).at(term.index, left_step)
            rights = right.at(column, LANES).at(term.index, right_stride)
            loaded = [rights.at(across, LANES).load() for across in range(vectors)]
            for down in range(height):
                factor = lefts.at(down, left_stride).broadcast()
                for across, vector in enumerate(loaded):
                    so_far = Vector(builder, builder.load(sums[down, across]))
                    builder.store(factor.times_plus(vector, so_far).value, sums[down, across])
        for at in cells:
            cell(result, result_stride, *at).store(Vector(builder, builder.load(sums[at])))

    for column, vectors in _blocks(builder, width, _TILE_WIDTHS):
        for row, height in _blocks(builder, rows, _TILE_HEIGHTS):
            tile(row, height, column, vectors)


def _transpose(builder: Any, fields: _Fields) -> None:
    """Squares of LANES by LANES floats, each turned in registers by log2(LANES) perfect shuffles."""
    height, width = fields.number(), fields.number()
    (result, result_stride), (source, source_stride) = fields.operand(), fields.operand()
    half = LANES // 2
    weaves = [[start + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
    with _loop(builder, height) as down, _loop(builder, width) as across:
        corner = source.at(builder.mul(down, index(LANES)), source_stride).at(across, LANES)
        square = [corner.at(row, source_stride).load() for row in range(LANES)]
        for _ in range(half.bit_length()):
            square = [
                square[row].shuffle(square[row + half], weave) for row in range(half) for weave in weaves
            ]
        corner = result.at(builder.mul(across, index(LANES)), result_stride).at(down, LANES)
        for row, vector in enumerate(square):
            corner.at(row, result_stride).store(vector)


def _apply(formula: Formula, builder: Any, fields: _Fields) -> None:
    """A formula over runs of vectors: first its arguments' operands, then its results'."""
    vectors = fields.number()
    arguments = [fields.operand() for _ in inspect.signature(formula).parameters]
    before_loop = builder.block
    with _loop(builder, vectors) as position:
        values = formula(*(place.at(position, stride).load() for place, stride in arguments))
        for value in values if isinstance(values, tuple) else (values,):
            with builder.goto_block(before_loop):
                place, stride = fields.operand()
            place.at(position, stride).store(value)


@contextmanager
def _loop(builder: Any, times: Any) -> Iterator[Any]:
    with cgutils.for_range(builder, times) as loop:
        yield loop.index


def _blocks(builder: Any, total: Any, sizes: tuple[int, ...]) -> Iterator[tuple[Any, int]]:
    """Cover `total` with blocks, largest first: one loop for each size, whose body the caller emits."""
    start = index(0)
    for size in sizes:
        stop = builder.sub(total, builder.urem(total, index(size)))
        with cgutils.for_range_slice(builder, start, stop, index(size)) as (position, _):
            yield position, size
        start = stop


_EMITTERS: list[Callable[[Any, _Fields], None]] = [_product, _transpose]  # in the order of their codes
_EMITTERS += [partial(_apply, formula) for formula in FORMULAS]


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _execute(_: Any, memory: Any, program: Any, line: Any) -> Any:
    """`execute(memory, program, line)` runs one instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        block = Pointer(builder, _data(context, builder, memory, values[0]))
        start = builder.mul(values[2], index(INSTRUCTION_LENGTH))
        instruction = builder.gep(_data(context, builder, program, values[1]), [start])
        done = builder.append_basic_block()
        switch = builder.switch(builder.load(instruction), done)
        for code, emit in enumerate(_EMITTERS):
            case = builder.append_basic_block()
            switch.add_case(index(code), case)
            builder.position_at_end(case)
            emit(builder, _Fields(builder, block, instruction))
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(memory, program, types.int64), generate


def _copy_vector(_: Any, target: Any, place: Any, source: Any, start: Any) -> Any:
    """`copy_vector(target, place, source, start)` copies LANES floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = Pointer(builder, _data(context, builder, source, values[2])).at(values[3]).load()
        Pointer(builder, _data(context, builder, target, values[0])).at(values[1]).store(vector)

    return types.void(target, types.int64, source, types.int64), generate


def _prefetch(_: Any, source: Any, start: Any) -> Any:
    """`prefetch(source, start)` asks for a cache line without waiting for it. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(_data(context, builder, source, values[0]), [values[1]])
        read, second_level, data = map(cgutils.int32_t, (0, 2, 1))
        arguments = [builder.bitcast(address, cgutils.voidptr_t), read, second_level, data]
        shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), arguments)

    return types.void(source, types.int64), generate


execute = intrinsic(_execute)
copy_vector = intrinsic(_copy_vector)
prefetch = intrinsic(_prefetch)
