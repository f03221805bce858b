"""`nn.RNN`, `nn.GRU` and `nn.LSTM` under `torch.vmap`, which has no rule for torch's fused versions."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from optikit.federated.trainers.stacked_cells import CELLS, Cell


def stack_recurrent_layers(module: nn.Module) -> None:
    """Give each plain recurrent layer a new `forward`. Its parameters and attributes stay."""
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase) and type(layer) in (nn.RNN, nn.GRU, nn.LSTM) and not layer.proj_size:
            layer.forward = partial(_forward, layer)


def _forward(layer: nn.RNNBase, input: Any, hx: Any = None) -> Any:
    if not (torch.is_grad_enabled() and isinstance(input, Tensor) and input.dim() == 3):
        return type(layer).forward(layer, input, hx)  # a prediction, a packed sequence or a single one
    sequence = input.transpose(0, 1) if layer.batch_first else input
    directions, has_cell = ("", "_reverse")[: 1 + layer.bidirectional], layer.mode == "LSTM"
    if hx is None:
        shape = (layer.num_layers * len(directions), sequence.shape[1], layer.hidden_size)
        zeros = torch.zeros(shape, dtype=input.dtype, device=input.device)
        hx = (zeros, zeros) if has_cell else zeros
    starts = zip(*(part.unbind() for part in (hx if has_cell else [hx])), strict=True)

    ends = []
    for level in range(layer.num_layers):
        if level:
            sequence = functional.dropout(sequence, layer.dropout, layer.training)
        outputs = []
        for reverse in directions:
            parameters = _parameters(layer, f"l{level}{reverse}")
            ordered = sequence.flip(0) if reverse else sequence
            states, *end = _Sweep.apply(layer.mode, ordered, *parameters, *next(starts))
            outputs.append(states.flip(0) if reverse else states)
            ends.append(end)
        sequence = torch.cat(outputs, -1) if layer.bidirectional else outputs[0]
    last = tuple(torch.stack(parts) for parts in zip(*ends, strict=True))
    return sequence.transpose(0, 1) if layer.batch_first else sequence, last if has_cell else last[0]


def _parameters(layer: nn.RNNBase, suffix: str) -> list[Tensor]:
    weights = [getattr(layer, f"weight_{source}_{suffix}") for source in ("ih", "hh")]
    if not layer.bias:
        return weights + [weights[0].new_zeros(len(weights[0]))] * 2
    return weights + [getattr(layer, f"bias_{source}_{suffix}") for source in ("ih", "hh")]


class _Sweep(torch.autograd.Function):
    """One level in one direction, for one client. Its `vmap` rule is what runs."""

    @staticmethod
    def forward(mode: str, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(result[0] for result in _sweep(mode, *(tensor[None] for tensor in tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing to keep: `forward` runs only when no client's weights or samples are involved."""

    @staticmethod
    def vmap(info: Any, in_dims: Any, mode: str, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        stacks = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, in_dims[1:], strict=True)
        ]
        return _sweep(mode, *stacks), 0


def _sweep(mode: str, sequence: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    """From `(clients, steps, samples, values)` to every step's hidden state, and the last state."""
    reading, recalling, read_bias, recall_bias, *start = tensors
    # One matrix turns [input, 1, 1, hidden state] into every gate's sum, so a step is a single product.
    if mode == "GRU":
        hidden = recalling.shape[2]
        reading = functional.pad(torch.cat([reading, read_bias[..., None]], 2), (0, 0, 0, hidden))
        shared, own = torch.cat([recall_bias[..., None], recalling], 2).split([2 * hidden, hidden], 1)
        recalling = torch.cat([shared, torch.zeros_like(own), own], 1)
        matrix = torch.cat([reading, recalling], 2)
    else:
        matrix = torch.cat([reading, read_bias[..., None], recall_bias[..., None], recalling], 2)
    inputs = functional.pad(sequence.permute(1, 0, 3, 2), (0, 0, 0, 2), value=1.0)
    states, *end = _Recurrence.apply(CELLS[mode], matrix, inputs, *(part.mT for part in start))
    return states.permute(1, 0, 3, 2), *(part.mT for part in end)


class _Recurrence(torch.autograd.Function):
    """The walk through time and back, which autograd would do in three times as many operations."""

    @staticmethod
    def forward(ctx: Any, cell: Cell, matrix: Tensor, inputs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(matrix)
        ctx.steps, hidden = [], []
        for step in inputs.unbind():
            joined = torch.cat([step, state[0]], 1)
            state, derivative = cell(torch.bmm(matrix, joined), *state)
            ctx.steps.append((joined, derivative))
            hidden.append(state[0])
        return torch.stack(hidden), *(part.clone() for part in state)

    @staticmethod
    def backward(ctx: Any, from_above: Tensor, *of_state: Tensor) -> tuple[Tensor | None, ...]:
        (matrix,), hidden, needs_inputs = ctx.saved_tensors, from_above.shape[2], ctx.needs_input_grad[2]
        turned = (matrix if needs_inputs else matrix[:, :, -hidden:]).mT.contiguous()
        of_matrix, of_inputs = torch.zeros_like(matrix), []
        for (joined, derivative), above in zip(
            ctx.steps[::-1], from_above.contiguous().unbind()[::-1], strict=True
        ):
            of_sums, (direct, *of_cell) = derivative(above + of_state[0], *of_state[1:])
            of_matrix.baddbmm_(of_sums, joined.mT.contiguous())
            of_input, of_hidden = torch.bmm(turned, of_sums).split([turned.shape[1] - hidden, hidden], 1)
            of_state = (of_hidden if direct is None else direct.add_(of_hidden), *of_cell)
            of_inputs.append(of_input)
        return None, of_matrix, torch.stack(of_inputs[::-1]) if needs_inputs else None, *of_state
