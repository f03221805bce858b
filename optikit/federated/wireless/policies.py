"""The policies that follow a rule. They leave the band in equal shares and processors at full speed."""

import math
from dataclasses import dataclass

from optikit.federated.wireless.quantizer import levels_for
from optikit.federated.wireless.system import Action, Observation

_MAX_ADAPTED_LEVELS = 2**16 - 1


@dataclass(frozen=True)
class Constant:
    steps: int
    bits: int

    def __call__(self, seen: Observation) -> Action:
        return Action(self.steps, levels_for(self.bits))


LOCAL, PONE = Constant(steps=5, bits=8), Constant(steps=1, bits=8)


@dataclass(frozen=True)
class AdaQuantFL:
    """Levels grow with the square root of how far the loss has fallen (Jhunjhunwala and others, 2021)."""

    steps: int
    start_levels: int

    def __call__(self, seen: Observation) -> Action:
        first = seen.history[0].loss_before if seen.history else seen.loss
        fall = first / seen.loss if seen.loss else math.inf
        levels = self.start_levels * (1 if math.isnan(fall) else math.sqrt(fall))
        return Action(self.steps, max(1, math.ceil(min(levels, _MAX_ADAPTED_LEVELS))))
