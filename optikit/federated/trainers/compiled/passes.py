"""The forward and backward passes of the RNN, the GRU and the MLP, as programs.

A sequence is one matrix, time step after time step, so that whatever does not depend on the previous step
is a single large product. Each layer function writes its forward instructions and returns its output, with
a function that writes the backward ones.
"""

from collections.abc import Callable

from optikit.federated.trainers.compiled import formulas
from optikit.federated.trainers.compiled.network import Linear, Network
from optikit.federated.trainers.compiled.program import Matrix

# Takes the gradient of a layer's output, and returns that of its input.
Backward = Callable[[Matrix], Matrix]


def write_passes(net: Network, kind: str) -> tuple[Matrix, Matrix]:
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


def _dense(net: Network, inputs: Matrix, linear: Linear, *, relu: bool) -> tuple[Matrix, Backward]:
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
    net: Network, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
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
    net: Network, inputs: Matrix, reading: list[Linear], recalling: list[Linear]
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


def _mean_over_time(net: Network, states: Matrix) -> tuple[Matrix, Backward]:
    mean = net.memory.matrix(net.rows, states.columns)
    share, floats = net.memory.constant(1 / net.steps), net.rows * states.stride
    steps_as_rows = Matrix(states.place, net.steps, floats, floats)
    net.forward.product(Matrix(mean.place, 1, floats, floats), share, steps_as_rows, net.zeros)

    def backward(delta: Matrix) -> Matrix:
        net.backward.apply(formulas.multiply, [delta, share], [delta])
        return delta  # the same for every step

    return mean, backward


def _recall_gradient(net: Network, linear: Linear, states: Matrix, delta: Matrix) -> None:
    """Each step's gradient meets the state of the step before."""
    rows = states.rows - net.rows
    net.weight_gradient(linear, states.part(0, rows), delta.part(net.rows, rows))


def _by_step(net: Network, delta: Matrix) -> list[Matrix]:
    return [delta] * net.steps if delta.rows == net.rows else delta.split(net.steps)
