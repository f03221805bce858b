"""The outcome of scoring one configuration."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optikit.core.errors import InputError
from optikit.core.ranking import Rank, rank_of

_MAX_ERROR_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The outcome of scoring one configuration.

    Args:
        value: The score. None, NaN and the infinities are failures, and are kept as None.
        metrics: Further numbers by name, which limits can bound.
        violation: How far the configuration breaks its limits; 0 if it meets them.
        error: Why it failed.
        curves: Metrics by name, each with one number for each round.

    Attributes:
        feasible: Whether it succeeded and meets its limits.
        rank: A key that sorts feasible results by value, then infeasible ones by violation, then failures.
    """

    value: float | None
    metrics: Mapping[str, float] = field(default_factory=dict)
    violation: float = 0.0
    error: str | None = None
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        value = None if self.value is None else as_float("the value", self.value)
        if self.error is not None or value is None or not math.isfinite(value):
            object.__setattr__(self, "error", self.error or f"the value is {value}")
            value = None
        object.__setattr__(self, "value", value)
        metrics = {str(name): as_float(f"the metric {name}", x) for name, x in self.metrics.items()}
        object.__setattr__(self, "metrics", metrics)
        object.__setattr__(self, "violation", as_float("the violation", self.violation))
        if not self.violation >= 0:
            raise InputError(f"a violation is zero or more, got {self.violation}")

    @property
    def feasible(self) -> bool:
        return self.value is not None and self.violation == 0

    @property
    def rank(self) -> Rank:
        """Sorts the best first: feasible by value, then infeasible by violation, then failed."""
        return rank_of(self.value, self.violation)


def as_evaluation(result: Any) -> Evaluation:
    return result if isinstance(result, Evaluation) else Evaluation(result)


def as_float(what: str, number: Any) -> float:
    """Also of an array, tensor or list that holds one number."""
    if type(number) is float:
        return number
    try:
        inner = _only_item(number)
        if not isinstance(inner, str | bytes):
            return float(inner)
    except OverflowError:
        return math.inf if inner > 0 else -math.inf
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be one number, got {number!r:.60}")


def _only_item(held: Any) -> Any:
    if isinstance(held, list | tuple) and len(held) == 1:
        return _only_item(held[0])
    if hasattr(held, "to_numpy"):  # a series or a frame
        held = held.to_numpy()
    return held.item() if hasattr(held, "item") and math.prod(getattr(held, "shape", ())) == 1 else held


def as_curve(what: str, numbers: Any) -> list[float] | None:
    """A list, tuple or array as floats. None for anything else, which may be one number."""
    if not (isinstance(numbers, list | tuple) or getattr(numbers, "ndim", 0) > 0):
        return None
    if not len(numbers):
        raise InputError(f"{what} is an empty curve")
    return [as_float(f"each round of {what}", number) for number in numbers]


def describe_error(error: BaseException) -> str:
    """An exception as a failure's reason: short, and fit to be stored as UTF-8."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:_MAX_ERROR_LENGTH].encode(errors="backslashreplace").decode()
