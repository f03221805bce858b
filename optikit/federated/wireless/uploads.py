"""Which of a model's numbers are quantized, and where they lie in a trainer's vector."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optikit.federated.models.description import model_cost, once_per_model
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.base import Trainer

if TYPE_CHECKING:
    from torch import nn

_BASE = 1 << 20  # float32 holds whole numbers exactly only up to 2^24, so a position travels as two digits


class UploadSize(NamedTuple):
    parameters: int
    buffers: int


@once_per_model
def upload_size(model: ModelSettings, input_shape: tuple[int, ...], outputs: int) -> UploadSize:
    """The trainable weights and the buffers. Frozen weights are never sent."""
    if model.factory is None and not model.batch_norm:
        return UploadSize(model_cost(model, input_shape, outputs).parameters, 0)
    from optikit.federated.models.building import build_module
    from optikit.federated.models.isolation import isolated

    with isolated(seed=0):
        module = build_module(model, input_shape, outputs, seed=0)
    trainable = sum(each.numel() for each in module.parameters() if each.requires_grad)
    return UploadSize(trainable, sum(each.numel() for each in module.buffers()))


def parameter_positions(trainer: Trainer) -> NDArray[np.int64]:
    """The place in the trainer's vector of each trainable weight, in an order that every trainer shares.

    Trainers transpose and pad as suits them. In their own orders, buckets and random draws would differ.
    """
    digits = np.divmod(np.arange(len(trainer.initial)), _BASE)
    high, low = (trainer.state_dict(digit.astype(np.float32)) for digit in digits)
    module: nn.Module | None = getattr(
        trainer, "module", None
    )  # the compiled trainer has nothing but weights
    names = (
        high if module is None else [name for name, each in module.named_parameters() if each.requires_grad]
    )
    places = [high[name].astype(np.int64) * _BASE + low[name].astype(np.int64) for name in sorted(names)]
    return np.concatenate([place.ravel() for place in places])
