"""The `[deployment]` table: timings given as lists, measured in a CSV, or derived from speeds and rates."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from optikit.core.errors import InputError, unknown
from optikit.data import Dataset
from optikit.data.samples import FederatedData
from optikit.data.settings import TextSettings
from optikit.data.timings import read_timings
from optikit.federated.models.description import model_cost
from optikit.federated.models.layers import ModelCost
from optikit.federated.settings import ModelSettings
from optikit.schedule import Deployment
from optikit.schedule.deployment import MAX_CLIENTS

BITS_PER_PARAMETER = 32
PASSES_PER_STEP = 3  # forward, and twice that backward

_Timings = tuple[Annotated[float, Field(ge=0)], ...]
_Rates = tuple[Annotated[float, Field(gt=0)], ...]
_FROM_CSV = ("edge_of", "clients", "edges", "client_names", "edge_names")
_PER_CLIENT = ("step_time", "upload_time", "device_speed", "link_rate")


def step_cost(model: ModelSettings, data: Dataset | FederatedData) -> ModelCost:
    return with_features(model_cost(model, data.input_shape, data.outputs), data.feature_work)


def with_features(model: ModelCost, feature_work: int) -> ModelCost:
    """A step works out each sample's features once, and passes through the model three times."""
    return replace(model, multiply_adds=model.multiply_adds + feature_work // PASSES_PER_STEP)


class DeploymentSettings(TextSettings):
    """One number in place of a list stands for every client or edge."""

    timings: str | None = None  # a CSV with a row for each client
    edge_of: tuple[int, ...] = ()
    clients: int | None = Field(default=None, ge=1, le=MAX_CLIENTS)  # with `edges`, in place of `edge_of`
    edges: int | None = Field(default=None, ge=1, le=MAX_CLIENTS)
    client_names: tuple[str, ...] = ()
    edge_names: tuple[str, ...] = ()
    step_time: _Timings = ()
    upload_time: _Timings = ()
    device_speed: _Rates = ()  # multiply-adds a second
    link_rate: _Rates = ()  # bits a second
    edge_time: Any = 0.0  # also a table by edge name
    cloud_time: float = Field(default=0.0, ge=0)
    capacity: int = Field(default=1, ge=1)  # required, unless the timings are invented
    time_unit: str | None = None
    scale_with_model: bool = True

    displaces: ClassVar = {
        "timings": (*_FROM_CSV, *_PER_CLIENT),
        "edge_of": ("clients", "edges"),
        "clients": ("edge_of",),
        "step_time": ("device_speed",),
        "upload_time": ("link_rate",),
        "device_speed": ("step_time",),
        "link_rate": ("upload_time",),
    }
    paths = ("timings",)

    @field_validator(*_PER_CLIENT, mode="before")
    @classmethod
    def _one_for_all(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @model_validator(mode="after")
    def _capacity_with_timings(self) -> Self:
        if self.has_timings and "capacity" not in self.model_fields_set:
            raise InputError("this key is required", key="capacity")
        return self

    @property
    def has_timings(self) -> bool:
        return any(getattr(self, key) for key in ("timings", *_PER_CLIENT))


class Clock:
    """The deployment for any model and batch size, given the ones that its timings describe."""

    def __init__(self, settings: DeploymentSettings, folder: Path, model: ModelCost, batch_size: int) -> None:
        self._step_work = model.multiply_adds * batch_size
        self._parameters = model.parameters
        self.scales = settings.scale_with_model
        self._digits = 15 if settings.device_speed else 3
        if settings.timings is not None:
            settings = _with_measured(settings, folder / Path(settings.timings).expanduser())
        self.reference = self._build(settings)

    def deployment(self, model: ModelCost, batch_size: int) -> Deployment:
        if not self.scales:
            return self.reference
        # Factors of few digits keep the timings in simple ratios, so that ties stay ties.
        compute = float(f"{model.multiply_adds * batch_size / max(self._step_work, 1):.{self._digits}g}")
        upload = float(f"{model.parameters / self._parameters:.{self._digits}g}")
        return self.reference.scaled(compute=compute, upload=upload)

    def _build(self, settings: DeploymentSettings) -> Deployment:
        edge_of = _topology(settings)
        given = [key for key in _PER_CLIENT if getattr(settings, key)]
        if given not in (["step_time", "upload_time"], ["device_speed", "link_rate"]):
            raise InputError(
                "give step_time and upload_time, or device_speed and link_rate, or a timings file"
            )
        steps, uploads = (_for_each(key, getattr(settings, key), len(edge_of)) for key in given)
        if settings.device_speed:
            if settings.time_unit not in (None, "s"):
                raise InputError('speeds and rates are per second, so the unit is "s"', key="time_unit")
            steps = [PASSES_PER_STEP * self._step_work / speed for speed in steps]
            uploads = [BITS_PER_PARAMETER * self._parameters / rate for rate in uploads]
        return Deployment(
            edge_of,
            steps,
            uploads,
            _edge_times(settings, min(max(edge_of) + 1, MAX_CLIENTS)),
            settings.cloud_time,
            settings.capacity,
            client_names=settings.client_names,
            edge_names=settings.edge_names,
            time_unit=settings.time_unit or ("s" if settings.device_speed else Deployment.time_unit),
        )


def _with_measured(settings: DeploymentSettings, path: Path) -> DeploymentSettings:
    for key in (*_FROM_CSV, *_PER_CLIENT):
        if getattr(settings, key):
            raise InputError("the timings file gives this; leave one of them out", key=key)
    timings = read_timings(path, **settings.model_dump(include=set(TextSettings.model_fields)))
    if timings.unit and settings.time_unit not in (None, timings.unit):
        raise InputError(f'"{settings.time_unit}" here, but "{timings.unit}" in {path}', key="time_unit")
    edges = {name: number for number, name in enumerate(dict.fromkeys(timings.edge_names))}
    measured = {
        "edge_of": tuple(edges[name] for name in timings.edge_names),
        "client_names": timings.client_names,
        "edge_names": tuple(edges),
        "step_time": timings.step_time,
        "upload_time": timings.upload_time,
        "time_unit": settings.time_unit or timings.unit,
    }
    return settings.model_copy(update=measured)


def _topology(settings: DeploymentSettings) -> list[int]:
    if settings.edge_of and (settings.clients or settings.edges):
        raise InputError("give edge_of, or clients and edges, not both")
    if settings.edge_of:
        return list(settings.edge_of)
    clients = settings.clients or len(settings.client_names)
    edges = settings.edges or len(settings.edge_names) or 1
    if not clients:
        raise InputError("give edge_of, or clients and edges, or a timings file")
    if edges > clients:
        raise InputError(
            f"{edges} edges for {clients} clients would leave an edge with no clients", key="edges"
        )
    return [client * edges // clients for client in range(clients)]


def _for_each(key: str, values: tuple[float, ...], clients: int) -> list[float]:
    if len(values) not in (1, clients):
        raise InputError(f"{key} has {len(values)} entries for {clients} clients")
    return list(values) * (clients // len(values))


def _edge_times(settings: DeploymentSettings, edges: int) -> list[Any]:
    times = settings.edge_time
    if isinstance(times, list | tuple):
        if settings.timings and len(times) != edges:
            raise InputError(f"edge_time has {len(times)} entries, but the timings file has {edges} edges")
        return list(times)
    if not isinstance(times, dict):
        return [times] * edges
    for name in times:
        if name not in settings.edge_names:
            raise unknown("edge", name, settings.edge_names, key="edge_time")
    for name in settings.edge_names:
        if name not in times:
            raise InputError(f'no time is given for "{name}"', key="edge_time")
    return [times[name] for name in settings.edge_names]
