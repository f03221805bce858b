"""The expensive half of a score: what is trained, under which key, and what comes of it."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optikit.cache.table import LossKey, Training
from optikit.core.errors import InputError
from optikit.core.evaluation import as_float
from optikit.core.fingerprints import fingerprint, is_plain, names_itself
from optikit.core.values import digest_of, plain
from optikit.space import Params


@dataclass(frozen=True)
class Job:
    """One training that is wanted."""

    params: Params  # the loss parameters alone, and the rounds
    seed: int | None = None  # a training seed in place of the objective's own
    final: bool = False  # also keep the weights and score the test data
    checkpoint: bytes | None = field(default=None, repr=False)  # to go on from; it changes no result


class Loss(ABC):
    """Runs trainings. It is all that a worker receives, so it holds no table and no timings."""

    @abstractmethod
    def key(self, job: Job) -> LossKey:
        """Covers all that the outcome depends on, and nothing else."""

    @abstractmethod
    def train(self, job: Job) -> Training: ...


class FunctionLoss(Loss):
    """A user's function, which returns the loss or a dict of metrics with "loss" among them."""

    def __init__(self, function: Callable[[Params], Any], name: str | None, version: str | None) -> None:
        self.function = function
        self._family = {"name": name, "version": version}
        self._objects: list[tuple[Any, str]] = []  # each with what tells it from others

    def key(self, job: Job) -> LossKey:
        described = plain(job.params)
        objects = {name: value for name, value in job.params.items() if not is_plain(value)}
        family, digest = digest_of(self._family), digest_of([self._family, described, None])
        if not objects:
            return LossKey(family, described, digest)
        contents = {name: self._content_of(value) for name, value in objects.items()}
        former = digest if all(map(self._named_alone, objects.values())) else None
        return LossKey(family, described, digest_of([self._family, described, contents]), former=former)

    def train(self, job: Job) -> Training:
        started = time.perf_counter()
        result = self.function(dict(job.params))
        metrics = dict(result) if isinstance(result, Mapping) else {"loss": result}
        if "loss" not in metrics:
            raise InputError(f'the metrics must include "loss", got {", ".join(map(str, metrics))}')
        numbers = {str(name): as_float(f"the {name}", value) for name, value in metrics.items()}
        return Training(numbers, seconds=time.perf_counter() - started)

    def take_note_of(self, values: Sequence[Any]) -> None:
        """Read the objects that a parameter may take now, before a training can change them.

        One that cannot be read, or holds just what another does, is known to this objective alone.
        """
        objects = list({id(value): value for value in values if not is_plain(value)}.values())
        contents = [fingerprint(value) for value in objects]
        for value, content in zip(objects, contents, strict=True):
            if not any(value is known for known, _ in self._objects):
                telling = content is not None and contents.count(content) == 1
                self._objects.append((value, str(content if telling else uuid.uuid4())))

    def _content_of(self, value: Any) -> str:
        if not any(value is known for known, _ in self._objects):
            self.take_note_of([value])
        return next(content for known, content in self._objects if known is value)

    def _named_alone(self, value: Any) -> bool:
        """Whether the description, by which format 1 keyed an object, means this one and no other."""
        return names_itself(value) and sum(plain(known) == plain(value) for known, _ in self._objects) == 1
