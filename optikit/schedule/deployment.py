"""Clients, edge servers, a cloud, and the uplink that the clients share."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optikit.core.errors import InputError
from optikit.core.values import finite_number, whole_number
from optikit.schedule.ticks import to_ticks

MAX_CLIENTS = 10_000


class Ticks(NamedTuple):
    """A deployment as the simulator takes it."""

    clients: NDArray[np.int64]  # three rows: each client's edge, step time and upload time
    edges: NDArray[np.int64]
    cloud: int
    longest: int
    unit: Fraction  # one tick, in the deployment's time unit


@dataclass(frozen=True)
class Deployment:
    """`edge_of`, `step_time` and `upload_time` have one entry for each client; `edge_time` one for each edge.

    `capacity` is the number of uploads that the whole system carries at once.
    """

    edge_of: Sequence[int]
    step_time: Sequence[float]
    upload_time: Sequence[float]
    edge_time: Sequence[float]
    cloud_time: float
    capacity: int
    _: KW_ONLY
    client_names: Sequence[str] = ()
    edge_names: Sequence[str] = ()
    time_unit: str = "time units"

    def __post_init__(self) -> None:
        duration = partial(finite_number, least=0)
        self._keep("edge_of", self._each("edge_of", partial(whole_number, least=0)))
        for field in ("step_time", "upload_time", "edge_time"):
            self._keep(field, self._each(field, duration))
        self._keep("cloud_time", duration("cloud_time", self.cloud_time))
        self._keep("capacity", whole_number("capacity", self.capacity, least=1))
        self._keep("client_names", _names(self.client_names, "client", self.clients))
        self._keep("edge_names", _names(self.edge_names, "edge", len(self.edge_time)))
        self._check_topology()

    @property
    def clients(self) -> int:
        return len(self.edge_of)

    @cached_property
    def ticks(self) -> Ticks:
        count = self.clients
        ticks, unit = to_ticks([*self.step_time, *self.upload_time, *self.edge_time, self.cloud_time])
        clients = np.array([self.edge_of, ticks[:count], ticks[count : 2 * count]], dtype=np.int64)
        return Ticks(clients, np.array(ticks[2 * count : -1], dtype=np.int64), ticks[-1], max(ticks), unit)

    @cached_property
    def ready_order(self) -> NDArray[np.int64]:
        """One row of all clients: edge by edge, and within an edge in the order they finish computing."""
        edge, step, _ = self.ticks.clients
        return np.lexsort((step, edge)).astype(np.int64)[None]

    def scaled(self, *, compute: float = 1, upload: float = 1) -> "Deployment":
        """The same devices with a model that takes this many times as long to train and to send."""
        return replace(
            self,
            step_time=[time * compute for time in self.step_time],
            upload_time=[time * upload for time in self.upload_time],
        )

    def _keep(self, field: str, value: object) -> None:
        object.__setattr__(self, field, value)

    def _each(self, field: str, check: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        values = getattr(self, field)
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"{field} must be a list of numbers, got {values!r:.60}")
        values = list(values)
        if not 1 <= len(values) <= MAX_CLIENTS:
            raise InputError(f"{field} must have 1 to {MAX_CLIENTS:,} entries, got {len(values):,}")
        return tuple(check(f"{field}[{position}]", value) for position, value in enumerate(values))

    def _check_topology(self) -> None:
        for field in ("step_time", "upload_time"):
            if (count := len(getattr(self, field))) != self.clients:
                raise InputError(f"{field} has {count} entries, but edge_of has {self.clients} clients")
        if (last := max(self.edge_of)) >= len(self.edge_time):
            raise InputError(
                f"edge_of names edge {last}, but edge_time has edges 0..{len(self.edge_time) - 1}"
            )
        if idle := set(range(len(self.edge_time))).difference(self.edge_of):
            raise InputError(f'"{self.edge_names[min(idle)]}" has no clients')


def _names(given: Iterable[str], kind: str, count: int) -> tuple[str, ...]:
    names = tuple(map(str, given)) or tuple(f"{kind} {number}" for number in range(count))
    if len(names) != count:
        raise InputError(f"{kind}_names has {len(names)} entries for {count} {kind}s")
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f'{kind}_names: "{name}" is used {uses} times')
    return names
