"""Time for a client step, and peak memory, from 15 to 1,500 clients.

    python -m benchmarks.scaling_clients --data accelerometer.csv

Every size is the `fan` federation repeated: each client has its own copy of a fan client's samples, and each
group of 15 its own three edges. So the data grows with the clients, and a step is the same work at any size.
"""

import resource
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.fan_work import Work, fan_work, parse_data_path
from benchmarks.progress import Progress, print_table
from benchmarks.trainers import brief, process_with

COPIES = (1, 10, 100)
# A trainer, its model, and the edge rounds for 1,500 clients. Fewer clients run as many steps in all.
CASES = {"compiled RNN": ("compiled", "rnn", 60), "batched GRU": ("batched", "gru", 5)}


def repeated(fan: Work, copies: int) -> Work:
    samples, edges = len(fan.data.train), max(fan.edge_of) + 1
    data = replace(
        fan.data,
        train=fan.data.train.take(np.tile(np.arange(samples), copies)),
        client_rows=tuple(rows + copy * samples for copy in range(copies) for rows in fan.data.client_rows),
    )
    return fan._replace(
        data=data, edge_of=tuple(e + copy * edges for copy in range(copies) for e in fan.edge_of)
    )


def measure_size(fan: Work, case: str, copies: int) -> dict[str, float]:
    trainer, kind, edge_rounds = CASES[case]
    fan = fan.with_model(kind=kind)
    brief(fan).timed(trainer)  # imports and compilation
    per_global_round = min(edge_rounds, fan.training.edge_rounds)
    global_rounds = edge_rounds // per_global_round * COPIES[-1] // copies
    work = repeated(fan, copies).with_training(global_rounds=global_rounds, edge_rounds=per_global_round)
    return {
        "clients": len(work.edge_of),
        "step": work.timed(trainer)[0] / work.client_steps,
        "data": work.data.train.inputs.nbytes / 2**20,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,  # Linux counts in KiB
    }


def measure_case(fan: Work, case: str) -> list[dict[str, float]]:
    """Sizes take three turns, each in a process of its own, so that the peak memory is that size's."""
    turns = {copies: [] for copies in COPIES}
    for copies in COPIES * 3:
        with process_with({"OMP_NUM_THREADS": "1"}) as process:
            turns[copies].append(process.submit(measure_size, fan, case, copies).result())
    return [
        found[0]
        | {
            "step": float(np.mean([each["step"] for each in found])),
            "peak": max(each["peak"] for each in found),
        }
        for found in turns.values()
    ]


def main() -> None:
    fan, progress, rows = fan_work(parse_data_path(__doc__)), Progress("scaling_clients"), []
    for case in CASES:
        sizes = progress.measure(case, partial(measure_case, fan, case))
        for size in sizes:
            step = [f"{size['step'] * 1e6:.1f} µs", f"{size['step'] / sizes[0]['step']:.2f}x"]
            rows.append(
                [case, f"{size['clients']:,}", *step, f"{size['data']:,.0f} MB", f"{size['peak']:,.0f} MB"]
            )
    print_table(
        ["Trainer", "Clients", "One client step", "Against 15 clients", "Samples", "Peak memory"], rows
    )


if __name__ == "__main__":
    main()
