"""Recordings and pictures, as the encoders take them."""

import warnings
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy.signal import resample_poly

from optikit.core.errors import InputError
from optikit.data.limits import MAX_PIXELS

SAMPLE_RATE = 16_000
MAX_SECONDS = 60
_MIN_SECONDS = 0.25
_MAX_SAMPLES = MAX_SECONDS * 192_000 * 8
_SILENCE = 1e-4


def read_audio(path: Path) -> NDArray[np.float32]:
    """One channel at 16 kHz."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            rate, seconds = sound.samplerate, sound.frames / sound.samplerate
            if not _MIN_SECONDS <= seconds <= MAX_SECONDS or sound.frames * sound.channels > _MAX_SAMPLES:
                raise InputError(
                    f"lasts {seconds:.3g} s, and a request may last {_MIN_SECONDS} to {MAX_SECONDS} s",
                    file=path,
                )
            samples = sound.read(dtype="float32", always_2d=True).mean(axis=1)
    except OSError as error:
        raise InputError(error.strerror, file=path) from None
    except soundfile.SoundFileError:
        raise InputError("not a recording that can be read; save it as WAV, FLAC or MP3", file=path) from None
    if not np.isfinite(samples).all() or not samples.size or np.ptp(samples) < _SILENCE:
        raise InputError("the recording is silent or damaged", file=path)
    return np.asarray(resample_poly(samples, SAMPLE_RATE, rate), dtype=np.float32)


def read_image(path: Path) -> Image.Image:
    """Upright and in RGB, with white behind whatever is transparent."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF", "WEBP")) as stored,
        ):
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise InputError(f"the picture has more than the limit of {MAX_PIXELS:,} pixels", file=path) from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "the picture is damaged, or is no PNG or JPEG"
        raise InputError(cause, file=path) from None
    if upright.mode.startswith("I"):  # converting 16-bit grey would clip it to white
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")).convert(
        "RGB"
    )
