"""Who takes part in each global round. The trainers and the clock share this draw, so they agree."""

import numpy as np
from numpy.typing import NDArray

from optikit.core.randomness import generator


def draw_participants(clients: int, share: float, global_rounds: int, seed: int) -> NDArray[np.bool_]:
    """A `(global_rounds, clients)` mask with the nearest whole number of clients, at least one, in each row.

    Fewer rounds give a prefix of more rounds. An edge none of whose clients is drawn sits that round out.
    """
    count = max(1, int(share * clients + 0.5))
    lots = generator(seed, "participants").random((global_rounds, clients))
    return lots.argsort(axis=1).argsort(axis=1) < count
