"""Which trainer runs a model, and starting it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from optikit.core.errors import InputError
from optikit.data.samples import FederatedData
from optikit.federated.models.description import model_cost
from optikit.federated.settings import LocalTraining, ModelSettings
from optikit.federated.trainers.base import Trainer

MAX_PARAMETERS = 200_000_000
MAX_SAMPLES_PER_ROUND = 200_000_000
_COMPILED_KINDS = ("rnn", "gru", "mlp")
_COMPILED_UP_TO = 300_000  # parameters; larger models leave the core's cache, and BLAS handles that better


def choose_trainer(model: ModelSettings, training: LocalTraining, data: FederatedData) -> str:
    """The name "compiled", or "batched" or "loop" with a device ("batched:cpu"). Refuses what cannot run."""
    name, obstacle = _resolve(model, training, data)
    if obstacle:
        _warn_once(f"{model.factory} cannot be batched, so it runs on the slower loop trainer: {obstacle}")
    return name


@contextmanager
def open_trainer(
    model: ModelSettings, training: LocalTraining, data: FederatedData, seed: int
) -> Iterator[Trainer]:
    """The chosen trainer. It is for use inside the block, where torch's global state is set aside."""
    kind, _, device = _resolve(model, training, data)[0].partition(":")
    if kind == "compiled":
        from optikit.federated.trainers.compiled.trainer import CompiledTrainer

        yield CompiledTrainer(model, training, data, seed)
        return

    from optikit.federated.models.isolation import isolated
    from optikit.federated.trainers.batched import BatchedTrainer
    from optikit.federated.trainers.loop import LoopTrainer

    with isolated(seed, device):
        yield (BatchedTrainer if kind == "batched" else LoopTrainer)(model, training, data, seed, device)


def _resolve(model: ModelSettings, training: LocalTraining, data: FederatedData) -> tuple[str, str | None]:
    """The trainer's name, and why the model cannot be batched if that forced the loop on it."""
    parameters = model_cost(model, data.input_shape, data.outputs).parameters
    _check_size(parameters, training, data)
    _check_user_code(model, training, data)
    unsupported = _beyond_compiled(model, training)
    if training.trainer == "compiled" and unsupported:
        raise InputError(f'the compiled trainer does not support {unsupported}; set trainer = "auto"')
    suits_compiled = not unsupported and parameters <= _COMPILED_UP_TO
    if training.trainer == "compiled" or (training.trainer == "auto" and suits_compiled):
        return "compiled", None

    device = _device(training.device)
    if training.trainer == "loop":
        return f"loop:{device}", None
    obstacle = None
    if model.factory is not None:
        from optikit.federated.trainers.batched import obstacle_to_batching

        obstacle = obstacle_to_batching(model, data.input_shape, data.outputs)
    return f"{'loop' if obstacle else 'batched'}:{device}", obstacle


def _check_size(parameters: int, training: LocalTraining, data: FederatedData) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(f"the model has {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}")
    batch_size = min(training.batch_size, max(map(len, data.client_rows)))
    samples = len(data.client_rows) * training.local_steps * batch_size
    if samples > MAX_SAMPLES_PER_ROUND:
        raise InputError(
            f"clients x local_steps x batch_size is {samples:,}; the limit is {MAX_SAMPLES_PER_ROUND:,}"
        )


def _check_user_code(model: ModelSettings, training: LocalTraining, data: FederatedData) -> None:
    if training.loss is not None:
        from optikit.federated.models.losses import loss_function

        loss_function(training.loss, data)
    if model.factory is not None:
        from optikit.federated.models.building import check_on_data

        check_on_data(model, data)


def _beyond_compiled(model: ModelSettings, training: LocalTraining) -> str | None:
    needs = {
        f'the model kind "{model.kind}"': model.kind not in _COMPILED_KINDS,
        "dropout": model.dropout > 0,
        "batch_norm": model.batch_norm,
        "a loss function of your own": training.loss is not None,
        'device = "cuda"': training.device == "cuda",
    }
    return next((need for need, asked in needs.items() if asked), None)


def _device(asked: str) -> str:
    if asked == "cpu":
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if asked == "cuda":
        raise InputError(f'device = "cuda", but torch {torch.__version__} finds no CUDA device')
    return "cpu"


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("optikit").warning(message)
