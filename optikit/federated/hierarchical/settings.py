"""The `[training]` table of a hierarchical objective file."""

from typing import Annotated

from pydantic import Field

from optikit.config.settings import IN_KEY, VIA_PROTOCOL
from optikit.federated.servers import ServerSettings
from optikit.federated.settings import Rounds


class TrainingSettings(ServerSettings):
    """The rounds of a hierarchical training."""

    global_rounds: Annotated[Rounds, VIA_PROTOCOL] = 100
    edge_rounds: Annotated[int, IN_KEY] = Field(default=15, ge=1, le=10_000)
    participation: Annotated[float, IN_KEY] = Field(default=1.0, gt=0, le=1)

    spelt_out = (
        *ServerSettings.spelt_out, "global_rounds", "edge_rounds", "participation",
    )  # fmt: skip
