"""The expensive half of a score: what is trained, under which key, and what comes of it."""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from optikit.errors import InputError
from optikit.objectives.evaluation import as_float
from optikit.space import Params
from optikit.space.values import plain


@dataclass(frozen=True)
class Request:
    """One training that is wanted."""

    params: Params  # the loss parameters alone
    seed: int | None = None  # a training seed in place of the objective's own
    final: bool = False  # also keep the weights and score the test data


@dataclass(frozen=True)
class LossKey:
    """A training's place in the loss table."""

    family: str  # shared by trainings that differ in `params` alone
    params: Params
    digest: str
    rounds: int = 0  # an entry with at least this many rounds answers

    @classmethod
    def of(cls, family: Any, params: Params, *, also: Any = None, rounds: int = 0) -> "LossKey":
        return cls(digest_of(family), params, digest_of([family, params, also]), rounds)


@dataclass(frozen=True)
class Training:
    """A loss-table entry. Curves have one value after each global round; NaN marks divergence."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0
    weights: bytes | None = None  # an .npz archive

    @property
    def rounds(self) -> int:
        return min(map(len, self.curves.values()), default=0)

    def after(self, rounds: int) -> dict[str, float]:
        """Every metric as it stood after `rounds` global rounds."""
        return {**{name: curve[rounds - 1] for name, curve in self.curves.items()}, **self.metrics}

    def seconds_for(self, rounds: int) -> float:
        return self.seconds * rounds / self.rounds if self.rounds else self.seconds


class Loss(ABC):
    """Runs trainings. It is all that a worker receives, so it holds no table and no timings."""

    @abstractmethod
    def key(self, request: Request) -> LossKey:
        """Covers all that the outcome depends on, and nothing else."""

    @abstractmethod
    def train(self, request: Request) -> Training: ...


class FunctionLoss(Loss):
    """A user's function, which returns the loss or a dict of metrics with "loss" among them."""

    def __init__(self, function: Callable[[Params], Any], name: str | None, version: str | None) -> None:
        self.function = function
        self._family = {"name": name, "version": version}
        self._objects: list[Any] = []

    def key(self, request: Request) -> LossKey:
        return LossKey.of(self._family, {name: self._label(value) for name, value in request.params.items()})

    def train(self, request: Request) -> Training:
        started = time.perf_counter()
        result = self.function(dict(request.params))
        metrics = dict(result) if isinstance(result, Mapping) else {"loss": result}
        if "loss" not in metrics:
            raise InputError(f'the metrics must include "loss", got {", ".join(map(str, metrics))}')
        numbers = {str(name): as_float(f"the {name}", value) for name, value in metrics.items()}
        return Training(numbers, seconds=time.perf_counter() - started)

    def distinguish(self, values: list[Any]) -> None:
        """Note the objects that a parameter may take, for those whose descriptions are alike."""
        self._objects += [value for value in values if not any(value is known for known in self._objects)]

    def _label(self, value: Any) -> Any:
        label = plain(value)
        alike = [known for known in self._objects if plain(known) == label]
        place = next((i for i, known in enumerate(alike) if known is value), 0)
        return [label, place] if place else label


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
