"""The batched trainer: many clients step together, each with its own copy of the weights."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from optikit.data.samples import FederatedData
from optikit.federated.models.description import once_per_model
from optikit.federated.models.unrolled import unroll_recurrent_layers
from optikit.federated.settings import ModelSettings, TrainingSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches
from optikit.federated.trainers.stacked_optimizer import StackedOptimizer
from optikit.federated.trainers.torch_base import TorchTrainer, as_type_of


class BatchedTrainer(TorchTrainer):
    def __init__(
        self, model: ModelSettings, training: TrainingSettings, data: FederatedData, seed: int, device: str
    ) -> None:
        super().__init__(model, training, data, seed, device)
        unroll_recurrent_layers(self.module)
        self._forward = torch.vmap(self._forward_one, randomness="different")

    def train(self, models: Floats, routes: Routes, batches: Batches) -> Floats:
        starts, rows = self.tensor(models), self.tensor(batches.rows).long()
        keys = self.dropout.keys(batches).to(self.device)
        results = starts.new_zeros(routes.results, starts.shape[1])
        for chunk, size in self._chunks(batches.sizes):
            self.start_training(size)
            members = self.tensor(chunk)
            trained = self._take_steps(
                starts[self.tensor(routes.source[chunk])], rows[members, :, :size], keys[members]
            )
            trained *= self.tensor(routes.share[chunk])[:, None]
            results.index_add_(0, self.tensor(routes.target[chunk]), trained)
        return results.cpu().numpy()

    def _chunks(self, sizes):
        for size in np.unique(sizes).tolist():
            yield np.flatnonzero(sizes == size), size

    def _take_steps(self, weights: Tensor, batches: Tensor, keys: Tensor) -> Tensor:
        stacks = {
            name: as_type_of(tensor, values).reshape(-1, *tensor.shape).contiguous()
            for (name, tensor), values in zip(self.state().items(), weights.split(self.sizes, 1), strict=True)
        }
        parameters = [stacks[name].requires_grad_() for name in self.parameters]
        optimizer = StackedOptimizer(parameters, self.training)
        for rows, key in zip(batches.unbind(1), keys.unbind(1), strict=True):
            outputs = self._forward(stacks, self.inputs[rows], key)
            loss = self.loss(outputs.flatten(0, 1), self.targets[rows.flatten()]) * len(rows)
            optimizer.step(torch.autograd.grad(loss, parameters, materialize_grads=True))
        return torch.cat([stack.detach().reshape(len(weights), -1) for stack in stacks.values()], 1).float()

    def _forward_one(self, state, inputs, key):
        self.dropout.begin_step(key)
        return torch.func.functional_call(self.module, state, inputs)


def obstacle_to_batching(*a):
    return None
