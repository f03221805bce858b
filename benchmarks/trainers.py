"""The compiled and batched trainers against the plain loop and pfl-research, on one core.

    python -m benchmarks.trainers --data accelerometer.csv

docs/training.md says how to install pfl. Without it, its column is left empty.
"""

import importlib.util
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from statistics import mean
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.fan_work import Work, fan_work, parse_data_path
from benchmarks.progress import Progress, print_table
from optikit.federated.models.description import model_cost

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
ROUNDS_BY_WIDTH = {16: 15, 32: 100, 64: 15}  # the slow sides take minutes, so only one training is whole
MODELS = {
    "GRU": {"kind": "gru"},
    "user-written MLP": {"factory": "benchmarks.user_mlp:Classifier"},
    "RNN": {"kind": "rnn"},
    "MLP": {"kind": "mlp"},
    "LSTM": {"kind": "lstm"},
    "1-D CNN": {"kind": "cnn1d"},
}


@contextmanager
def process_with(environment: dict[str, str]) -> Iterator[ProcessPoolExecutor]:
    """numba reads its target processor and its cache folder once, when it is imported."""
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


def seconds_of(work: Work, trainer: str) -> float:
    return work.timed(trainer)[0]


def brief(work: Work) -> Work:
    return work.with_training(global_rounds=1, edge_rounds=2)


def matrix_product_rate() -> float:
    """FLOP/s of numpy's float32 product over a second, at whichever size suits it best."""
    rates = []
    for size in (256, 512, 1024):
        matrix, repeats = np.ones((size, size), np.float32), 8 * (1024 // size) ** 3
        started = time.process_time()
        for _ in range(repeats):
            matrix @ matrix
        rates.append(2 * size**3 * repeats / (time.process_time() - started))
    return max(rates)


def useful_flops(work: Work) -> int:
    """Of the steps' products alone: forward, to the weights, and back to all but the samples."""
    (steps, values), width = work.data.input_shape, work.model.hidden_size
    forward = model_cost(work.model, work.data.input_shape, work.data.outputs).multiply_adds
    reading, from_zero_state = steps * values * width, width * width
    return 2 * (3 * (forward - from_zero_state) - reading) * work.training.batch_size * work.client_steps


def pfl_seconds(work: Work) -> float | None:
    if not importlib.util.find_spec("pfl"):
        return None
    from benchmarks.pfl_baseline import train_with_pfl

    check_same_weights(train_with_pfl(brief(work))[1], brief(work))
    return train_with_pfl(work)[0]


def check_same_weights(weights: dict[str, np.ndarray], work: Work) -> None:
    """Both sides of a ratio must be doing the same training."""
    for name, expected in work.timed("loop")[1].weights.items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-4, err_msg=name)


def compare_rnn(work: Work) -> dict[str, float | None]:
    """The fast sides run before, between and after the slow ones, so that all meet the same machine."""
    check_same_weights(brief(work).timed("compiled")[1].weights, brief(work))
    fast = {"compiled": [], "avx2": [], "rate": []}
    with process_with(AVX2) as avx2:
        avx2.submit(seconds_of, brief(work), "compiled").result()

        def sample_fast_sides() -> None:
            for _ in range(2):
                fast["compiled"].append(seconds_of(work, "compiled"))
                fast["avx2"].append(avx2.submit(seconds_of, work, "compiled").result())
            fast["rate"].append(matrix_product_rate())

        sample_fast_sides()
        loop = seconds_of(work, "loop")
        sample_fast_sides()
        pfl = pfl_seconds(work)
        sample_fast_sides()
    return {"loop": loop, "pfl": pfl} | {name: mean(values) for name, values in fast.items()}


def compare_model(work: Work) -> dict[str, float]:
    """Microseconds for a client step, from trainers that take turns."""
    rounds = {"loop": 1, "batched": 5} | (
        {"compiled": 20} if work.model.kind in ("rnn", "gru", "mlp") else {}
    )
    for trainer in rounds:
        check_same_weights(brief(work).timed(trainer)[1].weights, brief(work))
    works = {trainer: work.with_training(global_rounds=count) for trainer, count in rounds.items()}
    turns = [
        {name: seconds_of(each, name) / each.client_steps for name, each in works.items()} for _ in range(5)
    ]
    return {trainer: 1e6 * mean(turn[trainer] for turn in turns) for trainer in rounds}


def first_calls(work: Work) -> list[float]:
    """Seconds for a new process's first, tiny training: with an empty numba cache, then with a full one."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            with process_with({"NUMBA_CACHE_DIR": folder}) as process:
                seconds.append(process.submit(seconds_of, brief(work), "compiled").result())
    return seconds


def rnn_row(work: Work, found: dict[str, float]) -> list[object]:
    def against(fast: str) -> str:
        return " / ".join(
            f"{found[slow] / found[fast]:.0f}x" if found[slow] else "-" for slow in ("loop", "pfl")
        )

    seconds = [f"{found[name]:.3g} s" if found[name] else "-" for name in ("loop", "pfl", "compiled")]
    share = (
        f"{useful_flops(work) / found['compiled'] / found['rate']:.0%} of {found['rate'] / 1e9:.0f} GFLOP/s"
    )
    return [
        work.model.hidden_size,
        work.training.global_rounds,
        *seconds,
        against("compiled"),
        against("avx2"),
        share,
    ]


def model_row(name: str, found: dict[str, float]) -> list[str]:
    faster = [
        f"{found[trainer]:.0f} µs ({found['loop'] / found[trainer]:.1f}x)" if trainer in found else "-"
        for trainer in ("batched", "compiled")
    ]
    return [name, f"{found['loop']:.0f} µs", *faster]


def main() -> None:
    fan, progress = fan_work(parse_data_path(__doc__)), Progress("trainers")
    import torch

    torch.set_num_threads(1)
    threadpool_limits(1)

    works = [
        fan.with_model(hidden_size=width).with_training(global_rounds=n)
        for width, n in ROUNDS_BY_WIDTH.items()
    ]
    header = ["Width", "Global rounds", "Loop", "pfl", "Compiled", "Against loop / pfl", "The same for AVX2"]
    rows = [
        rnn_row(work, progress.measure(f"rnn {work.model.hidden_size}", partial(compare_rnn, work)))
        for work in works
    ]
    print_table([*header, "Share of the matrix-product rate"], rows)

    rows = [
        model_row(name, progress.measure(name, partial(compare_model, fan.with_model(**model))))
        for name, model in MODELS.items()
    ]
    print_table(["One client step, width 32", "Loop", "Batched", "Compiled"], rows)

    cold, warm = progress.measure("first calls", partial(first_calls, fan))
    print(f"A process's first compiled training starts after {cold:.1f} s, or {warm:.1f} s once cached.")


if __name__ == "__main__":
    main()
