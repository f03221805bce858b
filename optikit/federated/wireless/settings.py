"""The `[training]` and `[reward]` tables of a wireless objective file."""

from typing import Literal

from pydantic import Field

from optikit._settings import Settings
from optikit.federated.settings import BatchSize, LearningRate, LocalOptimizer, LocalTraining, Rounds, Steps
from optikit.federated.wireless.quantizer import FLOAT_BITS

Allocation = Literal["policy", "exact", "equal", "top_frequency", "equal_shares", "random"]


class WirelessTraining(LocalTraining):
    """The rounds, the policy that steers them, and each client's optimizer."""

    global_rounds: Rounds = 20
    clients_per_round: int = Field(default=10, ge=1, le=10_000)
    policy: str = "fixed"
    allocation: Allocation = "policy"
    local_steps: Steps = 5  # of the policies "fixed" and "adaquantfl"
    bits: int = Field(default=8, ge=1, le=FLOAT_BITS)  # of "fixed"; 32 sends plain floats
    start_levels: int = Field(default=2, ge=1, le=2**16 - 1)  # of "adaquantfl"
    episodes: int = Field(default=1, ge=1, le=10_000)  # of "ddpg": trainings in a row; the last counts
    bucket_size: int | None = Field(default=None, ge=1, le=2**40)  # weights that share one norm; None for all
    watched_samples: int = Field(default=2048, ge=1, le=10**9)  # on which clients' losses are measured

    batch_size: BatchSize = 32
    learning_rate: LearningRate = 0.001
    optimizer: LocalOptimizer = "adam"


class RewardSettings(Settings):
    """What a round earns, and the choices open to the controller and to the exact optimum."""

    kind: Literal["bound", "progress"] = "bound"
    loss_drop: float = Field(default=1.8, gt=0, le=1e12)  # f(x0) - f*, half of the paper's A
    horizon: float = Field(default=30.0, ge=1e-9, le=1e12)  # T, the seconds that the whole training may take
    smoothness: float = Field(default=2.0, ge=0, le=1e9)  # L
    energy_weight: float = Field(default=0.0, ge=0, le=1e9)  # the price of a joule
    max_steps: int = Field(default=10, ge=1, le=1_000)
    max_bits: int = Field(default=16, ge=1, lt=FLOAT_BITS)
