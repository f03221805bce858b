"""The `[training]` and `[reward]` tables of a wireless objective file."""

from typing import Literal

from pydantic import Field

from optikit._settings import Settings
from optikit.federated.settings import TrainingSettings
from optikit.federated.wireless.quantizer import FLOAT_BITS

MAX_STEPS = 10_000

Allocation = Literal["policy", "exact", "equal", "top_frequency", "equal_shares", "random"]


class WirelessTraining(Settings):
    """The rounds, the policy that steers them, and each client's optimizer."""

    global_rounds: int = Field(default=20, ge=1, le=100_000)
    clients_per_round: int = Field(default=10, ge=1, le=10_000)
    policy: str = "fixed"
    allocation: Allocation = "policy"
    local_steps: int = Field(default=5, ge=1, le=MAX_STEPS)  # of the policies "fixed" and "adaquantfl"
    bits: int = Field(default=8, ge=1, le=FLOAT_BITS)  # of "fixed"; 32 sends plain floats
    start_levels: int = Field(default=2, ge=1, le=2**16 - 1)  # of "adaquantfl"
    episodes: int = Field(
        default=1, ge=1, le=10_000
    )  # of "ddpg": trainings in a row, of which the last counts
    bucket_size: int | None = Field(default=None, ge=1, le=2**40)  # weights that share one norm; None for all
    watched_samples: int = Field(default=2048, ge=1, le=10**9)  # on which clients' losses are measured

    batch_size: int = Field(default=32, ge=1, le=1_000_000)
    learning_rate: float = Field(default=0.001, gt=0, le=1e6)
    optimizer: Literal["sgd", "momentum", "adam"] = "adam"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    proximal_mu: float = Field(default=0.0, ge=0, le=1e6)
    trainer: Literal["auto", "compiled", "batched", "loop"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    memory_limit_mb: int = Field(default=1024, ge=1, le=1_000_000)

    def for_trainer(self) -> TrainingSettings:
        return TrainingSettings.parse(self.model_dump(include=set(TrainingSettings.model_fields)))


class RewardSettings(Settings):
    """What a round earns, and the choices open to the controller and to the exact optimum."""

    kind: Literal["bound", "progress"] = "bound"
    loss_drop: float = Field(default=1.8, gt=0, le=1e12)  # f(x0) - f*, half of the paper's A
    horizon: float = Field(default=30.0, ge=1e-9, le=1e12)  # T, the seconds that the whole training may take
    smoothness: float = Field(default=2.0, ge=0, le=1e9)  # L
    energy_weight: float = Field(default=0.0, ge=0, le=1e9)  # the price of a joule
    max_steps: int = Field(default=10, ge=1, le=1_000)
    max_bits: int = Field(default=16, ge=1, lt=FLOAT_BITS)
