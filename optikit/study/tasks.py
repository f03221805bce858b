"""A piece of work, and what happens to it in whichever process runs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import cloudpickle

from optikit.core.errors import InputError
from optikit.core.evaluation import describe_error


@dataclass(eq=False)
class Task:
    """A call of `owner.method(argument)`. The owner holds the data, so it travels once to each worker."""

    owner: Any
    method: Literal["evaluate", "train"]
    argument: Any
    on_result: Callable[["TaskResult"], None]
    crashes: int = 0


@dataclass(frozen=True, slots=True)
class TaskResult:
    result: Any = None
    error: str | None = None
    seconds: float = 0.0
    crashed: bool = False  # the fault lay with the machine, so another try may work


def attempt(owner: Any, method: str, argument: Any) -> TaskResult:
    started = time.perf_counter()
    try:
        return TaskResult(getattr(owner, method)(argument), seconds=time.perf_counter() - started)
    except (Exception, SystemExit) as error:
        crashed = isinstance(error, MemoryError)
        return TaskResult(None, describe_error(error), time.perf_counter() - started, crashed)


def serialize(owner: Any) -> bytes:
    try:
        return cloudpickle.dumps(owner)  # type: ignore[no-any-return]
    except Exception as error:
        raise InputError(
            f"the objective cannot be sent to workers ({describe_error(error)}); "
            "use one worker and no timeout"
        ) from None


# The rest runs in workers.
_owners: dict[str, Any] = {}


def install(token: str, payload: bytes) -> str | None:
    """Keep an owner for the tasks to come. Returns why that failed, if it did."""
    try:
        _owners[token] = cloudpickle.loads(payload)
    except Exception as error:
        return describe_error(error)
    return None


def attempt_installed(token: str, method: str, argument: bytes) -> TaskResult | None:
    """None if this worker was restarted and no longer has the owner."""
    return attempt(_owners[token], method, cloudpickle.loads(argument)) if token in _owners else None


def uninstall(tokens: list[str]) -> None:
    for token in tokens:
        _owners.pop(token, None)
