"""Pretrained models, by their name on the Hugging Face hub or from a folder. No pickle or code is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils import logging as hub_logging

from optikit.core.errors import InputError

_UNUSED = ("pooler.", "masked_spec_embed")


def load_model(loader: Any, name: str, role: str) -> Any:
    """The frozen model, on the GPU if there is one."""
    on_gpu = torch.cuda.is_available()
    with loading(name, role), torch.random.fork_rng(devices=[]):
        model, report = loader.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED)):
        raise InputError(f'"{name}" cannot be the {role}: it has no weights for {missing[0]}')
    return model.to("cuda" if on_gpu else "cpu").eval().requires_grad_(False)


def load_processor(loader: Any, name: str, role: str) -> Any:
    with loading(name, role):
        return loader.from_pretrained(name, trust_remote_code=False)


def located_model(name: str) -> str:
    """A name that still finds the model from another working folder."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


@contextmanager
def loading(name: str, role: str) -> Iterator[None]:
    verbosity, hook = hub_logging.get_verbosity(), hub_logging.set_tqdm_hook(_without_bar)
    hub_logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f'the {role} "{name}" cannot be loaded; give a folder, or a name on the Hugging Face hub, '
            f"with safetensors weights ({cause:.300})"
        ) from None
    finally:
        hub_logging.set_verbosity(verbosity)
        hub_logging.set_tqdm_hook(hook)


def _without_bar(make_bar: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Reading weights is quick. Downloads have bars of their own, which stay."""
    return make_bar(*arguments, **options | {"disable": True})
