"""What each method costs the compiled trainer, beside plain FedAvg on the fan.

python -m benchmarks.methods --data accelerometer.csv
"""

from benchmarks.fan_work import fan_work, parse_data_path
from benchmarks.progress import Progress, print_table

ROUNDS, REPEATS = 20, 7
METHODS = {
    **{
        f"{name} at the cloud and the edges": {"server_optimizer": name, "edge_optimizer": name} | rates
        for name, rates in {
            "momentum": {"server_learning_rate": 0.1, "edge_learning_rate": 0.1},
            "adam": {},
            "yogi": {},
            "adagrad": {},
        }.items()
    },
    "SCAFFOLD": {"scaffold": True},
    "weight decay": {"weight_decay": 1e-4},
    "clipping": {"clip_norm": 1},
    "local epochs": {"local_epochs": 0.06},
    "cosine schedule": {"learning_rate_schedule": "cosine"},
    "mean of the last 10 rounds": {"average_rounds": 10},
    "8-bit uploads": {"upload_compression": "quantize"},
    "top 10% with error feedback": {"upload_compression": "top_k"},
}


def steps_of(work):
    """Epochs give each client its own number of steps."""
    steps = work.training.steps(work.data.client_rows)
    return steps * len(work.edge_of) if isinstance(steps, int) else sum(steps)


def ratio(plain, changes):
    """The least time a step of each, from trainings that take turns."""
    pair = plain, plain.with_training(**changes)
    seconds = [[work.timed("compiled")[0] / steps_of(work) for work in pair] for _ in range(REPEATS)]
    fedavg, method = map(min, zip(*seconds, strict=True))
    return method / fedavg


if __name__ == "__main__":
    plain = fan_work(parse_data_path(__doc__)).with_training(global_rounds=ROUNDS, learning_rate=0.05)
    progress = Progress("methods")
    rows = [
        [name, f"{progress.measure(name, lambda changes=changes: ratio(plain, changes)):.2f}x"]
        for name, changes in METHODS.items()
    ]
    print_table(["method", "time over FedAvg's"], rows)
