import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optikit.federated.asynchronous.rounds import Fleet, train_asynchronous
from optikit.federated.asynchronous.settings import METHODS, AsynchronousSettings
from optikit.federated.settings import ModelSettings
from optikit.strategy.nodes import NodeScore
from tests.federated.support import SIZES, assert_same_weights, make_data
from tests.federated.support import train as train_hierarchically

MODEL = {"kind": "mlp", "hidden_size": 5}
SCORES = [NodeScore(str(at), similarity, 0.5) for at, similarity in enumerate([1, 0.8, 0.1, 0.6, 0])]
FLEET = Fleet(SCORES, [1, 1, 2, 2, 5], [1, 2, 3, 4, 5])
ROUND = 3 * 5 + 5  # of the slowest client
EQUAL = make_data((12,) * 5)


def train(data=EQUAL, fleet=FLEET, *, model=MODEL, seed=0, **settings):
    defaults = {"local_steps": 3, "batch_size": 7, "duration": 4 * ROUND, "checkpoints": 4, "device": "cpu"}
    parsed = AsynchronousSettings.parse(defaults | settings)
    return train_asynchronous(data, fleet, ModelSettings.parse(model), parsed, seed=seed)


def flat_fedavg(data, trainer="compiled", model=MODEL):
    return train_hierarchically(trainer, data, [0] * 5, model=model, global_rounds=4, edge_rounds=1)


def test_fedavg_is_hierarchical_training_with_one_edge_round():
    data = make_data(SIZES)
    outcome, expected = train(data, method="fedavg"), flat_fedavg(data)
    assert_same_weights(outcome.weights, expected.weights)
    assert outcome.curves["validation_loss"] == pytest.approx(expected.curves["validation_loss"], rel=1e-5)
    assert (outcome.curves["elapsed"], outcome.state.uploads) == ([20, 40, 60, 80], [4] * 5)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "semi_async", "micro_batch": 5},
        {"method": "semi_async", "micro_batch": 500},
        {"method": "ssafl*", "micro_batch": 5, "selection": False, "gate": False},
        {"method": "ssafl", "micro_batch": 5, "selection_threshold": 0, "gate_scale": 0, "min_weight": 1},
    ],
)
def test_a_batch_of_all_clients_with_equal_data_is_fedavg(settings):
    assert_same_weights(train(**settings).weights, flat_fedavg(EQUAL).weights)


def test_fedasync_with_one_client_and_full_mixing_is_fedavg():
    alone = {"selection": True, "selection_threshold": 0.75}
    assert_same_weights(
        train(method="fedasync", mixing_rate=1, **alone).weights, train(method="fedavg", **alone).weights
    )


def test_all_trainers_give_one_result():
    compiled, *others = (train(trainer=trainer) for trainer in ("compiled", "batched", "loop"))
    for other in others:
        assert other.state.uploads == compiled.state.uploads
        assert_same_weights(other.weights, compiled.weights)


def test_batch_statistics_are_averaged_so_that_stale_updates_leave_variances_positive():
    model = MODEL | {"batch_norm": True}
    assert_same_weights(
        train(model=model, method="fedavg").weights, flat_fedavg(EQUAL, "batched", model).weights
    )
    stale = train(
        model=model,
        method="ssafl*",
        selection=False,
        gate=False,
        micro_batch=1,
        local_steps=12,
        learning_rate=0.01,
        batch_size=12,
        duration=70,
    )
    variances = np.concatenate([x for name, x in stale.weights.items() if name.endswith("running_var")])
    assert (variances > 0).all()


def test_fast_clients_upload_more_and_the_unselected_not_at_all():
    assert train(method="fedasync").state.uploads == [20, 16, 8, 8, 4]
    assert train(method="fedasync", selection=True).state.uploads == [20, 16, 0, 8, 0]
    assert all(train(method="ssafl", selection=False, gate_scale=0.1).state.uploads)


def test_a_seed_fixes_the_result_and_checkpoints_do_not_touch_it():
    first = train().weights
    assert_same_weights(train(checkpoints=33).weights, first, tolerance=0)
    assert any((train(seed=1).weights[name] != first[name]).any() for name in first)


def test_a_target_ends_the_run_at_the_first_checkpoint_that_meets_it():
    whole = train(method="fedavg").curves
    target = whole["validation_loss"][1]
    assert whole["validation_loss"][0] > target
    stopped = train(method="fedavg", target_loss=target)
    assert stopped.state.stopped_by == "target"
    assert stopped.curves == {name: curve[:2] for name, curve in whole.items()}


def test_a_gate_that_never_opens_ends_in_silence():
    outcome = train(gate_scale=1e6, duration=1e18, patience=2)
    assert (outcome.state.stopped_by, sum(outcome.state.uploads), outcome.curves["elapsed"]) == (
        "silence",
        0,
        [12],
    )


def test_an_endless_duration_ends_with_the_steps():
    outcome = train(method="fedasync", duration=1e18, max_steps=60)
    assert outcome.state.stopped_by == "max_steps"
    assert 10 < sum(outcome.state.uploads) <= 20


def test_divergence_is_reported_quietly(recwarn):
    outcome = train(make_data(regression=True), learning_rate=1e6)
    assert outcome.state.stopped_by == "divergence"
    assert np.isnan(outcome.curves["validation_loss"][-1])
    assert not recwarn


def extremes(*values):
    return st.sampled_from(values)


@given(
    settings=st.fixed_dictionaries(
        {
            "method": extremes(*METHODS),
            "gate": extremes(None, True, False),
            "gate_scale": extremes(0, 0.5, 1e6),
            "micro_batch": extremes(1, 3, 10**9),
            "flush_timeout": extremes(None, 0, 1e18),
            "patience": extremes(1, 10_000),
            "duration": extremes(None, 1e-12, 50, 1e18),
            "mixing_rate": extremes(None, 100),
            "learning_rate": extremes(1e-30, 0.1, 1e6),
        }
    ),
    step_time=st.lists(extremes(1e-9, 0.1, 1e12), min_size=5, max_size=5),
    upload_time=st.lists(extremes(0, 1 / 3, 1e12), min_size=5, max_size=5),
)
def test_no_setting_hangs_a_run(settings, step_time, upload_time):
    outcome = train(fleet=Fleet(SCORES, step_time, upload_time), max_steps=90, **settings)
    assert outcome.curves["uploads"][-1] == sum(outcome.state.uploads) <= 30
    assert outcome.curves["elapsed"] == sorted(outcome.curves["elapsed"])
