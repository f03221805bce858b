"""Encodings kept on disk, so that each example is encoded once however often an aligner is trained."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from optikit.cache.folder import cache_folder
from optikit.core.errors import InputError
from optikit.intent.encoders import AudioEncoder, Encoder, Encoding
from optikit.intent.media import read_audio, read_image


def encode(encoder: Encoder[Any], source: str | Path) -> Encoding:
    """Encode a text, or the recording or picture at a path."""
    if isinstance(source, str):
        return encoder.encode(source)
    return encoder.encode(read_audio(source) if isinstance(encoder, AudioEncoder) else read_image(source))


def encode_cached(encoder: Encoder[Any], source: str | Path) -> Encoding:
    folder = cache_folder() / "features"
    digest = hashlib.sha256(repr((encoder.name, encoder.signature, _identity(source))).encode()).hexdigest()
    path = folder / f"{digest[:32]}.safetensors"
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as kept:
        return Encoding(kept.get_tensor("features").clone(), kept.metadata()["transcript"])
    encoding = encode(encoder, source)
    with suppress(OSError, SafetensorError):  # without a cache, training is only slower
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        save_file({"features": encoding.features}, draft, {"transcript": encoding.transcript})
        draft.replace(path)
    return encoding


def _identity(source: str | Path) -> str:
    if isinstance(source, str):
        return source
    try:
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None
