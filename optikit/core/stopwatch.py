"""The seconds that work takes, without what a process pays only once."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PAUSES: list[Callable[[], float]] = []  # each tells the seconds so far that are not work, such as compiling


class Stopwatch:
    def __init__(self) -> None:
        self._laps: list[float] = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        started = _now()
        yield
        self._laps.append(max(_now() - started, 0))

    @property
    def seconds(self) -> float:
        """Libraries load and warm up in the first lap, so it counts no more than the longest other."""
        first, *others = self._laps or [0]
        return min(first, max(others, default=first)) + sum(others)


def _now() -> float:
    return time.perf_counter() - sum(pause() for pause in PAUSES)
