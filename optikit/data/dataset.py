"""A data set, split and scaled, before it is dealt out to clients."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optikit.core.errors import InputError
from optikit.data.arrays import examples_from_arrays
from optikit.data.examples import Examples, split_examples
from optikit.data.names import check_class_sizes, number_classes, numbered
from optikit.data.reading import Reading
from optikit.data.samples import Samples
from optikit.data.scaling import Scaling
from optikit.data.settings import DataSettings, Task
from optikit.data.splits import SPLITS, TRAIN


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Training, validation and test samples, with all that is needed to prepare new data the same way."""

    train: Samples
    validation: Samples
    test: Samples
    classes: tuple[str, ...] | None  # None for regression
    preprocessing: dict[str, Any]
    groups: NDArray[np.int64] | None = None  # each training sample's group, or its place in `client_names`
    client_names: tuple[str, ...] | None = None
    simulated: bool = False
    reading: Reading = field(default_factory=Reading)

    @classmethod
    def from_arrays(
        cls,
        inputs: ArrayLike,
        targets: ArrayLike,
        *,
        task: Task = "classification",
        groups: ArrayLike | None = None,
        clients: ArrayLike | None = None,
        validation: float = 0.15,
        test: float = 0.15,
        split: str = "random",
        compression: float = 0.0,
    ) -> "Dataset":
        """Split and scale samples that are already in memory.

        `inputs` is `(n, values)`, `(n, steps, values)` or `(n, channels, height, width)`. `targets` holds
        class names or numbers, or the values to predict. `groups` or `clients` says where each sample comes
        from. Windows that overlap would leak from one split into another, so pass only separate ones.
        """
        owners = {"group": groups, "client": clients}
        settings = DataSettings.parse(
            {"task": task, "validation": validation, "test": test, "split": split, "compression": compression}
            | {key: f"{key}s" for key, given in owners.items() if given is not None}
        )
        reading = Reading()
        examples = examples_from_arrays(
            inputs, targets, groups if clients is None else clients, settings, reading
        )
        return build_dataset(examples, settings, reading)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.train.inputs.shape[1:])

    @property
    def outputs(self) -> int:
        return int(self.train.targets.shape[1]) if self.classes is None else len(self.classes)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a loss can depend on here, which no path and no file's spelling is."""
        digest = hashlib.sha256(json.dumps([self.outputs, self.client_names]).encode())
        arrays = [array for part in self._splits.values() for array in (part.inputs, part.targets)]
        for array in arrays if self.groups is None else [*arrays, self.groups]:
            digest.update(f"{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @property
    def summary(self) -> dict[str, Any]:
        """What was read, what was left out and why, and the samples that came of it, as plain values."""
        return asdict(self.reading) | {
            "kind": self.preprocessing["kind"],
            "simulated": self.simulated,
            "input_shape": list(self.input_shape),
            "samples": {name: len(part) for name, part in self._splits.items()},
            "classes": self._class_counts(),
            "clients": self.client_names and list(self.client_names),
            "fingerprint": self.fingerprint,
        }

    @property
    def _splits(self) -> dict[str, Samples]:
        return dict(zip(SPLITS, (self.train, self.validation, self.test), strict=True))

    def _class_counts(self) -> dict[str, dict[str, int]] | None:
        if self.classes is None:
            return None
        counts = {
            name: np.bincount(part.targets, minlength=self.outputs) for name, part in self._splits.items()
        }
        return {
            label: {name: int(counts[name][number]) for name in SPLITS}
            for number, label in enumerate(self.classes)
        }

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(part)}" for name, part in self._splits.items())
        return f"Dataset({sizes}, input_shape={self.input_shape}, classes={self.classes})"


def build_dataset(examples: Examples, settings: DataSettings, reading: Reading) -> Dataset:
    classes, strata = None, np.zeros(len(examples.targets), np.int64)
    if settings.task == "classification":
        classes, strata = number_classes(examples.targets.tolist(), examples.place)
        check_class_sizes(classes, strata, examples.place, examples.noun)
    splits = split_examples(examples, strata, settings)
    rows = [np.flatnonzero(splits == split) for split in range(len(SPLITS))]
    if empty := [name for name, own in zip(SPLITS, rows, strict=True) if not len(own)]:
        raise examples.place(0).error(f"too few {examples.noun}s to fill the {empty[0]} split")

    encode, preprocessing = examples.fit(rows[TRAIN])
    target_scaling = None if classes else Scaling.fit([examples.targets[rows[TRAIN]]])
    targets: NDArray[Any] = target_scaling.apply(examples.targets) if target_scaling else strata
    train, validation, test = (Samples(encode(own), targets[own]) for own in rows)
    owners, owner_of = numbered(examples.owners or [])
    if settings.client and (idle := sorted(set(range(len(owners))) - set(owner_of[rows[TRAIN]]))):
        raise InputError(f'client "{owners[idle[0]]}" has no {examples.noun} in the training split')
    preprocessing |= {
        "classes": classes and list(classes),
        "target_scaling": target_scaling and target_scaling.describe(),
    }
    return Dataset(
        train,
        validation,
        test,
        classes,
        {"kind": examples.kind} | preprocessing,
        groups=owner_of[rows[TRAIN]] if owners else None,
        client_names=owners if settings.client else None,
        reading=reading,
    )
