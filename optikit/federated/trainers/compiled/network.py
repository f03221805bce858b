"""A model's parameters in memory, and the pieces that its forward and backward programs are made of."""

import math
from dataclasses import dataclass, replace

from optikit.federated.models.layers import GATES, Layer, layers_of
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.compiled import formulas
from optikit.federated.trainers.compiled.program import Matrix, Memory, Program
from optikit.federated.trainers.compiled.vectors import LANES


@dataclass(frozen=True)
class Linear:
    """A layer, or one gate of it. The weight is stored inputs by outputs: torch's, transposed."""

    layer: Layer
    outputs: slice  # of the torch weight's rows
    weight: Matrix
    bias: Matrix


class Network:
    """One pass over `rows` samples. Memory starts with the weights, then their gradients."""

    def __init__(self, model: ModelSettings, input_shape: tuple[int, ...], outputs: int, rows: int) -> None:
        self.memory, self.forward, self.backward = Memory(), Program(), Program()
        self.layers = [
            self._place(layer, GATES[model.kind] if layer.recurrent else 1)
            for layer in layers_of(model, input_shape, outputs)
        ]
        self.linears = [linear for gates in self.layers for linear in gates]
        self.weights = Matrix(0, 1, self.memory.size, self.memory.size)
        self.gradients = self.like(self.weights)
        self.zeros = self.memory.matrix(1, rows * (model.hidden_size + LANES)).repeated
        self._one = self.memory.constant(1.0)

        self.rows = rows
        self.steps, values = input_shape if model.kind in GATES else (1, math.prod(input_shape))
        self.inputs = self.memory.matrix(self.steps * rows, values)

    def affine(self, inputs: Matrix, linear: Linear, second_bias: Linear | None = None) -> Matrix:
        bias, outputs = linear.bias, self.memory.matrix(inputs.rows, linear.weight.columns)
        if second_bias:
            bias = self.like(bias)
            self.forward.apply(formulas.add, [linear.bias, second_bias.bias], [bias])
        self.forward.product(outputs, inputs, linear.weight, bias.repeated)
        return outputs

    def weight_gradient(self, linear: Linear, inputs: Matrix, delta: Matrix) -> None:
        gradient = self.gradient(linear.weight)
        self.backward.product(gradient, inputs.transposed, delta, gradient)

    def bias_gradient(self, bias: Matrix, delta: Matrix) -> None:
        self.backward.product(self.gradient(bias), self._one, delta, self.gradient(bias))

    def input_gradient(self, inputs: Matrix, linears: list[Linear], deltas: list[Matrix]) -> Matrix:
        if inputs == self.inputs:
            return inputs  # the samples need no gradient, and no layer is left to read one
        gradient, addend = self.like(inputs), self.zeros
        for linear, delta in zip(linears, deltas, strict=True):
            self.backward.product(gradient, delta, self.turn(linear.weight), addend)
            addend = gradient
        return gradient

    def turn(self, weight: Matrix) -> Matrix:
        turned = self.memory.matrix(weight.columns, weight.rows, transposable=True)
        self.backward.transpose(turned, weight)
        return turned

    def gradient(self, parameter: Matrix) -> Matrix:
        return replace(parameter, place=self.gradients.place + parameter.place)

    def like(self, matrix: Matrix) -> Matrix:
        return self.memory.matrix(matrix.rows, matrix.columns)

    def _place(self, layer: Layer, gates: int) -> list[Linear]:
        width, inputs = layer.shape[0] // gates, layer.shape[1]
        return [
            Linear(
                layer,
                slice(gate * width, (gate + 1) * width),
                self.memory.matrix(inputs, width, transposable=True),
                self.memory.matrix(1, width),
            )
            for gate in range(gates)
        ]
