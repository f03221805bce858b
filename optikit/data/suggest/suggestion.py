"""A `[data]` table in the making."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from optikit.data.splits import SPLITS

Rows = Literal["samples", "signal"]

# Validation is scored after every round, so more held-out samples than this cost time and tell little.
ENOUGH_HELD_OUT = 2_000
_ENOUGH_TRAINING = 100_000
_STEPS = 8
_VALUES_PER_STEP = 16


@dataclass
class Suggestion:
    settings: dict[str, Any]
    reasons: list[str] = field(default_factory=list)

    def offer(self, key: str, value: object, reason: str = "") -> None:
        """Set a key, unless the user has."""
        if key not in self.settings:
            self.settings[key] = value
            self.reasons += [reason] if reason else []

    def offer_windows(self, lengths: Sequence[int], channels: int) -> None:
        """Windows of a few short steps, which a small recurrent network learns quickly."""
        window = _STEPS * 2 ** max(int(math.log2(_VALUES_PER_STEP / channels)), 1)
        while window > _STEPS and len(SPLITS) * window > np.quantile(lengths, 0.1, method="lower"):
            window //= 2
        self.offer("window", window)
        window, total = self.settings["window"], sum(lengths)
        self.offer(
            "steps",
            min((n for n in range(1, 65) if window % n == 0), key=lambda n: abs(math.log(n / _STEPS))),
        )
        self.offer("stride", max(window // 4, total // _ENOUGH_TRAINING, 1))
        if (sparse := round(0.15 * total / ENOUGH_HELD_OUT)) > window:
            self.offer("held_out_stride", sparse)
        self.offer("compression", 4)
