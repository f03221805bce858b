"""The upload gate: a client sends its update only once that is large enough to be worth an upload."""

from statistics import median

from optikit.federated.asynchronous.settings import GateRules


def gate_threshold(base: float, similarity: float, similarity_scale: float) -> float:
    """The less a client has seen of the strategy, the further it must move."""
    return base * (1 + similarity_scale * (1 - similarity))


class Gate:
    """Its base follows the median first update norm, of those clients who have finished a round so far."""

    def __init__(self, rules: GateRules) -> None:
        self.rules = rules
        self._first_norms: dict[int, float] = {}
        self._base = 0.0

    def opens(self, client: int, norm: float, similarity: float) -> bool:
        if client not in self._first_norms:
            self._first_norms[client] = norm
            self._base = self.rules.scale * median(self._first_norms.values())
        # Written so that NaN passes: a divergence must reach the server, not look like convergence.
        return not norm < gate_threshold(self._base, similarity, self.rules.similarity)
