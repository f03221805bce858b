"""The forward and backward passes of the RNN, the GRU and the MLP, as programs.

A sequence is one matrix, time step after time step, so that whatever does not depend on the previous step
is a single large product. Each layer function writes its forward instructions and returns its output, with
a function that writes the backward ones.
"""

import math
from collections.abc import Callable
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


class PassWriter:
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


# Takes the gradient of a layer's output, and returns that of its input.
Backward = Callable[[Matrix], Matrix]


def write_passes(net: PassWriter, kind: str) -> tuple[Matrix, Matrix]:
    """Returns where the forward pass leaves the outputs, and where the backward one reads their gradient."""
    *hidden, (head,) = net.layers
    signal, backwards = net.inputs, []
    if kind == "mlp":
        for (linear,) in hidden:
            signal, backward = _dense(net, signal, linear, relu=True)
            backwards.append(backward)
    else:
        for reading, recalling in zip(hidden[::2], hidden[1::2], strict=True):
            signal, backward = (_rnn if kind == "rnn" else _gru)(net, signal, reading, recalling)
            backwards.append(backward)
        signal, backward = _mean_over_time(net, signal)
        backwards.append(backward)
    outputs, backward = _dense(net, signal, head, relu=False)

    output_gradient = delta = net.like(outputs)
    for write in reversed([*backwards, backward]):
        delta = write(delta)
    return outputs, output_gradient


def _dense(net: PassWriter, inputs: Matrix, linear: Linear, *, relu: bool) -> tuple[Matrix, Backward]:
    outputs = net.affine(inputs, linear)
    if relu:
        net.forward.apply(formulas.relu, [outputs], [outputs])

    def backward(delta: Matrix) -> Matrix:
        if relu:
            net.backward.apply(formulas.relu_backward, [delta, outputs], [delta])
        net.weight_gradient(linear, inputs, delta)
        net.bias_gradient(linear.bias, delta)
        return net.input_gradient(inputs, [linear], [delta])

    return outputs, backward


def _rnn(
    net: PassWriter, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
) -> tuple[Matrix, Backward]:
    (read,), (recall,) = reading, recalling
    states = net.affine(inputs, read, recall)
    state = states.split(net.steps)
    for step in range(net.steps):
        if step:
            net.forward.product(state[step], state[step - 1], recall.weight, state[step])
        net.forward.apply(formulas.tanh, [state[step]], [state[step]])

    def backward(from_above: Matrix) -> Matrix:
        deltas = net.like(states)
        delta, above = deltas.split(net.steps), _by_step(net, from_above)
        turned = net.turn(recall.weight)
        for step in reversed(range(net.steps)):
            total = above[step]
            if step + 1 < net.steps:
                total = delta[step]
                net.backward.product(total, delta[step + 1], turned, above[step])
            net.backward.apply(formulas.tanh_backward, [total, state[step]], [delta[step]])
        net.weight_gradient(read, inputs, deltas)
        _recall_gradient(net, recall, states, deltas)
        net.bias_gradient(read.bias, deltas)
        net.backward.apply(formulas.copy, [net.gradient(read.bias)], [net.gradient(recall.bias)])
        return net.input_gradient(inputs, reading, [deltas])

    return states, backward


def _gru(
    net: PassWriter, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
) -> tuple[Matrix, Backward]:
    # The reset, keep and new gates, then the state's part of the new gate, which the reset gate scales.
    sums = [net.affine(inputs, reading[gate], recalling[gate]) for gate in (0, 1)]
    sums += [net.affine(inputs, reading[2]), net.like(sums[0])]
    states = net.like(sums[0])
    gates = list(zip(*(matrix.split(net.steps) for matrix in sums), strict=True))
    state = [net.memory.matrix(net.rows, states.columns), *states.split(net.steps)]
    for step, (reset, keep, new, recalled) in enumerate(gates):
        if step:
            net.forward.product(reset, state[step], recalling[0].weight, reset)
            net.forward.product(keep, state[step], recalling[1].weight, keep)
        net.forward.product(recalled, state[step], recalling[2].weight, recalling[2].bias.repeated)
        net.forward.apply(formulas.gru, [*gates[step], state[step]], [reset, keep, new, state[step + 1]])

    def backward(from_above: Matrix) -> Matrix:
        # Each gate's gradient overwrites the gate.
        above, carried = _by_step(net, from_above), net.like(state[0])
        turned = [net.turn(linear.weight) for linear in recalling]
        for step in reversed(range(net.steps)):
            later = carried if step + 1 < net.steps else state[0]  # the first state is all zeros
            arguments = [*gates[step], state[step], above[step], later]
            net.backward.apply(formulas.gru_backward, arguments, [*gates[step], carried])
            for gate, weight in zip((0, 1, 3), turned, strict=True):
                if step:
                    net.backward.product(carried, gates[step][gate], weight, carried)
        for read, recall, of_read, of_recall in zip(
            reading, recalling, sums[:3], (sums[0], sums[1], sums[3]), strict=True
        ):
            net.weight_gradient(read, inputs, of_read)
            _recall_gradient(net, recall, states, of_recall)
            net.bias_gradient(read.bias, of_read)
            net.bias_gradient(recall.bias, of_recall)
        return net.input_gradient(inputs, reading, sums[:3])

    return states, backward


def _mean_over_time(net: PassWriter, states: Matrix) -> tuple[Matrix, Backward]:
    mean = net.memory.matrix(net.rows, states.columns)
    share, floats = net.memory.constant(1 / net.steps), net.rows * states.stride
    steps_as_rows = Matrix(states.place, net.steps, floats, floats)
    net.forward.product(Matrix(mean.place, 1, floats, floats), share, steps_as_rows, net.zeros)

    def backward(delta: Matrix) -> Matrix:
        net.backward.apply(formulas.multiply, [delta, share], [delta])
        return delta  # the same for every step

    return mean, backward


def _recall_gradient(net: PassWriter, linear: Linear, states: Matrix, delta: Matrix) -> None:
    """Each step's gradient meets the state of the step before."""
    rows = states.rows - net.rows
    net.weight_gradient(linear, states.part(0, rows), delta.part(net.rows, rows))


def _by_step(net: PassWriter, delta: Matrix) -> list[Matrix]:
    return [delta] * net.steps if delta.rows == net.rows else delta.split(net.steps)
