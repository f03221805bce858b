import dataclasses
import math
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from optikit.core.errors import InputError
from optikit.data.samples import Samples
from optikit.federated.models.building import build_module
from optikit.federated.settings import ModelSettings
from optikit.schedule.workload import draw_participants
from tests.federated.support import (
    EDGES,
    TRAINERS,
    assert_same_model,
    assert_same_weights,
    custom,
    make_data,
    train,
)

every_trainer = pytest.mark.parametrize("trainer", TRAINERS)


def plain_module(weights=None):
    module = build_module(ModelSettings(hidden_size=5), (4, 3), 3, seed=0)
    if weights:
        module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return module


def loss_on(module, samples):
    return torch.nn.functional.cross_entropy(
        module(torch.tensor(samples.inputs)), torch.tensor(samples.targets)
    )


def descend(weights, samples, steps):
    """Full-batch gradient descent, written without any of the trainers."""
    module = plain_module(weights)
    for _ in range(steps):
        gradients = torch.autograd.grad(loss_on(module, samples), list(module.parameters()))
        for parameter, gradient in zip(module.parameters(), gradients, strict=True):
            parameter.data -= 0.1 * gradient
    return {name: value.numpy() for name, value in module.state_dict().items()}


def mean(models, counts):
    return {
        name: np.average([model[name] for model in models], axis=0, weights=counts).astype(np.float32)
        for name in models[0]
    }


@every_trainer
def test_one_step_on_full_batches_is_centralised_gradient_descent(trainer):
    trained = train(trainer, global_rounds=5, edge_rounds=1, local_steps=1, batch_size=40)
    assert_same_weights(trained.weights, descend(None, make_data().train, steps=5))


@every_trainer
@pytest.mark.parametrize("share", [1.0, 0.6, 0.01])
def test_the_protocol_worked_by_hand(trainer, share):
    data, cloud = make_data(), None
    samples = [data.train.take(rows) for rows in data.client_rows]
    for taking_part in draw_participants(5, share, 3, seed=0):
        edges, counts = [], []
        for edge in (0, 1):
            members = [samples[client] for client in np.flatnonzero(taking_part) if EDGES[client] == edge]
            if members:
                weights = cloud
                for _ in range(2):
                    weights = mean(
                        [descend(weights, own, steps=3) for own in members], list(map(len, members))
                    )
                edges.append(weights)
                counts.append(sum(map(len, members)))
        cloud = mean(edges, counts)
    assert_same_weights(train(trainer, global_rounds=3, batch_size=40, participation=share).weights, cloud)


@every_trainer
def test_one_edge_round_is_flat_fedavg(trainer):
    assert_same_model(train(trainer, edge_rounds=1), train(trainer, edges=[0] * 5, edge_rounds=1))


@every_trainer
def test_one_edge_is_fedavg_for_more_rounds(trainer):
    nested = train(trainer, edges=[0] * 5, global_rounds=2, edge_rounds=3)
    assert_same_weights(nested.weights, train(trainer, global_rounds=6, edge_rounds=1).weights)


@every_trainer
def test_fedprox_tends_to_fedavg_as_mu_vanishes(trainer):
    plain = train(trainer)
    assert_same_model(train(trainer, proximal_mu=1e-7), plain)
    assert (
        np.abs(train(trainer, proximal_mu=2).weights["head.bias"] - plain.weights["head.bias"]).max() > 1e-3
    )


@every_trainer
def test_optimizer_state_is_reset_every_edge_round(trainer):
    assert_same_model(train(trainer, local_steps=1, optimizer="momentum"), train(trainer, local_steps=1))


@every_trainer
def test_a_short_run_is_a_prefix_of_a_long_one(trainer):
    short, long = (train(trainer, global_rounds=rounds, participation=0.6).curves for rounds in (2, 4))
    assert short == {name: curve[:2] for name, curve in long.items()}


def test_curves_and_test_metrics_describe_the_returned_weights():
    data, trained = make_data(), train("compiled", final=True)
    module = plain_module(trained.weights)
    assert list(trained.curves) == ["train_loss", "validation_loss", "validation_accuracy"]
    assert trained.curves["train_loss"][-1] == pytest.approx(loss_on(module, data.train).item())
    assert trained.curves["validation_loss"][-1] == pytest.approx(loss_on(module, data.validation).item())
    accuracy = np.mean(module(torch.tensor(data.test.inputs)).argmax(1).numpy() == data.test.targets)
    assert trained.test == pytest.approx(
        {"test_loss": loss_on(module, data.test).item(), "test_accuracy": accuracy}
    )
    assert train("compiled").test == {}


def test_regression_is_learned():
    data = make_data([200] * 5, regression=True)
    trained = train("compiled", data, model={"kind": "mlp", "hidden_size": 32}, global_rounds=60, final=True)
    assert set(trained.test) == {"test_loss", "test_r2", "test_mae", "test_rmse"}
    assert trained.curves["validation_r2"][0] < 0.5 < 0.95 < trained.curves["validation_r2"][-1]


@every_trainer
@pytest.mark.filterwarnings("error")
def test_divergence_stops_the_training_and_fills_the_curves(trainer):
    trained = train(trainer, make_data(regression=True), learning_rate=1e4, global_rounds=100_000, final=True)
    for curve in trained.curves.values():
        assert len(curve) == 100_000
        assert np.isnan(curve[5:]).all()
    assert all(map(math.isnan, trained.test.values()))


@pytest.mark.parametrize("trainer", ["batched", "loop"])
def test_the_seed_alone_decides_and_global_state_is_left_alone(trainer):
    model, threads = custom("Noisy"), torch.get_num_threads()
    expected = train(trainer, model=model).curves
    torch.manual_seed(123)
    torch.set_num_threads(3)
    try:
        states = torch.get_rng_state(), random.getstate()
        with torch.no_grad():
            assert train(trainer, model=model).curves == expected
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), states[0])
        assert random.getstate() == states[1]
    finally:
        torch.set_num_threads(threads)
    assert train(trainer, model=model, seed=1).curves != expected


@pytest.mark.parametrize(("trainer", "model"), [("compiled", None), ("batched", custom("Noisy"))])
def test_trainings_in_threads_do_not_disturb_each_other(trainer, model):
    def curves(seed):
        return train(trainer, model=model, seed=seed, global_rounds=4).curves

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(curves, range(3))) == list(map(curves, range(3)))


@every_trainer
@pytest.mark.filterwarnings("error")
def test_read_only_and_strided_arrays_are_taken(trainer):
    data = make_data()
    inputs = np.asfortranarray(data.train.inputs)
    inputs.flags.writeable = data.validation.inputs.flags.writeable = False
    strided = dataclasses.replace(data, train=Samples(inputs, data.train.targets))
    assert train(trainer, strided).curves == train(trainer).curves


def test_memory_stays_flat_over_200_trainings():
    data, held = make_data(), []
    train("compiled", data)
    tracemalloc.start()
    try:
        for seed in range(200):
            train("compiled", data, seed=seed, global_rounds=1, learning_rate=0.01 + seed / 1000)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert min(held[150:]) - min(held[20:70]) < 200_000


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([0, 0, 2, 2, 2], "edge 1 has no clients"),
        ([0, -1, 0, 0, 0], "client 1 is under edge -1"),
        ([0, 1], "the edges hold 2 clients, but the data is dealt to 5"),
    ],
)
def test_a_wrong_topology_is_refused_by_name(edges, message):
    with pytest.raises(InputError, match=message):
        train("compiled", edges=edges)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"client_rows": (np.arange(3), np.arange(0))}, "client 1 has no training samples"),
        ({"client_rows": (np.arange(3), np.array([77]))}, "client 1 holds a row outside the 77"),
        ({"classes": ("a", "b")}, "training targets should be class numbers from 0 to 1"),
        ({"validation": make_data(shape=(4, 2)).validation}, "validation inputs and targets should have"),
        ({"validation": make_data().test.take(np.arange(0))}, "there are no validation samples"),
    ],
)
def test_inconsistent_data_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        train("compiled", dataclasses.replace(make_data(), **change))
