import itertools
from dataclasses import replace

import numpy as np
import pytest

from optikit.federated.wireless import Action, Controller, exact_optimum, simulate
from optikit.federated.wireless.assessment import best_constant
from optikit.federated.wireless.policies import LOCAL, PONE, AdaQuantFL, Constant
from optikit.federated.wireless.simulation import settle
from tests.wireless.support import first_round, make_system

UNEVEN = {"step_cycles": tuple(np.linspace(5e6, 40e6, 13)), "bucket_size": 500, "buffers": 20}
RULES = ["policy", "exact", "equal", "top_frequency", "equal_shares", "random"]


def rewards(system, policy, allocation="policy", rounds=4):
    return np.array([each.reward for each in simulate(system, policy, rounds=rounds, allocation=allocation)])


@pytest.mark.parametrize("energy_weight", [0, 0.03])
def test_no_policy_earns_more_than_the_exact_optimum(energy_weight):
    system = make_system(reward={"energy_weight": energy_weight}, **UNEVEN)
    best = rewards(system, exact_optimum)
    policies = [
        LOCAL,
        PONE,
        Constant(5, 4),
        Controller.untrained(system),
        Controller.untrained(system).online(),
    ]
    for policy, rule in itertools.product(policies, RULES):
        assert (rewards(system, policy, rule) <= best + 1e-12).all()


def test_the_optimum_is_the_best_pair_with_exact_shares():
    system = make_system(**UNEVEN)
    pairs = itertools.product(range(1, 11), range(1, 17))
    each_pair = [rewards(system, Constant(*pair), "exact") for pair in pairs]
    assert rewards(system, exact_optimum) == pytest.approx(np.max(each_pair, axis=0), rel=1e-12)
    for outcome in simulate(system, exact_optimum, rounds=4):
        assert outcome.compute_times + outcome.upload_times == pytest.approx(outcome.time)


@pytest.mark.parametrize("energy_weight", [0, 0.01, 0.1])
def test_no_small_change_improves_the_optimum(energy_weight):
    seen = first_round(make_system(reward={"energy_weight": energy_weight}, **UNEVEN))
    best, random = exact_optimum(seen), np.random.default_rng(0)
    earned = settle(seen, best, "policy", 0).reward
    frequencies = settle(seen, best, "policy", 0).frequencies_mhz
    assert (frequencies.min() < 400) == bool(energy_weight)
    for size in np.geomspace(1e-5, 0.1, 200):
        shares, speeds = np.exp(size * random.standard_normal((2, 10))) * [best.shares, frequencies]
        near = replace(best, shares=shares / shares.sum(), frequencies_mhz=speeds.clip(200, 400))
        assert settle(seen, near, "policy", 0).reward <= earned + 1e-12


def test_with_energy_the_optimum_beats_a_fine_grid_over_two_clients():
    reward = {"energy_weight": 0.2, "max_steps": 4, "max_bits": 5}
    system = make_system(radio={"clients": 2}, reward=reward, step_cycles=(2e7, 5e7))
    seen = first_round(system)
    share, *megahertz = np.meshgrid(np.linspace(0.005, 0.995, 100), *[np.linspace(200, 400, 21)] * 2)
    clients = list(zip(seen.links.step_cycles, seen.links.rates, [share, 1 - share], megahertz, strict=True))

    def on_grid(steps, levels):
        times = [steps * c / (f * 1e6) + system.payload(levels) / (r * s) for c, r, s, f in clients]
        energy = sum(1e-27 * steps * c * (f * 1e6) ** 2 for c, _, _, f in clients)
        return -(system.bound(steps, levels, np.maximum(*times)) + 0.2 * energy).min()

    grid = max(on_grid(steps, 2**bits - 1) for steps in range(1, 5) for bits in range(1, 6))
    assert grid <= settle(seen, exact_optimum(seen), "policy", 0).reward <= grid * 0.99


def test_the_best_constant_action_is_found():
    system = make_system(reward={"max_steps": 9, "max_bits": 5})
    pairs = itertools.product(range(1, 10), range(1, 6))
    best = max(pairs, key=lambda pair: rewards(system, Constant(*pair)).mean())
    found = best_constant(system, 4)
    assert (found.steps, found.bits, found.frequencies_mhz) == (*best, 400)


@pytest.mark.parametrize(
    ("loss", "levels"), [(2, 2), (0.5, 4), (0.4, 5), (50, 1), (1e-300, 65535), (0, 65535), (np.nan, 2)]
)
def test_adaquantfl_follows_the_loss(loss, levels):
    start = first_round(make_system(), loss=2.0)
    seen = replace(start, loss=loss, history=[settle(start, Action(3, 2), "policy", 1.9)])
    action = AdaQuantFL(steps=3, start_levels=2)(seen)
    assert (action.steps, action.levels) == (3, levels)


def test_local_and_pone_are_the_published_baselines():
    seen = first_round(make_system())
    assert [(policy(seen).steps, policy(seen).levels) for policy in (LOCAL, PONE)] == [(5, 255), (1, 255)]
