"""Running torch so that the result depends on the seed alone, and the caller's process is left as it was."""

import random
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from optikit.core.randomness import generator

_GLOBAL_STATE = threading.RLock()  # torch's settings belong to the process, so threads take turns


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
