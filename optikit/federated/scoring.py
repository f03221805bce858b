"""What every protocol records of a training: the model's scores as it goes, and its last weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.data.samples import FederatedData, Samples
from optikit.federated.metrics import measure
from optikit.federated.trainers.base import Floats, Trainer

TRAIN_LOSS_SAMPLES = 2048


@dataclass(frozen=True, eq=False)
class TrainedModel:
    curves: dict[str, list[float]]  # the global model after each global round; NaN from a divergence on
    weights: dict[str, NDArray[Any]]  # keyed as the plain torch module's state_dict
    test: dict[str, float] = field(default_factory=dict)


class Scorer:
    """Scores weights on all validation samples, and on the same few training samples every time."""

    def __init__(self, trainer: Trainer, data: FederatedData) -> None:
        self._trainer, self._validation = trainer, data.validation
        self._watched = data.train.take(evenly_spread(np.arange(len(data.train)), TRAIN_LOSS_SAMPLES))

    def __call__(self, weights: Floats) -> dict[str, float]:
        train_loss = score(self._trainer, weights, self._watched, "train")["train_loss"]
        return {"train_loss": train_loss} | score(self._trainer, weights, self._validation, "validation")


def score(trainer: Trainer, weights: Floats, samples: Samples, split: str) -> dict[str, float]:
    scores = measure(trainer.predict(weights, samples.inputs), samples.targets)
    finite = math.isfinite(scores["loss"])
    return {f"{split}_{name}": value if finite else math.nan for name, value in scores.items()}


def diverged(scores: Mapping[str, float]) -> bool:
    return not all(map(math.isfinite, scores.values()))


def padded(curve: list[float], rounds: int) -> list[float]:
    return curve + [math.nan] * (rounds - len(curve))


def evenly_spread(rows: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
