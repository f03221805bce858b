"""The nodes of a network, as its file describes them."""

from typing import Annotated

from pydantic import Field, field_validator

from optikit.config.settings import Settings
from optikit.data.settings import Names, TextSettings
from optikit.schedule.deployment import MAX_CLIENTS
from optikit.strategy.schema import Name, Strategy, check_distinct

Share = Annotated[float, Field(ge=0, le=1)]


class Node(Settings):
    name: Name
    cpu: float = Field(default=0.5, ge=0, le=1)  # the share in use
    bandwidth: float = Field(default=0.5, ge=0, le=1)  # the share that is free
    step_time: float = Field(default=0.01, ge=1e-9, le=1e12)
    upload_time: float = Field(default=0.1, ge=0, le=1e12)
    history: tuple[Strategy, ...] = ()  # past strategies, besides those in the node's records
    similarity: Share | None = None  # stated, in place of the one worked out from the history


class Scoring(Settings):
    """The weights in a node's scores. In each pair, the other term gets the rest."""

    action_weight: Share = 0.5  # gamma 1: actions against goals
    threshold_decay: float = Field(default=1.0, gt=0, le=1e6)  # alpha
    cpu_weight: Share = 0.5  # delta 1: idle processor against free bandwidth


class NetworkFile(TextSettings):
    """With no `nodes`, each one that the records name gets the default resources and timings."""

    records: str | None = None
    conditions: Names = ()  # columns of the records that describe the circumstances, such as the load
    simulated: bool = False
    time_unit: Name = "s"
    nodes: tuple[Node, ...] = Field(default=(), max_length=MAX_CLIENTS)
    scoring: Scoring = Field(default_factory=Scoring)

    @field_validator("nodes")
    @classmethod
    def _distinct_nodes(cls, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        check_distinct(node.name for node in nodes)
        return nodes
