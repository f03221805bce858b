"""What the study decided. Servers and clients read the same file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Plan:
    seed: int
    clients: list[str]
    edges: list[str] | None  # each client's; None where they report straight to one server
    priority: list[int]  # each client's rank: the lowest that is waiting uploads first
    invited: int  # clients drawn for a global round
    wanted: int  # of those, how many are waited for
    edge_rounds: int
    learning_rates: list[float]  # by global round; the last one goes on
    local: dict[str, Any]  # the keys of [training] that a client follows
    edge_server: dict[str, Any]
    cloud_server: dict[str, Any]
    average_rounds: int
    step_work: int  # multiply-adds
    data: dict[str, Any]  # how raw samples become the model's inputs

    @classmethod
    def read(cls) -> "Plan":
        return cls(**json.loads((FOLDER / "plan.json").read_text(encoding="utf-8")))

    def edge_of(self, client: int) -> str:
        return self.edges[client] if self.edges else "server"

    def learning_rate(self, rounds_done: int) -> float:
        return self.learning_rates[min(rounds_done, len(self.learning_rates) - 1)]

    def steps(self, samples: int) -> int:
        """A client's steps in one edge round. An epoch is its whole batches."""
        if self.local["local_epochs"] is None:
            return int(self.local["local_steps"])
        return max(1, int(self.local["local_epochs"] * max(1, samples // self.local["batch_size"]) + 0.5))
