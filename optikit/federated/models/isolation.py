"""Running torch so that the result depends on the seed alone, and the caller's process is left as it was."""

import hashlib
import logging
import random
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from optikit.core.randomness import generator

_GLOBAL_STATE = threading.RLock()  # torch's settings belong to the process, so threads take turns
_PLAIN = (type(None), int, float, complex, str, bytes, type)
_KEPT_BY_TORCH = ("training", "_flat_weights", "_flat_weight_refs")


@contextmanager
def isolated(seed: int, device: str = "cpu") -> Iterator[None]:
    """One thread, float32, gradients on, and a seed for every global generator that a module may use."""
    start = int(generator(seed, "global generators").integers(2**32))
    with _GLOBAL_STATE, ExitStack() as restore:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        restore.enter_context(torch.inference_mode(False))
        restore.enter_context(torch.enable_grad())
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        torch.default_generator.manual_seed(start)
        random.seed(start)
        np.random.seed(start)  # noqa: NPY002
        if device == "cuda":
            restore.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state())
            restore.enter_context(
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            )
            torch.cuda.manual_seed(start)
        yield


def generator_states(device: str) -> dict[str, Any]:
    return {
        "torch": torch.get_rng_state().numpy(),
        "cuda": torch.cuda.get_rng_state().numpy() if device == "cuda" else None,
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),  # noqa: NPY002
    }


def set_generator_states(states: Mapping[str, Any]) -> None:
    torch.set_rng_state(torch.tensor(states["torch"]))
    if states["cuda"] is not None:
        torch.cuda.set_rng_state(torch.tensor(states["cuda"]))
    version, words, gauss = states["python"]
    random.setstate((version, tuple(words), gauss))
    np.random.set_state(states["numpy"])  # noqa: NPY002


def side_state(module: nn.Module, *skipped: object) -> bytes | None:
    """A digest of all that a module holds but trainable weights and buffers. None if it cannot be told."""
    averaged = [*(each for each in module.parameters() if each.requires_grad), *module.buffers()]
    digest, seen = hashlib.sha256(), {id(each): each for each in (*averaged, *skipped)}
    unread: list[Any] = [module]
    try:
        while unread:
            value = unread.pop()
            if isinstance(value, _PLAIN):
                digest.update(value if isinstance(value, bytes) else repr(value).encode())
            elif id(value) not in seen:
                seen[id(value)] = value  # kept, or its id could be used again
                unread += _contents(value)
    except Exception:  # a running generator, say, or a tensor that escaped from vmap
        return None
    return digest.digest()


def _contents(value: Any) -> list[Any]:
    match value:
        case nn.Module():
            return [pair for pair in vars(value).items() if pair[0] not in _KEPT_BY_TORCH]
        case torch.Tensor():
            return [value.detach().cpu().to_dense().numpy().tobytes(), *value.shape]
        case torch.Generator():
            return [value.get_state()]
        case dict():
            return list(value.items())
        case list() | tuple() | set() | frozenset() | deque():
            return [len(value), *value]
        case FunctionType():
            return [
                value.__defaults__,
                vars(value),
                *(cell.cell_contents for cell in value.__closure__ or ()),
            ]
        case logging.Logger() | ModuleType() | BuiltinFunctionType() | weakref.ref():
            return []
    return [value.__reduce_ex__(4)]  # what pickle would store
