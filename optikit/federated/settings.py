"""What to train and how. Every limit here is far above real use, and only stops a slip of the keyboard."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from optikit._settings import Settings
from optikit.errors import InputError

MAX_STEPS = 10_000

Rounds = Annotated[int, Field(ge=1, le=100_000)]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
BatchSize = Annotated[int, Field(ge=1, le=1_000_000)]
LearningRate = Annotated[float, Field(gt=0, le=1e6)]
LocalOptimizer = Literal["sgd", "momentum", "adam"]


class ModelSettings(Settings):
    """A built-in model, or the user's own `torch.nn.Module` from `factory`."""

    kind: Literal["rnn", "gru", "lstm", "mlp", "cnn1d", "cnn2d", "custom"] = "rnn"
    hidden_size: int = Field(default=32, ge=1, le=4096)
    depth: int = Field(default=1, ge=1, le=32)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    batch_norm: bool = False
    factory: str | None = None  # "package.module:function" or "/path/to/file.py:function"
    options: dict[str, Any] = Field(default_factory=dict)  # further arguments of the factory
    version: str | None = None  # the user's word for a change in code that the factory imports

    displaces: ClassVar = {"factory": ("kind",), "kind": ("factory", "options", "version")}
    paths = ("factory",)

    @model_validator(mode="before")
    @classmethod
    def _factory_implies_custom(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("factory") is not None:
            return {"kind": "custom", **values}
        return values

    @model_validator(mode="after")
    def _check_factory(self) -> Self:
        if self.factory is None:
            if self.kind == "custom":
                raise InputError('kind "custom" needs a factory, such as "my_model.py:build"')
            if self.options:
                raise InputError(f'options: only a factory takes options; "{self.kind}" is built in')
        elif self.kind != "custom":
            raise InputError(f'give either kind "{self.kind}" or a factory, not both')
        else:
            place, _, function = self.factory.rpartition(":")
            if not place or not function.isidentifier():
                raise InputError(
                    f'factory: should be "file.py:function" or "module:function", got {self.factory!r:.80}'
                )
        return self


class LocalTraining(Settings):
    """What a trainer needs under any protocol: each client's optimizer, and where the arithmetic runs."""

    local_steps: Steps = 3
    batch_size: BatchSize = 16
    learning_rate: LearningRate = 0.1
    optimizer: LocalOptimizer = "sgd"
    momentum: float = Field(default=0.9, ge=0, lt=1)  # read by the optimizer "momentum" alone
    proximal_mu: float = Field(default=0.0, ge=0, le=1e6)
    trainer: Literal["auto", "compiled", "batched", "loop"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    memory_limit_mb: int = Field(default=1024, ge=1, le=1_000_000)


class TrainingSettings(LocalTraining):
    """The rounds of a hierarchical training."""

    global_rounds: Rounds = 100
    edge_rounds: int = Field(default=15, ge=1, le=10_000)
    participation: float = Field(default=1.0, gt=0, le=1)
