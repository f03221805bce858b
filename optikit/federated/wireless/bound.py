"""The convergence bound (Theorem 1), whose negative is the controller's reward (Eq. 21)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optikit.errors import InputError


def convergence_bound(
    *,
    steps: ArrayLike,
    levels: ArrayLike | None,
    round_time: ArrayLike,
    horizon: float,
    loss_drop: float,
    smoothness: float,
    learning_rate: float,
    parameters: int,
    clients: int,
    clients_per_round: int,
) -> Any:
    """The published bound on the least squared gradient norm within `horizon` seconds of such rounds.

    `loss_drop` is the first loss less the least possible. `levels` is None for unquantized updates. With
    buckets, `parameters` is the bucket's size. The first three arguments may be arrays.
    """
    tau, gamma = np.asarray(steps, float), np.asarray(np.inf if levels is None else levels, float)
    if not (tau.min() >= 1 and gamma.min() >= 1 and horizon > 0):
        raise InputError("steps and levels must be at least 1, and horizon above 0")
    if not 1 <= clients_per_round <= clients:
        raise InputError(f"clients_per_round must be from 1 to {clients}, got {clients_per_round}")
    noise = smoothness * learning_rate**2 / clients_per_round
    slowness = 2 * loss_drop * np.asarray(round_time, float) / (horizon * tau)
    drift = (smoothness * learning_rate) ** 2 * (tau - 1) * (2 * tau - 1) / 6
    quantization = noise * parameters * tau / gamma**2
    sampling = noise * (1 + (clients_per_round - 1) / max(clients - 1, 1))
    return slowness + drift + quantization + sampling
