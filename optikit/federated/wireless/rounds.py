"""The loop of rounds: the policy chooses, the clients train, and the clock and the reward take note."""

import math
from collections.abc import Sequence
from typing import Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from optikit.errors import located, unknown
from optikit.federated.wireless.allocation import allocate, checked
from optikit.federated.wireless.settings import Allocation
from optikit.federated.wireless.system import Action, Observation, Outcome, Policy, System
from optikit.space.values import whole_number


class Learner(Protocol):
    """The global model, as far as the loop needs it."""

    def loss(self, clients: NDArray[np.int64]) -> float:
        """The mean of these clients' losses, each on its own data."""

    def advance(self, clients: NDArray[np.int64], action: Action) -> bool:
        """Train one round. False if the model has diverged."""


class NoLearner:
    def loss(self, clients: NDArray[np.int64]) -> float:
        return math.nan

    def advance(self, clients: NDArray[np.int64], action: Action) -> bool:
        return True


def simulate(
    system: System, policy: Policy, *, rounds: int, allocation: Allocation = "policy"
) -> list[Outcome]:
    """Rounds on the clock alone. Nothing is trained, so the policy sees NaN for the loss."""
    return play(system, policy, NoLearner(), whole_number("rounds", rounds, least=1), allocation)


def play(system: System, policy: Policy, learner: Learner, rounds: int, rule: Allocation) -> list[Outcome]:
    """The outcome of each round, up to any in which the model diverges."""
    if rule not in get_args(Allocation):
        raise unknown("allocation", rule, get_args(Allocation))
    history: list[Outcome] = []
    for links in system.rounds(rounds):
        seen = Observation(system, links, learner.loss(links.clients), history)
        with located(f"the policy, in round {len(history) + 1}"):
            action = checked(policy(seen), system)
        if not learner.advance(links.clients, action):
            break
        history.append(settle(seen, action, rule, learner.loss(links.clients)))
    return history


def settle(seen: Observation, action: Action, rule: Allocation, loss_after: float) -> Outcome:
    """What a round costs (Eq. 14 to 17) and earns (Eq. 21, or else the loss's fall in a second)."""
    system, links, payload = seen.system, seen.links, seen.system.payload(action.levels)
    shares, frequencies = allocate(rule, action, seen)
    computing, uploading = links.compute_times(action.steps, frequencies), links.upload_times(payload, shares)
    time = float((computing + uploading).max())
    energy = links.energy(action.steps, frequencies, system.radio.capacitance)
    if system.reward.kind == "progress":
        earned = (seen.loss - loss_after) / time
    else:
        earned = -float(system.bound(action.steps, action.levels, time))
    return Outcome(
        links=links,
        action=action,
        shares=shares,
        frequencies_mhz=frequencies,
        compute_times=computing,
        upload_times=uploading,
        time=time,
        bits_sent=payload * len(links.clients),
        energy=energy,
        loss_before=seen.loss,
        loss_after=loss_after,
        reward=earned - system.reward.energy_weight * energy,
    )


def clock_curves(outcomes: Sequence[Outcome]) -> dict[str, list[float]]:
    """One number for each round, of all that depends on the radio."""
    return {
        "round_time": [each.time for each in outcomes],
        "bits_sent": [float(each.bits_sent) for each in outcomes],
        "energy": [each.energy for each in outcomes],
        "reward": [each.reward for each in outcomes],
        "frequency_mhz": [float(each.frequencies_mhz.mean()) for each in outcomes],
        "weakest_share": [float(each.shares[each.links.snr.argmin()]) for each in outcomes],
    }
