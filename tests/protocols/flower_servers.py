"""Writes flower_servers.json: where Flower's strategies take a model, given the same six updates.

Run it with the Python of an environment that has flwr. It starts no server.
"""

import json
import os
import tempfile
from pathlib import Path

os.environ |= {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_HOME": tempfile.mkdtemp(),
}

import flwr
import numpy as np
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAdagrad, FedAdam, FedAvgM, FedYogi


def reply(weights):
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": 1})})
    return Message(content=content, metadata=Metadata(1, "", 1, 0, "", "", 0.0, 60.0, "train"))


def path_of(strategy, weights, updates):
    path = []
    for number, update in enumerate(updates, start=1):
        strategy.current_arrays = ArrayRecord([weights]) if isinstance(strategy, FedAvgM) else {"0": weights}
        (weights,) = strategy.aggregate_train(number, [reply(weights + update)])[0].to_numpy_ndarrays()
        path.append(weights.round(9).tolist())
    return path


if __name__ == "__main__":
    random = np.random.default_rng(0)
    start, updates = (
        random.normal(size=4).round(3),
        (random.normal(size=(6, 4)) * [1, 0.1, 0.01, 1e-3]).round(5),
    )
    strategies = {
        "momentum": FedAvgM(server_learning_rate=0.1, server_momentum=0.9),
        "adam": FedAdam(eta=0.1),
        "yogi": FedYogi(eta=0.1),
        "adagrad": FedAdagrad(eta=0.1),
    }
    kept = {"flwr": flwr.__version__, "start": start.tolist(), "updates": updates.tolist()}
    kept |= {name: path_of(strategy, start, updates) for name, strategy in strategies.items()}
    Path(__file__).with_suffix(".json").write_text(json.dumps(kept) + "\n")
