"""torch's recurrent layers in elementary operations. `vmap` has no rule for the fused ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_State = tuple[Tensor, ...]  # the hidden state, and an LSTM's cell
# From one step's weighted input, the weighted hidden state and the state, to the next state.
_Cell = Callable[[Tensor, Tensor, _State], _State]


def unroll_recurrent_layers(module: nn.Module) -> None:
    """Give each plain RNN, GRU and LSTM a new `forward`. Their parameters and attributes stay."""
    for layer in module.modules():
        if type(layer) in (nn.RNN, nn.GRU, nn.LSTM) and not layer.proj_size:
            layer.forward = partial(_forward, layer)


def _gru(read: Tensor, recalled: Tensor, state: _State) -> _State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    (read_gates, read_new), (recalled_gates, recalled_new) = read.split(sizes, -1), recalled.split(sizes, -1)
    reset, keep = torch.sigmoid(read_gates + recalled_gates).chunk(2, -1)
    new = torch.tanh(read_new + reset * recalled_new)
    return (new + keep * (state[0] - new),)


def _lstm(read: Tensor, recalled: Tensor, state: _State) -> _State:
    admit, keep, new, show = (read + recalled).chunk(4, -1)
    cell = torch.sigmoid(keep) * state[1] + torch.sigmoid(admit) * torch.tanh(new)
    return torch.sigmoid(show) * torch.tanh(cell), cell


_CELLS: dict[str, _Cell] = {
    "RNN_TANH": lambda read, recalled, _: (torch.tanh(read + recalled),),
    "RNN_RELU": lambda read, recalled, _: (torch.relu(read + recalled),),
    "GRU": _gru,
    "LSTM": _lstm,
}


def _forward(layer: nn.RNNBase, input: Any, hx: Any = None) -> tuple[Any, Any]:
    if not isinstance(input, Tensor) or input.dim() != 3:  # packed, or a single sequence
        return type(layer).forward(layer, input, hx)  # type: ignore[no-any-return]
    sequence = input.transpose(0, 1) if layer.batch_first else input
    directions = ("", "_reverse")[: 1 + layer.bidirectional]
    if hx is None:
        zeros = sequence.new_zeros(layer.num_layers * len(directions), sequence.shape[1], layer.hidden_size)
        hx = (zeros, zeros) if layer.mode == "LSTM" else zeros
    starts = zip(*(part.unbind() for part in (hx if layer.mode == "LSTM" else [hx])), strict=True)

    ends = []
    for level in range(layer.num_layers):
        if level:
            sequence = functional.dropout(sequence, layer.dropout, layer.training)
        sweeps = [_sweep(layer, f"l{level}{direction}", sequence, next(starts)) for direction in directions]
        sequence = torch.cat([outputs for outputs, _ in sweeps], -1) if layer.bidirectional else sweeps[0][0]
        ends += [end for _, end in sweeps]
    last = tuple(torch.stack(parts) for parts in zip(*ends, strict=True))
    return sequence.transpose(0, 1) if layer.batch_first else sequence, last if len(last) > 1 else last[0]


def _sweep(layer: nn.RNNBase, suffix: str, sequence: Tensor, state: _State) -> tuple[Tensor, _State]:
    """One level in one direction."""

    def weighted(inputs: Tensor, source: str) -> Tensor:
        bias = getattr(layer, f"bias_{source}_{suffix}") if layer.bias else None
        return functional.linear(inputs, getattr(layer, f"weight_{source}_{suffix}"), bias)

    order, outputs = -1 if suffix.endswith("reverse") else 1, []
    for read in weighted(sequence, "ih").unbind()[::order]:
        state = _CELLS[layer.mode](read, weighted(state[0], "hh"), state)
        outputs.append(state[0])
    return torch.stack(outputs[::order]), state
