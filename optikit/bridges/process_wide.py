"""Turns at what all threads share: the warning filters, Optuna's verbosity and SciPy's default generators."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def alone_and_silent() -> Iterator[None]:
    """Two threads that each saved and restored such state would leave the other's in place for good."""
    with _lock, warnings.catch_warnings(action="ignore"):
        yield


def _renew_lock() -> None:
    """A forked child lacks the thread that held it."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
