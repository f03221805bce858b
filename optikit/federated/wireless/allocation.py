"""From a policy's action to the shares and frequencies that are used."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from optikit._seeds import generator
from optikit.errors import InputError
from optikit.federated.settings import MAX_STEPS
from optikit.federated.wireless.quantizer import checked_levels
from optikit.federated.wireless.settings import Allocation
from optikit.federated.wireless.system import Action, Observation, System
from optikit.schedule.wireless import Reals, shortest_round
from optikit.space.values import whole_number

_ROUNDING = 1e-6  # float32 shares add up to 1 no better


def allocate(rule: Allocation, action: Action, seen: Observation) -> tuple[Reals, Reals]:
    """The shares and frequencies of a checked `action` under `rule`."""
    system, links, radio = seen.system, seen.links, seen.system.radio
    count = len(links.clients)
    equal, top = np.full(count, 1 / count), np.full(count, radio.max_frequency_mhz)
    shares = equal if action.shares is None else np.asarray(action.shares)
    frequencies = top if action.frequencies_mhz is None else np.asarray(action.frequencies_mhz)
    match rule:
        case "policy":
            return shares, frequencies
        case "top_frequency":  # the paper's OCA
            return shares, top
        case "equal_shares":  # OBA
            return equal, frequencies
        case "equal":  # EC
            return equal, top
        case "random":
            random = generator(system.seed, "allocation", len(seen.history))
            lots = 1 - random.random(count)
            return lots / lots.sum(), random.uniform(radio.min_frequency_mhz, radio.max_frequency_mhz, count)
        case "exact":
            solo_uploads = links.upload_times(system.payload(action.levels), 1.0)
            return shortest_round(links.compute_times(action.steps, top), solo_uploads)[1], top


def checked(action: object, system: System) -> Action:
    """A policy's answer with plain numbers and arrays of its own, or an error that says what is wrong."""
    if not isinstance(action, Action):
        raise InputError(f"a policy should return an Action, not {action!r:.60}")
    shares = _for_each_client("shares", action.shares, system)
    if shares is not None and not (shares.min() > 0 and shares.sum() <= 1 + _ROUNDING):
        raise InputError(
            f"shares must be above 0 and add up to at most 1; the least is {shares.min():g}, "
            f"and the sum {shares.sum():g}"
        )
    frequencies = _for_each_client("frequencies_mhz", action.frequencies_mhz, system)
    low, high = system.radio.min_frequency_mhz, system.radio.max_frequency_mhz
    for frequency in () if frequencies is None else (frequencies.min(), frequencies.max()):
        if not low * (1 - _ROUNDING) <= frequency <= high * (1 + _ROUNDING):
            raise InputError(f"frequencies_mhz must be from {low:g} to {high:g}, got {frequency:g}")
    return replace(
        action,
        steps=whole_number("steps", action.steps, least=1, most=MAX_STEPS),
        levels=None if action.levels is None else checked_levels(action.levels),
        shares=None if shares is None else shares / max(shares.sum(), 1),
        frequencies_mhz=None if frequencies is None else np.clip(frequencies, low, high),
    )


def _for_each_client(name: str, values: ArrayLike | None, system: System) -> Reals | None:
    if values is None:
        return None
    try:
        return np.broadcast_to(np.asarray(values, dtype=np.float64), system.clients_per_round)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} should be one number, or one for each of {system.clients_per_round} clients, "
            f"not {values!r:.60}"
        ) from None
