"""Training an aligner on the features of frozen encoders."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from optikit.core.errors import InputError
from optikit.core.randomness import generator
from optikit.intent import defaults
from optikit.intent.aligner import Aligner, Header, Source, distance
from optikit.intent.catalogue import Catalogue, load_catalogue
from optikit.intent.encoders import ENCODERS, Encoder, Modality, encode_cached
from optikit.intent.examples import MAX_EXAMPLES, read_examples
from optikit.intent.generation import Generator
from optikit.intent.network import AlignmentNetwork, Features, fit_entity_probe
from optikit.intent.slots import Example, labels

Report = Callable[[str, int, int], None]  # what is being done, how many are done, of how many

_BATCH = 32
_MIN_STEPS = 30  # in an epoch, however few the examples
_GENERATED = {"texts": 2400, "clips": 160, "pictures": 240}
_ENCODERS: dict[Modality, str] = {
    "text": defaults.TEXT_ENCODER,
    "audio": defaults.AUDIO_ENCODER,
    "image": defaults.IMAGE_ENCODER,
}


def train_aligner(
    *,
    catalogue: Catalogue | None = None,
    examples: str | Path | None = None,
    texts: int | None = None,
    clips: int | None = None,
    pictures: int | None = None,
    encoders: Mapping[Modality, str] | None = None,
    epochs: int = defaults.EPOCHS,
    seed: int = 0,
    report: Report = lambda *_: None,
) -> Aligner:
    """Train an `Aligner`, as `optikit align` does.

    Args:
        catalogue: The plant's `Catalogue`; by default that of the simulated network.
        examples: The path of a table of your own examples.
        texts, clips, pictures: How many examples of each kind to generate. By default there are none beside
            your own examples, and otherwise 2,400, 160 and 240.
        encoders: A hub name or a folder for any of "text", "audio" and "image".
        epochs: The passes over the examples.
        seed: Drives the generated examples and the training.
        report: A function that is told what is being done, how many are done, and of how many.
    """
    catalogue = catalogue or load_catalogue()
    counts = {"texts": texts, "clips": clips, "pictures": pictures}
    texts, clips, pictures = (
        (0 if examples else _GENERATED[kind]) if count is None else count for kind, count in counts.items()
    )
    if not 0 <= min(texts, clips, pictures) <= max(texts, clips, pictures) <= MAX_EXAMPLES:
        raise InputError(f"texts, clips and pictures should each be from 0 to {MAX_EXAMPLES:,}")
    if epochs < 1 or seed < 0:
        raise InputError("epochs should be at least 1, and seed at least 0")
    own = read_examples(Path(examples).expanduser(), catalogue) if examples else []
    with TemporaryDirectory() as folder:
        maker = Generator(catalogue, Path(folder), seed=seed)
        made = [one.example for one in (*maker.clips(clips), *maker.pictures(pictures), *maker.texts(texts))]
        if not any(example.text or example.audio for example in own + made):
            raise InputError("an aligner needs some examples with words, typed or spoken")
        batch, used = _encode(own + made, _ENCODERS | dict(encoders or {}), report)
    header = Header(
        encoders={modality: _source(encoder, modality, batch) for modality, encoder in used.items()},
        labels=labels(catalogue),
        own_examples=len(own),
        generated_examples=len(made),
    )
    targets = _targets(own + made, header)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _calibrated(header.network(), batch)
        _fit(network, batch, targets, epochs, generator(seed, "alignment"), report)
    return Aligner(
        _with_reach(header, network, batch), network, _entity_probe(network, batch, own + made, header), {}
    )


def _encode(
    examples: Sequence[Example], names: Mapping[Modality, str], report: Report
) -> tuple[list[Features], dict[Modality, Encoder[Any]]]:
    used = {
        modality: ENCODERS[modality](names[modality])
        for modality in ENCODERS
        if modality == "text" or any(getattr(example, modality) for example in examples)
    }
    batch: list[Features] = []
    for example in examples:
        features, words = {}, example.text
        for modality, encoder in used.items():
            if modality != "text" and (path := getattr(example, modality)):
                encoding = encode_cached(encoder, path)
                features[modality], words = encoding.features, f"{words} {encoding.transcript}".strip()
        batch.append(features | ({"text": encode_cached(used["text"], words).features} if words else {}))
        report("encoding examples", len(batch), len(examples))
    return batch, used


def _source(encoder: Encoder[Any], modality: Modality, batch: Sequence[Features]) -> Source:
    if not (seen := _steps(batch, modality)):
        raise InputError("no words were heard in any recording; is the speech encoder one that transcribes?")
    return Source(name=encoder.name, width=seen[0].shape[1], signature=encoder.signature)


def _steps(batch: Sequence[Features], modality: Modality) -> list[torch.Tensor]:
    return [features[modality] for features in batch if modality in features]


def _calibrated(network: AlignmentNetwork, batch: Sequence[Features]) -> AlignmentNetwork:
    for modality in ENCODERS:
        if seen := _steps(batch, modality):
            network.projection(modality).calibrate(torch.cat(seen[:: 1 + len(seen) // 2000]))
    return network


def _with_reach(header: Header, network: AlignmentNetwork, batch: Sequence[Features]) -> Header:
    encoders = {
        modality: source.model_copy(
            update={"reach": max(distance(network, modality, steps) for steps in _steps(batch, modality))}
        )
        for modality, source in header.encoders.items()
    }
    return header.model_copy(update={"encoders": encoders})


def _entity_probe(
    network: AlignmentNetwork, batch: Sequence[Features], examples: Sequence[Example], header: Header
) -> torch.Tensor | None:
    # A picture on its own comes last and wins, since words beside it may name another entity.
    rows = sorted(range(len(batch)), key=lambda row: -len(batch[row]))
    shown = {
        examples[row].image: row for row in rows if examples[row].image and examples[row].slots["entity"]
    }
    if not shown:
        return None
    features = network.projection("image").standardised(
        torch.stack([batch[row]["image"] for row in shown.values()])
    )
    entities = [
        [name in examples[row].slots["entity"] for name in header.labels["entity"]] for row in shown.values()
    ]
    return fit_entity_probe(features.flatten(1), torch.tensor(entities).float())


def _targets(examples: Sequence[Example], header: Header) -> torch.Tensor:
    columns = [(slot, name) for slot, names in header.labels.items() for name in names]
    return torch.tensor(
        [[name in one.slots.get(slot, ()) for slot, name in columns] for one in examples]
    ).float()


def _fit(
    network: AlignmentNetwork,
    batch: Sequence[Features],
    targets: torch.Tensor,
    epochs: int,
    random: np.random.Generator,
    report: Report,
) -> None:
    steps = epochs * max(_MIN_STEPS, math.ceil(len(batch) / _BATCH))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        rows = random.choice(len(batch), min(_BATCH, len(batch)), replace=False)
        logits = network([_thinned(batch[row], random) for row in rows])
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits, targets[rows]).backward()
        optimizer.step()
        schedule.step()
        report("training", step + 1, steps)


def _thinned(features: Features, random: np.random.Generator) -> Features:
    """Speech often goes without its sound, or the network learns the few clips by heart."""
    if {"audio", "text"} <= features.keys() and random.random() < 0.5:
        return {modality: steps for modality, steps in features.items() if modality != "audio"}
    return features
