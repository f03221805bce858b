"""Wireless training as a `Loss`. Its key names the steps and bits that are taken, not who chose them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from optikit.cache.table import LossKey, Training
from optikit.core.values import digest_of
from optikit.federated.loss import FederatedLoss
from optikit.federated.scoring import TrainedModel, padded
from optikit.federated.settings import ModelSettings
from optikit.federated.trainers.choice import choose_trainer
from optikit.federated.wireless import Action, Outcome, simulate
from optikit.federated.wireless.clock import RadioSettings
from optikit.federated.wireless.rounds import WIRELESS_VERSION, build_system, train_wireless
from optikit.federated.wireless.settings import RewardSettings, WirelessTraining
from optikit.federated.wireless.simulation import clock_curves, play
from optikit.federated.wireless.steering import PolicyRegistry, Reads, Steering, system_identity
from optikit.federated.wireless.system import System
from optikit.objectives.loss import Request


@dataclass(frozen=True, kw_only=True)
class WirelessKey(LossKey):
    request: Request  # many requests share an entry, and each has its own clock


class Setup(NamedTuple):
    model: ModelSettings
    training: WirelessTraining
    system: System


class WirelessLoss(FederatedLoss[WirelessTraining]):
    protocol = "wireless"

    def __init__(
        self, *parts: Any, radio: RadioSettings, reward: RewardSettings, policies: PolicyRegistry
    ) -> None:
        super().__init__(*parts)
        self.radio, self.reward, self.policies = radio, reward, policies

    def setup(self, params: Mapping[str, Any], seed: int | None = None) -> Setup:
        model, training = self.settings(params)
        return Setup(model, training, self._system(model, training, self.seed if seed is None else seed))

    def key(self, request: Request) -> WirelessKey:
        return WirelessKey(**vars(super().key(request)), request=request)

    def rounds(self, training: WirelessTraining) -> int:
        return training.global_rounds

    def run(self, model: ModelSettings, training: WirelessTraining, seed: int, final: bool) -> TrainedModel:
        system = self._system(model, training, seed)
        steering = self.policies.steering(training, system)
        parts = self.data(seed), model, training, system, steering.start()
        for _ in range(steering.episodes - 1):
            train_wireless(*parts)
        run = train_wireless(*parts, final=final)
        if steering.reads is not Reads.BOTH:
            return run
        return replace(run, curves={**run.curves, **_clock(run.outcomes, training.global_rounds)})

    def depends_on(self, model: ModelSettings, training: WirelessTraining, final: bool) -> Any:
        """What does not vary with the seed. `_work_out_key` adds the choices, which may."""
        return {
            "momentum": None,
            **training.loss_key(),
            "version": WIRELESS_VERSION,
            "trainer": choose_trainer(model, training, self.data()),
            "rounds": training.global_rounds if final else None,  # weights belong to one length
        }

    def curves(self, entry: Training, key: WirelessKey) -> dict[str, list[float]]:
        """The entry's curves for this request, with those of the clock. A shared entry holds no clock."""
        curves = {name: list(curve[: key.rounds]) for name, curve in entry.curves.items()}
        if "round_time" in curves:
            return curves
        return curves | _clock(self.replay(entry, key) or [], key.rounds)

    def replay(self, entry: Training, key: WirelessKey) -> list[Outcome] | None:
        """The rounds again, on the recorded losses. None where the policy might now choose otherwise."""
        _, training, system = self.setup(key.request.params, key.request.seed)
        steering = self.policies.steering(training, system)
        if steering.reads is Reads.BOTH:
            return None
        return play(system, steering.start(), _RecordedLosses(entry.curves), key.rounds, training.allocation)

    def _work_out_key(self, request: Request) -> LossKey:
        key = super()._work_out_key(request)
        _, training, system = self.setup(request.params, request.seed)
        choices = _choices(self.policies.steering(training, system), training, system)
        return replace(key, digest=digest_of([key.digest, choices]))

    def _system(self, model: ModelSettings, training: WirelessTraining, seed: int) -> System:
        return build_system(self.data(seed), model, training, self.radio, self.reward, seed)


def _choices(steering: Steering, training: WirelessTraining, system: System) -> Any:
    """As JSON, what decides each round's steps and levels, and how the levels are applied."""
    bucket = min(system.parameters, system.bucket_size or system.parameters)
    if steering.reads is Reads.LOSS:
        return [steering.identity, bucket]
    if steering.reads is Reads.BOTH:
        episodes = [steering.episodes, training.global_rounds] if steering.episodes > 1 else None
        return [steering.identity, system_identity(system), training.allocation, episodes]
    actions = [each.action for each in simulate(system, steering.start(), rounds=training.global_rounds)]
    runs = [[*choice, len(list(run))] for choice, run in groupby((a.steps, a.levels) for a in actions)]
    runs[-1].pop()  # the last choice holds for any number of rounds, so a longer training answers a shorter
    return [runs, bucket if any(action.levels for action in actions) else None]


def _clock(outcomes: Sequence[Outcome], rounds: int) -> dict[str, list[float]]:
    return {name: padded(curve, rounds) for name, curve in clock_curves(outcomes).items()}


class _RecordedLosses:
    """Stands in for the model: the loop asks for the loss before each round, and then for that after it."""

    def __init__(self, curves: Mapping[str, list[float]]) -> None:
        pairs = zip(curves["loss_before"], curves["loss_after"], strict=True)
        self._losses: Iterator[float] = (loss for pair in pairs for loss in pair)
        self._finished = (not math.isnan(loss) for loss in curves["loss_after"])

    def loss(self, clients: object) -> float:
        return next(self._losses)

    def advance(self, clients: object, action: Action) -> bool:
        return next(self._finished)
