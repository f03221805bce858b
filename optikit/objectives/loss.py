"""The expensive half of a score: what is trained, under which key, and what comes of it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optikit.cache.table import LossKey, Training
from optikit.core.errors import InputError
from optikit.core.evaluation import as_float
from optikit.core.values import plain
from optikit.space import Params


@dataclass(frozen=True)
class Request:
    """One training that is wanted."""

    params: Params  # the loss parameters alone
    seed: int | None = None  # a training seed in place of the objective's own
    final: bool = False  # also keep the weights and score the test data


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
