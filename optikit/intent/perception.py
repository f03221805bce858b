"""From text, a recording and a picture to words and predicted slots."""

from functools import lru_cache
from pathlib import Path

import torch

from optikit.core.errors import InputError
from optikit.intent.aligner import Aligner
from optikit.intent.encoders import AudioEncoder, Modality
from optikit.intent.media import read_audio, read_image
from optikit.intent.slots import Perception


def perceive(
    text: str, audio: Path | None, image: Path | None, aligner: Aligner | None, speech_encoder: str
) -> Perception:
    if image and not (aligner and "image" in aligner.header.encoders):
        raise InputError(
            "a picture needs an aligner that was trained on pictures; `optikit align` trains one",
            remedy="aligner",
        )
    # Both files are read before any model is loaded, so that a bad one is refused at once.
    sound, picture = read_audio(audio) if audio else None, read_image(image) if image else None
    knows_speech = aligner is not None and "audio" in aligner.header.encoders
    features: dict[Modality, torch.Tensor] = {}
    transcript, pictured, notes = "", {}, []
    if sound is not None:
        heard = (aligner.encoder("audio") if aligner and knows_speech else _listener(speech_encoder)).encode(
            sound
        )
        if not (transcript := heard.transcript):
            raise InputError("no words were heard in the recording", file=audio)
        features |= {"audio": heard.features} if knows_speech else {}
    if aligner is None:
        return Perception(transcript)
    if picture is not None:
        seen = aligner.encoder("image").encode(picture).features
        if aligner.recognises(seen):
            features["image"], pictured = seen, dict(aligner.look(seen))
        else:
            pictured = {"entity": {}}
            notes.append(f"{image} is unlike the pictures that the aligner was trained on, and was not used")
    if words := f"{text} {transcript}".strip():
        features["text"] = aligner.encoder("text").encode(words).features
    return Perception(transcript, aligner.predict(features) if features else {}, pictured, tuple(notes))


@lru_cache(maxsize=1)
def _listener(name: str) -> AudioEncoder:
    return AudioEncoder(name)
