"""An edge's or the cloud's step, taken by Flower's own strategies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAdagrad, FedAdam, FedAvgM, FedYogi

from .plan import Floats
from .records import as_arrays, as_record


class UncorrectedFedAdam(FedAdam):  # type: ignore[misc]
    """As Reddi and others (2021) state it. Flower corrects the rate by a factor that tends to 1."""

    def aggregate_train(self, server_round: float, replies: Iterable[Message]) -> Any:
        return super().aggregate_train(np.inf, replies)


class Server:
    """The last `statistics` weights are only averaged, since a step could take a variance below zero."""

    def __init__(self, rule: Mapping[str, Any], size: int, statistics: int) -> None:
        self._stepped, rate, epsilon = size - statistics, rule["learning_rate"], rule["epsilon"]
        if rule["optimizer"] in ("sgd", "momentum"):  # with a rate of 1 and no momentum, this is FedAvg
            momentum = rule["momentum"] if rule["optimizer"] == "momentum" else 0.0
            self._strategy = FedAvgM(server_learning_rate=rate, server_momentum=momentum)
            return
        if rule["optimizer"] == "adagrad":
            self._strategy = FedAdagrad(eta=rate, tau=epsilon)
        else:
            strategy = UncorrectedFedAdam if rule["optimizer"] == "adam" else FedYogi
            self._strategy = strategy(
                eta=rate, beta_1=rule["momentum"], beta_2=rule["square_decay"], tau=epsilon
            )
        self._strategy.v_t = {"weights": np.full(self._stepped, epsilon**2, np.float32)}  # Flower's is 0

    def step(self, weights: Floats, models: Sequence[Floats], samples: Sequence[int]) -> Floats:
        """The weights that follow, given the models that came of them and the samples behind each."""
        current = {"weights": weights[: self._stepped]}
        self._strategy.current_arrays = as_record(current) if isinstance(self._strategy, FedAvgM) else current
        stepped, _ = self._strategy.aggregate_train(1, list(map(self._as_reply, models, samples)))
        statistics = [model[self._stepped :] for model in models]
        average = np.divide(samples, sum(samples)) @ np.array(statistics)
        return np.concatenate([as_arrays(stepped)["weights"], average], dtype=np.float32)

    def _as_reply(self, model: Floats, samples: int) -> Message:
        arrays, metrics = (
            as_record({"weights": model[: self._stepped]}),
            MetricRecord({"num-examples": samples}),
        )
        return Message(RecordDict({"arrays": arrays, "metrics": metrics}), 0, "train")
