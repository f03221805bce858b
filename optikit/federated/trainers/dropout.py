"""Dropout whose masks depend on the seed, the client and its step alone, as mini-batches do.

torch's generator deals out masks in the order of the calls, which differs between trainers and with the size
of a chunk. Here a mask is a hash of the step's key and each element's position.
"""

from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from optikit.core.randomness import generator
from optikit.federated.trainers.batches import Batches

_Integers = TypeVar("_Integers", Tensor, NDArray[np.int64])
_LOW_31_BITS = 2**31 - 1  # two such numbers multiply without overflowing an int64


class KeyedDropout:
    """Takes over the `nn.Dropout` layers of a module."""

    def __init__(self, module: nn.Module, seed: int) -> None:
        self._salt = int(generator(seed, "dropout").integers(_LOW_31_BITS))
        self._key, self._calls = torch.tensor(0), 0
        self._layers = [layer for layer in module.modules() if type(layer) is nn.Dropout and 0 < layer.p < 1]
        for layer in self._layers:
            layer.forward = partial(self._forward, layer)  # type: ignore[method-assign]

    def keys(self, batches: Batches) -> NDArray[np.int64]:
        """A key for each client and step of a round."""
        steps = batches.steps_before[:, None] + np.arange(batches.rows.shape[1])
        return _mix(_mix(batches.clients[:, None] ^ self._salt) ^ steps) if self._layers else steps

    def begin_step(self, key: Tensor) -> None:
        self._key, self._calls = key, 0

    def _forward(self, layer: nn.Dropout, input: Tensor) -> Tensor:
        if not layer.training:
            return input
        self._calls += 1
        positions = _mix(torch.arange(input.numel(), device=input.device)).reshape(input.shape)
        kept = _mix(positions ^ _mix(self._key + self._calls)) >= int(layer.p * _LOW_31_BITS)
        return input * (kept / (1 - layer.p))


def _mix(numbers: _Integers) -> _Integers:
    """Scramble 31-bit numbers, one to one."""
    for odd_factor in (0x2C1B3C6D, 0x297A2D39):
        numbers = (numbers * odd_factor) & _LOW_31_BITS
        numbers = numbers ^ (numbers >> 15)
    return numbers
