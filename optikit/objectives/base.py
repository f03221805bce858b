"""What every objective offers, and the one made of a plain function."""

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType
from typing import Any, Self

from optikit.core.errors import InputError
from optikit.core.evaluation import Evaluation, as_evaluation
from optikit.core.values import plain
from optikit.space import Params, Space
from optikit.space.space import as_space


class Objective(ABC):
    """A score over a space. Calling it gives a float, so any sweep tool can use it."""

    cheap = False  # a cheap objective is evaluated in the driver, since a worker would only slow it
    metric_names: tuple[str, ...] | None = None  # where known beforehand, limits are checked against them

    def __init__(self, space: Mapping[str, Any], *, name: str | None = None, version: object = None) -> None:
        self.space = as_space(space)
        self.name = name
        self.version = None if version is None else str(version)

    @abstractmethod
    def evaluate(self, params: Mapping[str, Any]) -> Evaluation:
        """Score one configuration. Exceptions pass through; a study stores them as failures."""

    def __call__(self, params: Mapping[str, Any]) -> float:
        """The value alone, or infinity where there is none."""
        value = self.evaluate(params).value
        return math.inf if value is None else value

    def identity(self) -> dict[str, Any]:
        """What must stay the same, besides the space, for a stored run to go on."""
        return {"objective": self.name or type(self).__qualname__, "version": self.version}

    def with_space(self, space: Space) -> Self:
        other = copy.copy(self)
        other.space = space
        return other


class FunctionObjective(Objective):
    """A function from a dict of parameters to a float, None or an `Evaluation`."""

    def __init__(
        self,
        function: Callable[[Params], Any],
        space: Mapping[str, Any],
        *,
        name: str | None = None,
        version: object = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"the objective must be a function, got {function!r:.60}")
        super().__init__(space, name=name, version=version)
        self.function = function

    def evaluate(self, params: Mapping[str, Any]) -> Evaluation:
        return as_evaluation(self.function(dict(params)))

    def identity(self) -> dict[str, Any]:
        return {"objective": self.name or function_name(self.function), "version": self.version}


def function_name(function: Callable[..., Any]) -> str:
    """A name that tells a user's functions apart. Lambdas all share one, so theirs includes their code."""
    code = getattr(function, "__code__", None)
    if code is None:
        return str(plain(function if isinstance(function, partial) else type(function)))
    if code.co_name != "<lambda>":
        return str(function.__qualname__)
    return f"lambda {hashlib.sha256(repr(_code_parts(code)).encode()).hexdigest()[:8]}"


def _code_parts(code: CodeType) -> list[Any]:
    constants = [_code_parts(item) if isinstance(item, CodeType) else plain(item) for item in code.co_consts]
    return [code.co_code, code.co_names, constants]
