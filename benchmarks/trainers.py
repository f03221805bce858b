"""The compiled trainer against the plain loop, pfl-research, torch.compile and the processor's own rate.

    python -m benchmarks.trainers --data accelerometer.csv

docs/results/trainers.md says how to install pfl. Without it, its column is left empty.
"""

import importlib.util
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.fan_work import Work, fan_work, parse_data_path
from benchmarks.progress import Progress, print_table
from optikit.data.samples import Samples
from optikit.federated.models.description import model_cost

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
TURNS = 7
SIGNAL_LENGTH = 2048
Weights = dict[str, np.ndarray]


class Case(NamedTuple):
    model: dict[str, Any]
    rounds: int  # global ones, for the compiled trainer
    reads: int = 1  # how often the first layer multiplies an input by each of its units
    recalls: int = 0  # a recurrent layer's gates
    long: bool = False


def written(name: str, width: int = 32, **settings: Any) -> dict[str, Any]:
    return {"factory": f"benchmarks.user_models:{name}", "hidden_size": width, **settings}


AGAINST_PEERS = {
    "MLP": Case(written("MLP"), 100),
    "LSTM with dropout": Case(written("LSTM", dropout=0.2), 20),
    "CNN with BatchNorm": Case(written("CNN"), 20),
    "built-in RNN": Case({"kind": "rnn"}, 50),
}
HEAVY = {
    "built-in RNN, width 64": Case({"kind": "rnn", "hidden_size": 64}, 20, recalls=1),
    "built-in GRU, width 64": Case({"kind": "gru", "hidden_size": 64}, 8, reads=3, recalls=3),
    "MLP, width 64": Case(written("MLP", 64), 50),
    "MLP, width 256": Case(written("MLP", 256), 10),
    "LSTM with dropout, width 64": Case(written("LSTM", 64, dropout=0.2), 6, reads=4, recalls=4),
    "CNN with BatchNorm, width 64": Case(written("CNN", 64), 8, reads=3),
    "CNN with BatchNorm, 2,048 samples": Case(written("CNN"), 1, reads=3, long=True),
    "pooling CNN, 2,048 samples": Case(written("CNN", options={"size": 9, "pool": 4}), 1, reads=9, long=True),
}


@contextmanager
def process_with(environment: dict[str, str]) -> Iterator[ProcessPoolExecutor]:
    """numba reads its target processor and its cache folder once, when it is imported."""
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


def brief(work: Work) -> Work:
    return work.with_training(global_rounds=1, edge_rounds=2)


def work_of(case: Case, fan: Work) -> Work:
    work = fan.with_model(**case.model).with_training(global_rounds=case.rounds)
    if not case.long:
        return work
    random, clients = np.random.default_rng(0), len(fan.edge_of)

    def noise(count: int) -> Samples:
        inputs = random.standard_normal((count, SIGNAL_LENGTH, 1), np.float32)
        return Samples(inputs, random.integers(fan.data.outputs, size=count))

    rows = tuple(np.arange(16 * clients).reshape(clients, -1))
    data = replace(fan.data, train=noise(16 * clients), client_rows=rows, validation=noise(64), test=noise(1))
    return work._replace(data=data).with_training(edge_rounds=4)


def with_trainer(trainer: str, work: Work) -> tuple[float, Weights]:
    seconds, trained = work.timed(trainer)
    return seconds, trained.weights


def with_torch_compile(work: Work) -> tuple[float, Weights]:
    """The loop, with its module compiled. torch keeps the compiled code from one training to the next."""
    from optikit.federated.trainers.loop import LoopTrainer

    prepare = LoopTrainer._prepare
    with mock.patch.object(
        LoopTrainer, "_prepare", lambda own, data: (prepare(own, data), own.module.compile())
    ):
        return with_trainer("loop", work)


def with_pfl(work: Work) -> tuple[float, Weights]:
    from benchmarks.pfl_baseline import train_with_pfl

    return train_with_pfl(work)


def check_same_weights(train: Callable[[Work], tuple[float, Weights]], work: Work) -> None:
    """Both sides of a ratio must be doing the same training. This also warms each side up."""
    work = work.with_training(global_rounds=1, edge_rounds=1)
    if train is with_pfl:  # it draws masks of its own, and does not average BatchNorm's statistics
        work = work._replace(model=work.model.model_copy(update={"dropout": 0.0}))
    found, expected = train(work)[1], with_trainer("loop", work)[1]
    for name in found:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)


def matrix_product_rate() -> float:
    """FLOP/s of numpy's float32 product, at whichever size suits it best."""
    rates = []
    for size in (256, 512, 1024):
        matrix, repeats = np.ones((size, size), np.float32), 8 * (1024 // size) ** 3
        started = time.process_time()
        for _ in range(repeats):
            matrix @ matrix
        rates.append(2 * size**3 * repeats / (time.process_time() - started))
    return max(rates)


def useful_flops(case: Case, work: Work) -> int:
    """Of one step's products alone: forward, to the weights, and back to all but the samples."""
    (steps, values), width = work.data.input_shape, work.model.hidden_size
    forward = model_cost(work.model, work.data.input_shape, work.data.outputs).multiply_adds
    reading, from_zero_state = case.reads * steps * values * width, case.recalls * width * width
    return 2 * (3 * (forward - from_zero_state) - reading) * work.training.batch_size


def compare(case: Case, fan: Work, *, peers: bool) -> dict[str, float]:
    """Seconds for a client step, from sides that take turns so that all meet the same machine."""
    work, compiled = work_of(case, fan), partial(with_trainer, "compiled")
    short = work.with_training(global_rounds=1, edge_rounds=1 if case.long else work.training.edge_rounds)
    with process_with(AVX2) as avx2:
        sides = {
            "compiled": (compiled, work),
            "avx2": (lambda each: avx2.submit(compiled, each).result(), work),
            "loop": (partial(with_trainer, "loop"), short),
        }
        if peers:
            sides["batched"] = partial(with_trainer, "batched"), work.with_training(global_rounds=3)
            sides["torch.compile"] = with_torch_compile, short
            sides |= {"pfl": (with_pfl, short)} if importlib.util.find_spec("pfl") else {}
        for train, _ in sides.values():
            check_same_weights(train, work)
        turns = [
            {name: train(each)[0] / each.client_steps for name, (train, each) in sides.items()}
            | ({} if peers else {"rate": matrix_product_rate()})
            for _ in range(TURNS)
        ]
    return {name: median(turn[name] for turn in turns) for name in turns[0]}


def first_calls(work: Work) -> list[float]:
    """Seconds for a new process's first, tiny training: with an empty numba cache, then with a full one."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            with process_with({"NUMBA_CACHE_DIR": folder}) as process:
                seconds.append(process.submit(with_trainer, "compiled", brief(work)).result()[0])
    return seconds


def second_thread(work: Work) -> float:
    """How many times faster two threads are than one, by the wall clock."""

    def timed(threads: int) -> tuple[float, Weights]:
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
            started, weights = time.perf_counter(), with_trainer("compiled", work)[1]
        return time.perf_counter() - started, weights

    with_trainer("compiled", brief(work))
    ratios = []
    for _ in range(TURNS):
        (one, expected), (two, found) = timed(1), timed(2)
        np.testing.assert_equal(found, expected)
        ratios.append(one / two)
    return median(ratios)


def step_time(found: dict[str, float], side: str) -> str:
    if side not in found:
        return "-"
    against = "" if side == "loop" else f" ({found['loop'] / found[side]:.1f}x)"
    return f"{1e6 * found[side]:,.{int(found[side] < 1e-4)}f} µs{against}"


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    fan, progress = fan_work(parse_data_path(__doc__)), Progress("trainers")

    sides, rows = ("loop", "pfl", "torch.compile", "batched", "compiled", "avx2"), []
    for name, case in AGAINST_PEERS.items():
        found = progress.measure(name, partial(compare, case, fan, peers=True))
        rows.append([name, *(step_time(found, side) for side in sides)])
    print_table(["Width 32", "Loop", "pfl", "`torch.compile`", "Batched", "Compiled", "For AVX2"], rows)

    rows = []
    for name, case in HEAVY.items():
        found = progress.measure(name, partial(compare, case, fan, peers=False))
        flops = useful_flops(case, work_of(case, fan))
        shares = [f"{flops / found[side] / found['rate']:.0%}" for side in ("compiled", "avx2")]
        times = [step_time(found, side) for side in ("loop", "compiled")]
        rows.append([name, *times, f"{found['rate'] / 1e9:.0f} GFLOP/s", *shares])
    print_table(["Model", "Loop", "Compiled", "Matrix-product rate", "Share of it", "For AVX2"], rows)

    cold, warm = progress.measure("first calls", partial(first_calls, fan))
    print(f"A process's first compiled training starts after {cold:.1f} s, or {warm:.1f} s once cached.")
    for name, case in AGAINST_PEERS.items():
        gain = progress.measure(f"threads {name}", partial(second_thread, work_of(case, fan)))
        print(f"A second thread trains the {name} {gain:.2f} times as fast.")


if __name__ == "__main__":
    main()
