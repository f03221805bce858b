"""Workers on a Dask cluster. They share no disk with the driver, which keeps the store and the loss table."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from optikit.errors import InputError, OptikitError
from optikit.study import tasks
from optikit.study.pool import Worker, WorkerLostError, WorkerPool

try:
    import distributed
except ImportError:
    raise InputError('a cluster needs Dask; in your copy of optikit, run: pip install ".[cluster]"') from None

_CONNECT_SECONDS = 10
_ROLL_CALL_SECONDS = 0.5
_PATIENCE_SECONDS = 5  # before saying that there is no worker


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers there ({error})") from None
    with client:
        yield client


class ClusterWorker(Worker):
    """Tasks are pinned to it. Dask would otherwise move or retry them unseen, and send the data again."""

    def __init__(self, client: Any, address: str) -> None:
        super().__init__()
        self._client, self.address = client, address
        self._future: Any = None
        self._abandoned = False

    @property
    def free(self) -> bool:
        """False while it still runs a task that was given up and could not be stopped."""
        return not self._abandoned or self._future.done()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._abandoned = False
        self._future = self._client.submit(function, *arguments, workers=[self.address], pure=False)
        return self._future

    def result(self, future: Any) -> Any:
        try:
            return future.result(timeout=_CONNECT_SECONDS)
        except (distributed.KilledWorker, CancelledError, OSError):
            raise WorkerLostError from None

    def kill(self) -> None:
        """A thread cannot be stopped, so the worker is restarted, if it has a nanny to do that."""
        self._abandoned = True
        self.installed.clear()
        if not self._future.done():
            with suppress(OSError, ValueError, KeyError, RuntimeError):
                self._client.restart_workers([self.address], timeout=_CONNECT_SECONDS)


class ClusterPool(WorkerPool):
    """One task at a time on each worker process. Workers may come and go."""

    def __init__(self, client: Any, *, timeout: float | None = None, retries: int = 2) -> None:
        if not isinstance(client, distributed.Client):
            raise InputError(f"client must be a distributed.Client, got {client!r:.60}")
        super().__init__(timeout=timeout, retries=retries)
        self._client = client
        self._known: dict[str, ClusterWorker] = {}
        self._next_roll_call = 0.0
        self._complain_at: float | None = time.monotonic() + _PATIENCE_SECONDS

    def workers(self) -> list[Worker]:
        if time.monotonic() >= self._next_roll_call:
            self._call_roll()
        return [worker for worker in self._known.values() if worker.free]

    def close(self) -> None:
        with suppress(OSError, RuntimeError, OptikitError):
            self._client.cancel([job.future for job in self._jobs.values()])
            tokens = [token for token, _ in self._tokens.values()]
            self._client.run(tasks.uninstall, tokens, on_error="ignore")

    def _call_roll(self) -> None:
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            addresses = self._client.nthreads()
        except (OSError, RuntimeError) as error:
            raise OptikitError(
                f"lost the Dask scheduler ({error}); all that finished is stored, so run again to resume"
            ) from None
        self._known = {at: self._known.get(at) or ClusterWorker(self._client, at) for at in sorted(addresses)}
        now = time.monotonic()
        self._next_roll_call = now + _ROLL_CALL_SECONDS
        if addresses:
            self._complain_at = now + _PATIENCE_SECONDS
        elif self._complain_at and now > self._complain_at:
            logging.getLogger("optikit").warning("the Dask cluster has no workers; waiting for one")
            self._complain_at = None
