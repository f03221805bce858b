"""SGD, momentum, Adam and FedProx on the stacked parameters of many clients.

`torch.optim` would do, but takes seconds to import and longer over a step than a small model's arithmetic.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from optikit.core.adam import ADAM_BETAS, ADAM_EPSILON, bias_corrections
from optikit.federated.settings import LocalTraining


class StackedOptimizer:
    def __init__(self, parameters: Sequence[Tensor], training: LocalTraining) -> None:
        self._parameters = [parameter.detach() for parameter in parameters]
        self._training, self._steps = training, 0
        self._anchors = [each.clone() for each in self._parameters if training.proximal_mu]
        self._means = [torch.zeros_like(each) for each in self._parameters if training.optimizer != "sgd"]
        self._squares = [torch.zeros_like(each) for each in self._parameters if training.optimizer == "adam"]

    def step(self, gradients: Sequence[Tensor]) -> None:
        training = self._training
        self._steps += 1
        for index, (parameter, direction) in enumerate(zip(self._parameters, gradients, strict=True)):
            if training.proximal_mu:
                direction = direction.add(parameter - self._anchors[index], alpha=training.proximal_mu)
            if training.optimizer == "momentum":
                direction = self._means[index].mul_(training.momentum).add_(direction)
            elif training.optimizer == "adam":
                direction = self._adam(self._means[index], self._squares[index], direction)
            parameter.sub_(direction, alpha=training.learning_rate)

    def _adam(self, mean: Tensor, square: Tensor, gradient: Tensor) -> Tensor:
        first, second = ADAM_BETAS
        mean.lerp_(gradient, 1 - first)
        square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        of_mean, of_square = bias_corrections(self._steps)
        return mean.div(square.sqrt().div_(of_square**0.5).add_(ADAM_EPSILON)).div_(of_mean)
