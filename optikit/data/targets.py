"""What is predicted: one class, a class for each of several targets, or numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.data.names import Place, in_order, number_classes, numbered

Heads = Mapping[str, Sequence[str]]  # the classes of each of several targets

_BETWEEN = "\x1f"  # no tidied name holds a control character
_FEWEST_IN_A_STRATUM = 6


def joined(columns: Sequence[NDArray[np.object_]]) -> NDArray[np.object_]:
    """Each item's classes under all the targets, as one label."""
    labels = columns[0]
    for column in columns[1:]:
        labels = labels + _BETWEEN + column
    return labels


def joined_label(names: Sequence[str]) -> str:
    return _BETWEEN.join(names)


@dataclass(frozen=True)
class Classes:
    """Labels as a model learns them. Several targets are 0s and 1s side by side, one for each class."""

    names: tuple[str, ...] | None
    heads: Heads | None
    targets: NDArray[Any]
    strata: NDArray[np.int64]  # what a split keeps in proportion

    @classmethod
    def of(cls, labels: Sequence[str], columns: Sequence[str], place: Callable[[int], Place]) -> "Classes":
        if len(columns) < 2:
            names, numbers = number_classes(labels, place)
            return cls(names, None, numbers, numbers)
        heads, parts = {}, []
        for name, own in zip(columns, zip(*(x.split(_BETWEEN) for x in labels), strict=True), strict=True):
            if len(in_order(own)) == 1:
                raise place(0).error(f'the target "{name}" is "{own[0]}" throughout; leave it out of label')
            heads[name], numbers = number_classes(own, place)
            parts.append(numbers)
        combinations = numbered(labels)[1]
        common = np.median(np.bincount(combinations)) >= _FEWEST_IN_A_STRATUM
        flags = [np.eye(len(own), dtype=np.float32)[x] for own, x in zip(heads.values(), parts, strict=True)]
        return cls(None, heads, np.hstack(flags), combinations if common else parts[0])

    def check_trained(self, in_training: NDArray[np.bool_]) -> None:
        """A split that was given, or that holds whole clients out, may leave a class nothing to learn."""
        if self.names and len(absent := np.setdiff1d(self.targets, self.targets[in_training])):
            raise InputError(
                f'class "{self.names[absent[0]]}" is only among those held out, so it cannot be learnt; '
                "name others with held_out",
                remedy="held_out",
            )


def head_spans(heads: Heads) -> dict[str, slice]:
    """Which of a model's outputs belong to each target."""
    edges = accumulate(map(len, heads.values()), initial=0)
    return {name: slice(*pair) for name, pair in zip(heads, pairwise(edges), strict=True)}


def chosen_classes(outputs: NDArray[Any], heads: Heads | None) -> NDArray[np.int64]:
    """`(samples, targets)` class numbers, from a model's outputs or from a data set's targets."""
    if outputs.ndim == 1:
        return outputs[:, None]
    spans = head_spans(heads).values() if heads else [slice(None)]
    return np.stack([outputs[:, span].argmax(axis=1) for span in spans], axis=1)


def probabilities(logits: NDArray[Any]) -> NDArray[np.float64]:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Answers:
    """A model's outputs, or a data set's targets, as the user wrote them: names, or numbers in their unit."""

    classes: Sequence[str] | None
    heads: Heads | None
    scaling: Mapping[str, Any] | None

    def __call__(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """`(samples,)` for one target, and `(samples, targets)` for several."""
        if names := list(self.heads.values()) if self.heads else [self.classes] if self.classes else None:
            chosen = chosen_classes(outputs, self.heads).T
            answers = np.stack([np.array(own)[at] for own, at in zip(names, chosen, strict=True)], axis=1)
        else:
            answers = (
                outputs * np.array(self.scaling["scale"]) + self.scaling["mean"] if self.scaling else outputs
            )
        return answers[:, 0] if answers.shape[1] == 1 else answers
