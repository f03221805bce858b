"""The reference trainer: one client after another, in plain torch."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from optikit.core.adam import ADAM_BETAS, ADAM_EPSILON
from optikit.data.samples import FederatedData
from optikit.federated.models.losses import loss_function
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches
from optikit.federated.trainers.torch_base import TorchTrainer


class LoopTrainer(TorchTrainer):
    def _prepare(self, data: FederatedData) -> None:
        self._loss = loss_function(self.training.loss, data)

    def train(
        self,
        models: Floats,
        routes: Routes,
        batches: Batches,
        *,
        rate_scale: float = 1.0,
        corrections: Floats | None = None,
    ) -> Floats:
        starts, rows = self.tensor(models), self.tensor(batches.rows).long()
        keys = self.tensor(self.dropout.keys(batches))
        results = starts.new_zeros(routes.results, starts.shape[1])
        self._optimizer.param_groups[0]["lr"] = self.training.learning_rate * rate_scale
        stacks = [] if corrections is None else self.split(self.tensor(corrections))[: len(self.parameters)]
        for client, (size, steps) in enumerate(
            zip(batches.sizes.tolist(), batches.steps.tolist(), strict=True)
        ):
            self.load_weights(starts[routes.source[client]])
            self.start_training(size)
            self._take_steps(
                rows[client, :steps, :size], keys[client, :steps], [each[client] for each in stacks]
            )
            results[routes.target[client]].add_(self.read_weights(), alpha=float(routes.share[client]))
        return results.cpu().numpy()

    def _take_steps(self, batches: Tensor, keys: Tensor, corrections: list[Tensor]) -> None:
        parameters, mu = self.parameters, self.training.proximal_mu
        anchors = [parameter.detach().clone() for parameter in parameters] if mu else []
        self._optimizer.state.clear()
        for rows, key in zip(batches, keys, strict=True):
            self.dropout.begin_step(key)
            self._optimizer.zero_grad()
            terms: list[Any] = [self._loss(self.module(self.inputs[rows]), self.targets[rows])]
            if self.training.clip_norm:
                terms.pop().backward()
                torch.nn.utils.clip_grad_norm_(parameters, self.training.clip_norm)
            if mu:
                drifts = zip(parameters, anchors, strict=True)
                terms.append(mu / 2 * sum((now - then).square().sum() for now, then in drifts))
            if terms:
                sum(terms[1:], terms[0]).backward()
            if corrections or self.training.weight_decay:
                self._correct(corrections)
            self._optimizer.step()

    def _correct(self, corrections: list[Tensor]) -> None:
        """A parameter that the loss does not reach gets a gradient too, as it does in the other trainers."""
        for index, parameter in enumerate(self.parameters):
            own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = own + corrections[index] if corrections else own

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        parameters, training = self.parameters, self.training
        rate, decay = training.learning_rate, training.weight_decay
        if training.optimizer == "adam":
            return torch.optim.Adam(parameters, rate, ADAM_BETAS, ADAM_EPSILON, weight_decay=decay)
        momentum = training.momentum if training.optimizer == "momentum" else 0.0
        return torch.optim.SGD(parameters, rate, momentum, weight_decay=decay)
