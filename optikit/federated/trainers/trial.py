"""Whether a user's module can be batched, found out by trying."""

import warnings

import numpy as np

from optikit.core.randomness import generator
from optikit.data.samples import FederatedData, Samples
from optikit.federated.models.description import once_per_model
from optikit.federated.models.factory import first_line
from optikit.federated.models.isolation import isolated
from optikit.federated.settings import LocalTraining, ModelSettings
from optikit.federated.trainers.base import Floats, Routes
from optikit.federated.trainers.batched import BatchedTrainer
from optikit.federated.trainers.batches import BatchStream

_CLIENTS, _SAMPLES_EACH = 2, 3


@once_per_model
def obstacle_to_batching(model: ModelSettings, input_shape: tuple[int, ...], outputs: int) -> str | None:
    """Why the module fails a small round on the batched trainer, or None if it passes."""
    count = _CLIENTS * _SAMPLES_EACH
    inputs = generator(0, "trial inputs").random((count, *input_shape), dtype=np.float32)
    samples = Samples(inputs, np.ones((count, outputs), np.float32))
    data = FederatedData(samples, tuple(np.split(np.arange(count), _CLIENTS)), samples, samples, classes=None)
    try:
        results = [_trial_round(model, data, shift) for shift in (0, 1)]
    except Exception as error:
        return first_line(error)
    if not np.allclose(results[0], results[1], equal_nan=True):
        return "it reads a parameter through a reference of its own, such as a plain list"
    return None


def _trial_round(model: ModelSettings, data: FederatedData, shift: float) -> Floats:
    """The module's own weights are shifted first, which shows if it reads them instead of a client's."""
    clients = np.arange(_CLIENTS)
    routes = Routes(np.zeros_like(clients), clients, np.ones(_CLIENTS, np.float32), results=_CLIENTS)
    (batches,) = BatchStream(data.client_rows, _SAMPLES_EACH, seed=0).draw(clients, rounds=1, steps=2)
    with isolated(seed=0), warnings.catch_warnings(action="ignore"):
        trainer = BatchedTrainer(model, LocalTraining(), data, seed=0, device="cpu")
        trainer.load_weights(trainer.tensor(trainer.initial) + shift)
        trained = trainer.train(trainer.initial[None], routes, batches)
        trainer.predict(trained[0], data.validation.inputs)
    return trained
