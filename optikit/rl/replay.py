"""The memory of past transitions that an agent learns from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optikit.errors import InputError
from optikit.rl.network import Floats


class Transitions(NamedTuple):
    """One row for each transition."""

    states: Floats
    actions: Floats
    rewards: Floats
    next_states: Floats
    ended: Floats  # 1 where the episode ended, else 0


class Replay:
    """Keeps the newest `capacity` transitions."""

    def __init__(self, state_size: int, action_size: int, capacity: int) -> None:
        self._sizes = (state_size, action_size, 1, state_size, 1)
        ends = np.cumsum(self._sizes).tolist()
        self._columns = [slice(end - size, end) for size, end in zip(self._sizes, ends, strict=True)]
        self._rows = np.zeros((capacity, ends[-1]), np.float32)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(
        self, state: ArrayLike, action: ArrayLike, reward: ArrayLike, next_state: ArrayLike, ended: bool
    ) -> None:
        count = np.size(reward)
        parts = [
            np.reshape(part, (count, -1)) for part in (state, action, reward, next_state, [ended] * count)
        ]
        rows = np.concatenate(parts, axis=1, dtype=np.float32)
        if tuple(part.shape[1] for part in parts) != self._sizes or not np.isfinite(rows).all():
            states, actions = self._sizes[:2]
            raise InputError(f"a transition has states of {states} and an action of {actions} finite numbers")
        rows = rows[-len(self._rows) :]
        self._rows[(self._added + np.arange(len(rows))) % len(self._rows)] = rows
        self._added += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        """Drawn with replacement, so that learning can start from the first transition."""
        rows = self._rows[rng.integers(len(self), size=count)]
        return Transitions(*(rows[:, columns] for columns in self._columns))
