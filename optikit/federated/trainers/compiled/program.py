"""Matrices laid out in one block of memory, and lists of instructions over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from optikit.federated.trainers.base import Floats
from optikit.federated.trainers.compiled.formulas import FORMULAS, Formula
from optikit.federated.trainers.compiled.instructions import (
    FIRST_FORMULA,
    INSTRUCTION_LENGTH,
    PRODUCT,
    TRANSPOSE,
)
from optikit.federated.trainers.compiled.vectors import CACHE_LINE, LANES


def vectors_for(floats: int) -> int:
    return -(-floats // LANES)


@dataclass(frozen=True)
class Matrix:
    """Where a matrix lies. Rows are padded to whole vectors, and no real value depends on the padding."""

    place: int
    rows: int
    columns: int
    stride: int  # from row to row; 0 repeats one row
    step: int = 1  # from column to column; 0 in a constant

    @property
    def transposed(self) -> "Matrix":
        """A view that only the left side of a product can read."""
        return Matrix(self.place, self.columns, self.rows, self.step, self.stride)

    @property
    def repeated(self) -> "Matrix":
        return replace(self, stride=0)

    def part(self, first: int, rows: int) -> "Matrix":
        return replace(self, place=self.place + first * self.stride, rows=rows)

    def split(self, parts: int) -> list["Matrix"]:
        rows = self.rows // parts
        return [self.part(index * rows, rows) for index in range(parts)]

    def view(self, floats: Floats) -> Floats:
        whole_rows = floats[self.place : self.place + self.rows * self.stride].reshape(self.rows, self.stride)
        return whole_rows[:, : self.columns]


class Memory:
    """Hands out places first, and makes the block once its size is known."""

    def __init__(self) -> None:
        self.size = 0
        self._constants: list[tuple[Matrix, float]] = []

    def matrix(self, rows: int, columns: int, *, transposable: bool = False) -> Matrix:
        matrix = Matrix(self.size, rows, columns, vectors_for(columns) * LANES)
        self.size += (vectors_for(rows) * LANES if transposable else rows) * matrix.stride
        return matrix

    def constant(self, value: float, rows: int = 1, columns: int = 1) -> Matrix:
        """One value, standing for a matrix as the left side of a product or the argument of a formula."""
        vector = self.matrix(1, LANES)
        self._constants.append((vector, value))
        return Matrix(vector.place, rows, columns, stride=0, step=0)

    def allocate(self) -> Floats:
        spare = np.zeros(self.size + CACHE_LINE, dtype=np.float32)
        floats = spare[-(spare.ctypes.data // spare.itemsize) % CACHE_LINE :][: self.size]
        for vector, value in self._constants:
            vector.view(floats)[:] = value
        return floats


class Program:
    def __init__(self) -> None:
        self._instructions: list[list[int]] = []

    def product(self, result: Matrix, left: Matrix, right: Matrix, addend: Matrix) -> None:
        """result = left @ right + addend. The addend may be the result itself."""
        sizes = [result.rows, vectors_for(result.columns), right.rows]
        self._instructions.append([PRODUCT, *sizes, *_operands(result, addend, right, left), left.step])

    def transpose(self, result: Matrix, source: Matrix) -> None:
        """Both must have been made `transposable`."""
        sizes = [vectors_for(source.rows), vectors_for(source.columns)]
        self._instructions.append([TRANSPOSE, *sizes, *_operands(result, source)])

    def apply(self, formula: Formula, arguments: Sequence[Matrix], results: Sequence[Matrix]) -> None:
        """Element by element, over matrices of one shape and constants."""
        instruction = [FIRST_FORMULA + FORMULAS.index(formula), results[0].rows * results[0].stride // LANES]
        for matrix in (*arguments, *results):
            instruction += [matrix.place, matrix.step * LANES]
        self._instructions.append(instruction)

    def assemble(self) -> NDArray[np.int64]:
        lines = np.zeros((len(self._instructions), INSTRUCTION_LENGTH), dtype=np.int64)
        for line, instruction in zip(lines, self._instructions, strict=True):
            line[: len(instruction)] = instruction
        return lines


def _operands(*matrices: Matrix) -> list[int]:
    return [field for matrix in matrices for field in (matrix.place, matrix.stride)]
