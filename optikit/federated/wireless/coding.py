"""The controller's state (Eq. 19) and action (Eq. 20). Saved controllers rely on every constant here."""

import math

import numpy as np

from optikit.federated.wireless.quantizer import levels_for
from optikit.federated.wireless.system import Action, Observation
from optikit.schedule.wireless import Reals

SHARE_SCALE = 2.0  # of the softmax: one client can get e^4, or 55, times another's share


def state_size(clients_per_round: int) -> int:
    return 6 + 3 * clients_per_round


def action_size(clients_per_round: int) -> int:
    return 2 + 2 * clients_per_round


def encode_state(seen: Observation, *, with_loss: bool) -> Reals:
    """Numbers of about unit size. Clients take their slots by channel gain, the weakest first."""
    system, count = seen.system, len(seen.links.clients)
    last = seen.history[-1] if seen.history else None
    before = last.action if last else Action(1, levels_for(system.reward.max_bits))  # the published start
    slots = np.argsort(last.links.snr, kind="stable") if last else np.arange(count)
    losses = np.array([seen.loss, last.loss_before if last else seen.loss])
    shares = np.full(count, 1 / count) if before.shares is None else np.asarray(before.shares)[slots]
    top = system.radio.max_frequency_mhz
    speeds = (
        np.ones(count) if before.frequencies_mhz is None else np.asarray(before.frequencies_mhz)[slots] / top
    )
    return np.concatenate(
        [
            np.log1p(np.nan_to_num(losses)) if with_loss else np.zeros(2),
            [before.steps / system.reward.max_steps, before.bits / system.reward.max_bits],
            [math.log10(count * system.payload(levels)) / 10 for levels in (None, before.levels)],
            shares,
            speeds - 1,
            np.log(np.sort(seen.links.snr) / 10) / 2,
        ]
    )


def decode_action(outputs: Reals, seen: Observation) -> Action:
    """`outputs` lie in [-1, 1]: steps, bits, then a share and a frequency for each slot."""
    reward, radio, count = seen.system.reward, seen.system.radio, len(seen.links.clients)
    slot_of = np.argsort(np.argsort(seen.links.snr, kind="stable"))
    unit = (outputs + 1) / 2
    steps, bits = (
        round(1 + at * (top - 1)) for at, top in ((unit[0], reward.max_steps), (unit[1], reward.max_bits))
    )
    weights = np.exp(SHARE_SCALE * outputs[2 : 2 + count])
    span = radio.max_frequency_mhz - radio.min_frequency_mhz
    frequencies = radio.min_frequency_mhz + span * unit[2 + count :]
    return Action(steps, levels_for(bits), (weights / weights.sum())[slot_of], frequencies[slot_of])
