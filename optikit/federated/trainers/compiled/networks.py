"""The forward and backward passes of the RNN, the GRU and the MLP, as programs.

A pass handles `rows` samples. A sequence is one matrix, time step after time step, so that whatever does not
depend on the previous step is a single large product. Each layer function writes its forward instructions and
returns its output, with a function that writes the backward ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from optikit.federated.models.layers import GATES, Layer, layers_of
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.compiled import formulas
from optikit.federated.trainers.compiled.program import Matrix, Memory, Program
from optikit.federated.trainers.compiled.vectors import LANES

# Takes the gradient of a layer's output, and returns that of its input.
_Backward = Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Linear:
    """A layer, or one gate of it. The weight is stored inputs by outputs: torch's, transposed."""

    layer: Layer
    outputs: slice  # of the torch weight's rows
    weight: Matrix
    bias: Matrix


class Network:
    """Memory starts with the weights, and their gradients follow in the same order."""

    def __init__(self, model: ModelSettings, input_shape: tuple[int, ...], outputs: int, rows: int) -> None:
        self.memory, self.forward, self.backward = Memory(), Program(), Program()
        self.rows = rows
        self.steps, values = input_shape if model.kind in GATES else (1, math.prod(input_shape))
        layers = [
            self._place(layer, GATES[model.kind] if layer.recurrent else 1)
            for layer in layers_of(model, input_shape, outputs)
        ]
        self.linears = [linear for gates in layers for linear in gates]
        self.weights = Matrix(0, 1, self.memory.size, self.memory.size)
        self.gradients = self.memory.matrix(1, self.memory.size)
        self._zeros = self.memory.matrix(1, rows * (model.hidden_size + LANES)).repeated
        self._one = self.memory.constant(1.0)

        self.inputs = signal = self.memory.matrix(self.steps * rows, values)
        backwards = []
        for index in range(model.depth):
            if model.kind == "mlp":
                signal, backward = self._dense(signal, layers[index][0], relu=True)
            else:
                recurrent = self._rnn if model.kind == "rnn" else self._gru
                signal, backward = recurrent(signal, layers[2 * index], layers[2 * index + 1])
            backwards.append(backward)
        if model.kind in GATES:
            signal, backward = self._mean_over_time(signal)
            backwards.append(backward)
        self.outputs, backward = self._dense(signal, layers[-1][0], relu=False)

        self.output_gradient = delta = self._like(self.outputs)
        for write in reversed([*backwards, backward]):
            delta = write(delta)

    def _dense(self, inputs: Matrix, linear: Linear, *, relu: bool) -> tuple[Matrix, _Backward]:
        outputs = self._affine(inputs, linear)
        if relu:
            self.forward.apply(formulas.relu, [outputs], [outputs])

        def backward(delta: Matrix) -> Matrix:
            if relu:
                self.backward.apply(formulas.relu_backward, [delta, outputs], [delta])
            self._weight_gradient(linear, inputs, delta)
            self._bias_gradient(linear.bias, delta)
            return self._input_gradient(inputs, [linear], [delta])

        return outputs, backward

    def _rnn(
        self, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
    ) -> tuple[Matrix, _Backward]:
        (read,), (recall,) = reading, recalling
        states = self._affine(inputs, read, recall)
        state = states.split(self.steps)
        for step in range(self.steps):
            if step:
                self.forward.product(state[step], state[step - 1], recall.weight, state[step])
            self.forward.apply(formulas.tanh, [state[step]], [state[step]])

        def backward(from_above: Matrix) -> Matrix:
            deltas = self._like(states)
            delta, above = deltas.split(self.steps), self._by_step(from_above)
            turned = self._turn(recall.weight)
            for step in reversed(range(self.steps)):
                total = above[step]
                if step + 1 < self.steps:
                    total = delta[step]
                    self.backward.product(total, delta[step + 1], turned, above[step])
                self.backward.apply(formulas.tanh_backward, [total, state[step]], [delta[step]])
            self._weight_gradient(read, inputs, deltas)
            self._recall_gradient(recall, states, deltas)
            self._bias_gradient(read.bias, deltas)
            self.backward.apply(formulas.copy, [self._gradient(read.bias)], [self._gradient(recall.bias)])
            return self._input_gradient(inputs, reading, [deltas])

        return states, backward

    def _gru(
        self, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
    ) -> tuple[Matrix, _Backward]:
        # The reset, keep and new gates, then the state's part of the new gate, which the reset gate scales.
        sums = [self._affine(inputs, reading[gate], recalling[gate]) for gate in (0, 1)]
        sums += [self._affine(inputs, reading[2]), self._like(sums[0])]
        states = self._like(sums[0])
        gates = list(zip(*(matrix.split(self.steps) for matrix in sums), strict=True))
        state = [self.memory.matrix(self.rows, states.columns), *states.split(self.steps)]
        for step, (reset, keep, new, recalled) in enumerate(gates):
            if step:
                self.forward.product(reset, state[step], recalling[0].weight, reset)
                self.forward.product(keep, state[step], recalling[1].weight, keep)
            self.forward.product(recalled, state[step], recalling[2].weight, recalling[2].bias.repeated)
            self.forward.apply(formulas.gru, [*gates[step], state[step]], [reset, keep, new, state[step + 1]])

        def backward(from_above: Matrix) -> Matrix:
            # Each gate's gradient overwrites the gate.
            above, carried = self._by_step(from_above), self._like(state[0])
            turned = [self._turn(linear.weight) for linear in recalling]
            for step in reversed(range(self.steps)):
                later = carried if step + 1 < self.steps else state[0]  # the first state is all zeros
                arguments = [*gates[step], state[step], above[step], later]
                self.backward.apply(formulas.gru_backward, arguments, [*gates[step], carried])
                for gate, weight in zip((0, 1, 3), turned, strict=True):
                    if step:
                        self.backward.product(carried, gates[step][gate], weight, carried)
            for read, recall, of_read, of_recall in zip(
                reading, recalling, sums[:3], (sums[0], sums[1], sums[3]), strict=True
            ):
                self._weight_gradient(read, inputs, of_read)
                self._recall_gradient(recall, states, of_recall)
                self._bias_gradient(read.bias, of_read)
                self._bias_gradient(recall.bias, of_recall)
            return self._input_gradient(inputs, reading, sums[:3])

        return states, backward

    def _mean_over_time(self, states: Matrix) -> tuple[Matrix, _Backward]:
        mean = self.memory.matrix(self.rows, states.columns)
        share, floats = self.memory.constant(1 / self.steps), self.rows * states.stride
        steps_as_rows = Matrix(states.place, self.steps, floats, floats)
        self.forward.product(Matrix(mean.place, 1, floats, floats), share, steps_as_rows, self._zeros)

        def backward(delta: Matrix) -> Matrix:
            self.backward.apply(formulas.multiply, [delta, share], [delta])
            return delta  # the same for every step

        return mean, backward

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

    def _affine(self, inputs: Matrix, linear: Linear, second_bias: Linear | None = None) -> Matrix:
        bias, outputs = linear.bias, self.memory.matrix(inputs.rows, linear.weight.columns)
        if second_bias:
            bias = self._like(bias)
            self.forward.apply(formulas.add, [linear.bias, second_bias.bias], [bias])
        self.forward.product(outputs, inputs, linear.weight, bias.repeated)
        return outputs

    def _weight_gradient(self, linear: Linear, inputs: Matrix, delta: Matrix) -> None:
        gradient = self._gradient(linear.weight)
        self.backward.product(gradient, inputs.transposed, delta, gradient)

    def _recall_gradient(self, linear: Linear, states: Matrix, delta: Matrix) -> None:
        """Each step's gradient meets the state of the step before."""
        rows = states.rows - self.rows
        self._weight_gradient(linear, states.part(0, rows), delta.part(self.rows, rows))

    def _bias_gradient(self, bias: Matrix, delta: Matrix) -> None:
        self.backward.product(self._gradient(bias), self._one, delta, self._gradient(bias))

    def _input_gradient(self, inputs: Matrix, linears: list[Linear], deltas: list[Matrix]) -> Matrix:
        if inputs == self.inputs:
            return inputs  # the samples need no gradient, and no layer is left to read one
        gradient, addend = self._like(inputs), self._zeros
        for linear, delta in zip(linears, deltas, strict=True):
            self.backward.product(gradient, delta, self._turn(linear.weight), addend)
            addend = gradient
        return gradient

    def _turn(self, weight: Matrix) -> Matrix:
        turned = self.memory.matrix(weight.columns, weight.rows, transposable=True)
        self.backward.transpose(turned, weight)
        return turned

    def _by_step(self, delta: Matrix) -> list[Matrix]:
        return [delta] * self.steps if delta.rows == self.rows else delta.split(self.steps)

    def _gradient(self, parameter: Matrix) -> Matrix:
        return replace(parameter, place=self.gradients.place + parameter.place)

    def _like(self, matrix: Matrix) -> Matrix:
        return self.memory.matrix(matrix.rows, matrix.columns)
