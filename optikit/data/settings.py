"""The `[data]` and `[partition]` tables of an objective file."""

import codecs
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from optikit.config.settings import IN_KEY, KeyedSettings, Settings
from optikit.core.errors import InputError

_ONE_OR_SEVERAL = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)

Names = Annotated[tuple[str, ...], _ONE_OR_SEVERAL]
Task = Literal["classification", "regression"]


class TextSettings(Settings):
    """How a CSV file is written. Each key is needed only where the file itself leaves doubt."""

    encoding: str = "utf-8-sig"
    separator: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    header_row: int | None = Field(None, ge=0, le=10_000)  # 0: the file has no header
    skip_rows: Annotated[tuple[PositiveInt, ...], _ONE_OR_SEVERAL] = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise InputError(f'unknown encoding "{name}"; usual ones are utf-8, cp1252 and utf-16') from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name

    @field_validator("separator")
    @classmethod
    def _usable_separator(cls, mark: str | None) -> str | None:
        if mark is not None and (mark in '"\r\n\0' or not mark.isascii()):
            raise InputError(f"{mark!r} cannot separate cells")
        return mark


class SimulationSettings(Settings):
    """Simulated bearing vibration: one recording for each machine and condition."""

    machines: int = Field(15, ge=1, le=1_000)
    seconds: float = Field(3.0, gt=0, le=600)
    noise: float = Field(1.0, ge=0, le=1_000)
    seed: int = Field(0, ge=0)


_RIVALS = (
    ("label", "label_from", "labels"),
    ("group", "client"),
    ("simulation", "path", "url"),
    ("window", "categorical"),
)
_NEEDS = {"url": "sha256", "rates": "rate"} | dict.fromkeys(
    ("simulation", "recording", "steps", "stride", "held_out_stride", "join_rows", "rate"), "window"
)


class DataSettings(TextSettings):
    """Where the data is and how it becomes samples. With `window` it is a signal; without, rows or images."""

    path: str | None = None
    files: str | None = None
    url: Names = ()  # one address, or several to try in turn
    sha256: str | None = Field(None, pattern=r"^[0-9a-fA-F]{64}$")
    simulation: SimulationSettings | None = None

    task: Task = "classification"
    label: str | None = None
    label_from: Literal["file", "prefix", "folder"] | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    columns: Names = ()
    ignore: Names = ()
    categorical: Names = ()
    recording: Names = ()
    group: str | None = None
    client: str | None = None

    window: PositiveInt | None = None
    steps: PositiveInt | None = None
    stride: PositiveInt | None = None
    held_out_stride: PositiveInt | None = None
    join_rows: bool = False
    rate: PositiveFloat | None = None
    rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    image_size: int = Field(32, ge=4, le=1024)

    split: Literal["time", "random"] | None = None
    validation: float = Field(0.15, gt=0, lt=1)
    test: float = Field(0.15, gt=0, lt=1)
    compression: float = Field(0.0, ge=0, le=1e6)
    drop_bad: bool = False
    drop_duplicates: bool = True

    displaces: ClassVar = {key: rivals for rivals in _RIVALS for key in rivals}
    paths = ("path",)

    @field_validator("url")
    @classmethod
    def _web_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        if wrong := [url for url in urls if not url.startswith(("https://", "http://"))]:
            raise InputError(f'"{wrong[0]}" should start with https://; a local file belongs in path')
        return urls

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for rivals in _RIVALS:
            if len(given := [key for key in rivals if getattr(self, key)]) > 1:
                raise InputError(f"give {given[0]} or {given[1]}, not both")
        for key, needed in _NEEDS.items():
            if getattr(self, key) and not getattr(self, needed):
                raise InputError(f"{key} needs {needed} too")
        if self.validation + self.test >= 1:
            raise InputError("validation and test are shares that must add up to less than 1")
        if self.window and self.steps and self.window % self.steps:
            raise InputError(f"a window of {self.window} samples does not divide into {self.steps} steps")
        return self

    @property
    def owner(self) -> str | None:
        """The column that says which group or client a sample comes from."""
        return self.client or self.group


class PartitionSettings(KeyedSettings):
    """How the training samples are dealt out to clients."""

    kind: Annotated[Literal["iid", "dirichlet", "group", "column", "nway"], IN_KEY] = "iid"
    alpha: Annotated[float, IN_KEY] = Field(0.5, ge=1e-6, le=1e9)
    ways: Annotated[PositiveInt, IN_KEY] = 2
    shots: Annotated[PositiveInt | None, IN_KEY] = None
    imbalance: Annotated[float, IN_KEY] = Field(
        1.0, ge=1, le=1e6
    )  # the largest client's share over the smallest's
    sizes: Annotated[tuple[Annotated[float, Field(ge=1e-9, le=1e12)], ...], IN_KEY] = ()

    spelt_out = (
        "kind", "alpha", "ways", "shots", "imbalance", "sizes",
    )  # fmt: skip

    displaces: ClassVar = {
        "kind": ("alpha", "ways", "shots"),
        "sizes": ("imbalance",),
        "imbalance": ("sizes",),
    }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        # Compared with the default, so that settings survive being dumped whole and parsed again.
        for key, kind in {"alpha": "dirichlet", "ways": "nway", "shots": "nway"}.items():
            if self.kind != kind and getattr(self, key) != type(self).model_fields[key].default:
                raise InputError(f'{key} belongs to kind = "{kind}", not "{self.kind}"')
        if self.sizes and self.imbalance != 1:
            raise InputError("give sizes or imbalance, not both")
        if (self.sizes or self.imbalance != 1) and (self.kind == "column" or self.shots):
            fixed_by = "shots" if self.shots else 'kind = "column"'
            raise InputError(f"{fixed_by} already fixes each client's size; leave out sizes and imbalance")
        return self
