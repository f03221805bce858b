"""The reference trainer: one client after another, in plain torch."""

from functools import cached_property

import torch
from torch import Tensor

from optikit.core.adam import ADAM_BETAS, ADAM_EPSILON
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches
from optikit.federated.trainers.torch_base import TorchTrainer


class LoopTrainer(TorchTrainer):
    def train(self, models: Floats, routes: Routes, batches: Batches) -> Floats:
        starts, rows = self.tensor(models), self.tensor(batches.rows).long()
        keys = self.tensor(self.dropout.keys(batches))
        results = starts.new_zeros(routes.results, starts.shape[1])
        for client, size in enumerate(batches.sizes.tolist()):
            self.load_weights(starts[routes.source[client]])
            self.start_training(size)
            self._take_steps(rows[client, :, :size], keys[client])
            results[routes.target[client]].add_(self.read_weights(), alpha=float(routes.share[client]))
        return results.cpu().numpy()

    def _take_steps(self, batches: Tensor, keys: Tensor) -> None:
        parameters, mu = self.parameters, self.training.proximal_mu
        anchors = [parameter.detach().clone() for parameter in parameters] if mu else []
        self._optimizer.state.clear()
        for rows, key in zip(batches, keys, strict=True):
            self.dropout.begin_step(key)
            self._optimizer.zero_grad()
            loss = self.loss(self.module(self.inputs[rows]), self.targets[rows])
            if mu:
                drifts = zip(parameters, anchors, strict=True)
                loss = loss + mu / 2 * sum((now - then).square().sum() for now, then in drifts)
            loss.backward()
            self._optimizer.step()

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        parameters, training = self.parameters, self.training
        if training.optimizer == "adam":
            return torch.optim.Adam(parameters, training.learning_rate, ADAM_BETAS, ADAM_EPSILON)
        momentum = training.momentum if training.optimizer == "momentum" else 0.0
        return torch.optim.SGD(parameters, training.learning_rate, momentum)
