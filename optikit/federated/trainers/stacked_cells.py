"""One time step of torch's recurrent cells, for many clients, with its derivative.

Tensors are `(clients, features, samples)`, so that each gate is a long contiguous run. A cell takes the
gates' sums, a place for the next hidden state, and the state. It returns the rest of the next state, and a
function of that state's gradient. The function overwrites the sums with their gradient, and returns that of
the previous state, apart from its way through the sums. Working in place keeps a step inside the caches.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Derivative = Callable[..., tuple[Tensor | None, ...]]
_Step = tuple[tuple[Tensor, ...], Derivative]
Cell = Callable[..., _Step]

_through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input
_through_tanh = torch.ops.aten.tanh_backward.grad_input


def _tanh(sums: Tensor, hidden: Tensor, _: Tensor) -> _Step:
    torch.tanh(sums, out=sums)
    hidden.copy_(sums)

    def derivative(delta: Tensor) -> tuple[None]:
        _through_tanh(delta, sums, grad_input=sums)
        return (None,)

    return (), derivative


def _relu(sums: Tensor, hidden: Tensor, _: Tensor) -> _Step:
    torch.clamp_min(sums, 0, out=hidden)

    def derivative(delta: Tensor) -> tuple[None]:
        torch.mul(delta, hidden > 0, out=sums)
        return (None,)

    return (), derivative


def _gru(sums: Tensor, hidden: Tensor, previous: Tensor) -> _Step:
    """The new gate has two sums: the input's, and the state's, which the reset gate scales."""
    reset, keep, read, recalled = sums.chunk(4, 1)
    sums.narrow(1, 0, 2 * hidden.shape[1]).sigmoid_()
    new = torch.addcmul(read, reset, recalled).tanh_()
    torch.lerp(new, previous, keep, out=hidden)

    def derivative(delta: Tensor) -> tuple[Tensor]:
        of_previous, of_keep = delta * keep, (previous - new).mul_(delta)
        _through_sigmoid(of_keep, keep, grad_input=keep)
        _through_tanh(delta.sub_(of_previous), new, grad_input=read)
        of_reset = torch.mul(read, recalled, out=delta)
        torch.mul(read, reset, out=recalled)
        _through_sigmoid(of_reset, reset, grad_input=reset)
        return (of_previous,)

    return (), derivative


def _lstm(sums: Tensor, hidden: Tensor, _: Tensor, previous: Tensor) -> _Step:
    admit, keep, read, show = sums.chunk(4, 1)
    new = read.clone(memory_format=torch.contiguous_format).tanh_()
    sums.sigmoid_()
    cell = (keep * previous).addcmul_(admit, new)
    squashed = cell.tanh()
    torch.mul(show, squashed, out=hidden)

    def derivative(delta: Tensor, from_next: Tensor) -> tuple[None, Tensor]:
        of_cell = _through_tanh(delta * show, squashed, grad_input=torch.empty_like(cell)).add_(from_next)
        of_previous = of_cell * keep
        _through_tanh(of_cell * admit, new, grad_input=read)
        _through_sigmoid(of_cell * new, admit, grad_input=admit)
        _through_sigmoid(of_cell * previous, keep, grad_input=keep)
        _through_sigmoid(delta.mul_(squashed), show, grad_input=show)
        return None, of_previous

    return (cell,), derivative


CELLS: dict[str, Cell] = {"RNN_TANH": _tanh, "RNN_RELU": _relu, "GRU": _gru, "LSTM": _lstm}
