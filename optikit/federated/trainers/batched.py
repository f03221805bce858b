"""The batched trainer: many clients step together, each with its own copy of the weights."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from optikit.data.samples import FederatedData, Samples
from optikit.federated.models.description import once_per_model
from optikit.federated.models.factory import first_line
from optikit.federated.models.isolation import isolated
from optikit.federated.settings import ModelSettings, TrainingSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batches import Batches, BatchStream
from optikit.federated.trainers.stacked_optimizer import StackedOptimizer
from optikit.federated.trainers.stacked_recurrence import stack_recurrent_layers
from optikit.federated.trainers.torch_base import TorchTrainer, as_type_of

_WEIGHT_COPIES = 8  # a client's start, weights, gradients, optimizer state, anchor and temporaries
_ACTIVATION_COPIES = 3  # what autograd saves, its gradients, and temporaries
_CPU_CHUNK_BYTES = 64 << 20  # on a CPU, larger chunks only fall out of the caches


class BatchedTrainer(TorchTrainer):
    """The module's forward pass runs under `torch.vmap`, and ordinary autograd differentiates the result."""

    def __init__(
        self, model: ModelSettings, training: TrainingSettings, data: FederatedData, seed: int, device: str
    ) -> None:
        super().__init__(model, training, data, seed, device)
        self._sample_bytes = _ACTIVATION_COPIES * self._saved_bytes_per_sample()
        self._templates = list(self.state().values())
        self._slots = list(self._find_slots())
        stack_recurrent_layers(self.module)
        self._forward = torch.vmap(self._forward_one_client, randomness="different")

    def train(self, models: Floats, routes: Routes, batches: Batches) -> Floats:
        starts, keys = self.tensor(models), self.dropout.keys(batches)
        results = starts.new_zeros(routes.results, starts.shape[1])
        for chunk, size in self.chunks(batches.sizes):
            self.start_training(size)
            trained = self._take_steps(
                starts.index_select(0, self.tensor(routes.source[chunk])),
                self.tensor(batches.rows[chunk, :, :size].swapaxes(0, 1)),
                self.tensor(keys[chunk].T),
            )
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

    def _take_steps(self, weights: Tensor, batches: Tensor, keys: Tensor) -> Tensor:
        """`weights` has a row for each client, and is overwritten; `batches` and `keys` have one for each step."""
        clients, parts = len(weights), weights.split(self.sizes, 1)
        places = [part.view(clients, *like.shape) for part, like in zip(parts, self._templates, strict=True)]
        stacks = [
            _own_copy(as_type_of(like, place)) for place, like in zip(places, self._templates, strict=True)
        ]
        parameters = [stack.requires_grad_() for stack in stacks[: len(self.parameters)]]
        optimizer = StackedOptimizer(parameters, self.training)
        for rows, key in zip(batches.flatten(1).unbind(), keys.unbind(), strict=True):
            inputs = self.inputs.index_select(0, rows).unflatten(0, (clients, -1))
            outputs = self._forward(inputs, key, *stacks).flatten(0, 1)
            loss = self.loss(outputs, self.targets.index_select(0, rows)) * clients  # the sum of their means
            optimizer.step(torch.autograd.grad(loss, parameters, materialize_grads=True))
        for place, stack in zip(places, stacks, strict=True):
            place.copy_(stack.detach())
        return weights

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
                table[name] = self._templates[index]

    def _find_slots(self) -> Iterator[tuple[dict[str, Any], str, int]]:
        """Each place in the module that holds one of the state's tensors. A tied weight has several."""
        index_of = {id(tensor): index for index, tensor in enumerate(self._templates)}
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


def _own_copy(stack: Tensor) -> Tensor:
    """Matrices are stored transposed, as a linear layer reads them and as their gradients come back."""
    if stack.dim() == 3:
        return stack.mT.clone(memory_format=torch.contiguous_format).mT
    return stack.clone(memory_format=torch.contiguous_format)


@once_per_model
def obstacle_to_batching(model: ModelSettings, input_shape: tuple[int, ...], outputs: int) -> str | None:
    """Why the module fails a trial round of two clients, or None if it passes."""
    samples = Samples(np.ones((6, *input_shape), np.float32), np.zeros((6, outputs), np.float32))
    clients = np.arange(2)
    data = FederatedData(samples, (np.arange(3), np.arange(3, 6)), samples, samples, classes=None)
    batches = next(BatchStream(data.client_rows, batch_size=3, seed=0).draw(clients, rounds=1, steps=2))
    with isolated(seed=0), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            trainer = BatchedTrainer(model, TrainingSettings(), data, seed=0, device="cpu")
            routes = Routes(np.zeros_like(clients), clients, np.ones(2, np.float32), results=2)
            trainer.train(trainer.initial[None], routes, batches)
            trainer.predict(trainer.initial, samples.inputs)
        except Exception as error:
            return first_line(error)
    return None
