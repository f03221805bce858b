"""The batched trainer: many clients step together, each with its own copy of the weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from optikit.data.samples import FederatedData
from optikit.federated.settings import LocalTraining, ModelSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches
from optikit.federated.trainers.stacked_optimizer import StackedOptimizer
from optikit.federated.trainers.stacked_recurrence import stack_recurrent_layers
from optikit.federated.trainers.torch_base import TorchTrainer, as_type_of

_WEIGHT_COPIES = 8  # a client's start, weights, gradients, optimizer state, anchor and temporaries
_ACTIVATION_COPIES = 3  # what autograd saves, its gradients, and temporaries
_CPU_CHUNK_BYTES = 64 << 20  # on a CPU, larger chunks only fall out of the caches


class BatchedTrainer(TorchTrainer):
    """The module's forward pass runs under `torch.vmap`, and ordinary autograd differentiates the result."""

    def __init__(
        self, model: ModelSettings, training: LocalTraining, data: FederatedData, seed: int, device: str
    ) -> None:
        super().__init__(model, training, data, seed, device)
        self._sample_bytes = _ACTIVATION_COPIES * self._saved_bytes_per_sample()
        self._originals = super().state()
        self._slots = list(self._find_slots())
        stack_recurrent_layers(self.module)
        self._forward = torch.vmap(self._forward_one_client, randomness="different")

    def train(self, models: Floats, routes: Routes, batches: Batches) -> Floats:
        starts, keys = self.tensor(models), self.dropout.keys(batches)
        results = starts.new_zeros(routes.results, starts.shape[1])
        for chunk, size in self.chunks(batches.sizes):
            self.start_training(size)
            trained = starts.index_select(0, self.tensor(routes.source[chunk]))
            rows = self.tensor(batches.rows[chunk, :, :size].swapaxes(0, 1))
            with sdpa_kernel(SDPBackend.MATH):  # vmap would run fused attention one client at a time
                self._take_steps(trained, rows, self.tensor(keys[chunk].T))
            trained *= self.tensor(routes.share[chunk, None])
            if trained.is_cuda:  # where index_add_ sums in no fixed order
                results.index_put_((self.tensor(routes.target[chunk]),), trained, accumulate=True)
            else:
                results.index_add_(0, self.tensor(routes.target[chunk]), trained)
        return results.cpu().numpy()

    def chunks(self, sizes: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], int]]:
        """Clients of one batch size, as many as fit in memory. Padding batches would upset BatchNorm."""
        limit = self.training.memory_limit_mb << 20
        limit = min(limit, _CPU_CHUNK_BYTES) if self.device == "cpu" else limit
        for size in sorted(set(sizes.tolist())):
            together = max(1, limit // (_WEIGHT_COPIES * self.initial.nbytes + size * self._sample_bytes))
            clients = np.flatnonzero(sizes == size)
            for first in range(0, len(clients), together):
                yield clients[first : first + together], size

    def state(self) -> list[Tensor]:
        """A linear layer's weight is kept transposed, as its product reads it and its gradient comes back."""
        return [tensor.detach().mT if id(tensor) in self._turned else tensor for tensor in super().state()]

    def _take_steps(self, weights: Tensor, batches: Tensor, keys: Tensor) -> None:
        """Train `weights`, which has a row for each client. `batches` and `keys` have one for each step."""
        clients, trainable = len(weights), len(self.parameters)
        places = [
            self._shaped(*pair) for pair in zip(weights.split(self.sizes, 1), self._originals, strict=True)
        ]
        parameters = [place.requires_grad_() for place in places[:trainable]]
        pairs = zip(self._originals[trainable:], places[trainable:], strict=True)
        buffers = [
            as_type_of(like, place).clone(memory_format=torch.contiguous_format) for like, place in pairs
        ]

        optimizer = StackedOptimizer(parameters, self.training)
        for rows, key in zip(batches.flatten(1).unbind(), keys.unbind(), strict=True):
            inputs = self.inputs.index_select(0, rows).unflatten(0, (clients, -1))
            outputs = self._forward(inputs, key, *parameters, *buffers).flatten(0, 1)
            loss = self.loss(outputs, self.targets.index_select(0, rows)) * clients  # the sum of their means
            optimizer.step(torch.autograd.grad(loss, parameters, materialize_grads=True))
        for place, buffer in zip(places[trainable:], buffers, strict=True):
            place.copy_(buffer.detach())

    @cached_property
    def _turned(self) -> set[int]:
        return {id(layer.weight) for layer in self.module.modules() if type(layer) is nn.Linear}

    def _shaped(self, columns: Tensor, like: Tensor) -> Tensor:
        if id(like) in self._turned:
            return columns.view(len(columns), *like.shape[::-1]).mT
        return columns.view(len(columns), *like.shape)

    def _forward_one_client(self, inputs: Tensor, key: Tensor, *state: Tensor) -> Any:
        """What `torch.func.functional_call` does, without searching the module anew on every step."""
        self.dropout.begin_step(key)
        for table, name, index in self._slots:
            table[name] = state[index]
        try:
            outputs = self.module(inputs)
            if any(table[name] is not state[index] for table, name, index in self._slots):
                raise RuntimeError("it replaces a buffer instead of writing into it")
            return outputs
        finally:
            for table, name, index in self._slots:
                table[name] = self._originals[index]

    def _find_slots(self) -> Iterator[tuple[dict[str, Any], str, int]]:
        """Each place in the module that holds one of the state's tensors. A tied weight has several."""
        index_of = {id(tensor): index for index, tensor in enumerate(self._originals)}
        for layer in self.module.modules():
            for table in (layer._parameters, layer._buffers):
                yield from (
                    (table, name, index_of[id(held)]) for name, held in table.items() if id(held) in index_of
                )

    def _saved_bytes_per_sample(self) -> int:
        weights = {parameter.untyped_storage().data_ptr() for parameter in self.module.parameters()}
        saved, inputs = {}, self.inputs[:4].clone()

        def note(tensor: Tensor) -> Tensor:
            if tensor.untyped_storage().data_ptr() not in weights:
                saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            self.module.eval()(inputs)
        return (sum(saved.values()) + inputs.nbytes) // len(inputs)
