"""One time step of torch's recurrent cells, for many clients, with its derivative.

Tensors are `(clients, features, samples)`, so that each gate is a long contiguous run. A cell takes the gates'
sums, which it may overwrite, and the state. It returns the next state, and a function from that state's
gradient to the gradients of the sums and of the previous state (apart from its way through the sums).
"""

from collections.abc import Callable

import torch
from torch import Tensor

State = tuple[Tensor, ...]  # the hidden state, then an LSTM's cell
Derivative = Callable[..., tuple[Tensor, tuple[Tensor | None, ...]]]
Cell = Callable[..., tuple[State, Derivative]]

_through_sigmoid = torch.ops.aten.sigmoid_backward.default
_through_tanh = torch.ops.aten.tanh_backward.default


def _tanh(sums: Tensor, _: Tensor) -> tuple[State, Derivative]:
    hidden = sums.tanh_()
    return (hidden,), lambda delta: (_through_tanh(delta, hidden), (None,))


def _relu(sums: Tensor, _: Tensor) -> tuple[State, Derivative]:
    hidden = sums.relu_()
    return (hidden,), lambda delta: (delta * (hidden > 0), (None,))


def _gru(sums: Tensor, previous: Tensor) -> tuple[State, Derivative]:
    """The new gate has two sums: the input's, and the state's, which the reset gate scales."""
    reset, keep, read, recalled = sums.chunk(4, 1)
    reset, keep = reset.sigmoid(), keep.sigmoid()
    new = torch.addcmul(read, reset, recalled).tanh_()

    def derivative(delta: Tensor) -> tuple[Tensor, State]:
        of_previous = delta * keep
        of_read = _through_tanh(delta - of_previous, new)
        of_reset = _through_sigmoid(of_read * recalled, reset)
        of_keep = _through_sigmoid((previous - new).mul_(delta), keep)
        return torch.cat([of_reset, of_keep, of_read, of_read * reset], 1), (of_previous,)

    return (torch.lerp(new, previous, keep),), derivative


def _lstm(sums: Tensor, _: Tensor, previous: Tensor) -> tuple[State, Derivative]:
    admit, keep, new, show = sums.chunk(4, 1)
    admit, keep, new, show = admit.sigmoid(), keep.sigmoid(), new.contiguous().tanh_(), show.sigmoid()
    cell = (keep * previous).addcmul_(admit, new)
    squashed = cell.tanh()

    def derivative(delta: Tensor, of_cell: Tensor) -> tuple[Tensor, tuple[None, Tensor]]:
        of_cell = _through_tanh(delta * show, squashed).add_(of_cell)
        of_sums = [
            _through_sigmoid(of_cell * new, admit),
            _through_sigmoid(of_cell * previous, keep),
            _through_tanh(of_cell * admit, new),
            _through_sigmoid(delta * squashed, show),
        ]
        return torch.cat(of_sums, 1), (None, of_cell * keep)

    return (show * squashed, cell), derivative


CELLS: dict[str, Cell] = {"RNN_TANH": _tanh, "RNN_RELU": _relu, "GRU": _gru, "LSTM": _lstm}
