import json

import numpy as np
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from .task import INPUTS, simulated_data

app = ServerApp()


def validate(server_round: int, arrays: ArrayRecord) -> MetricRecord:
    inputs, targets = simulated_data(1000)
    return MetricRecord({"loss": float(np.mean((inputs @ arrays.to_numpy_ndarrays()[0] - targets) ** 2))})


@app.main()
def main(grid: Grid, context: Context) -> None:
    strategy, rounds = (
        FedAvg(fraction_evaluate=0, min_available_nodes=4, min_train_nodes=4),
        context.run_config["rounds"],
    )
    result = strategy.start(grid, ArrayRecord([np.zeros(INPUTS)]), rounds, evaluate_fn=validate)

    # The one addition that tuning needs: the loss after each round, on one line.
    losses = [result.evaluate_metrics_serverapp[number]["loss"] for number in range(1, rounds + 1)]
    print("LOSSES", json.dumps(losses), flush=True)
