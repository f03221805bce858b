import math

import numpy as np
import pytest

import optikit as ok
from optikit.objectives.functions import ShiftedFunction
from optikit.optimizers.ddpg import downhill, shortfalls


def test_a_step_worked_by_hand(monkeypatch):
    starts = [{"x": x} for x in (0.1, 0.3, 0.5, 0.9)]
    ddpg = ok.create_optimizer("ddpg", {"x": ok.Float(0, 1)}, budget=12, initial=starts, moves=2, updates=0)
    remembered = []
    monkeypatch.setattr(ddpg.agent, "act", lambda states: np.array([[0.25], [-0.5]]))
    monkeypatch.setattr(ddpg.agent, "remember", lambda *transitions: remembered.append(transitions))
    for _ in range(2):
        batch = ddpg.ask()
        for candidate in batch:
            ddpg.tell(candidate, (candidate.params["x"] - 0.62) ** 2)
    assert [candidate.params["x"] for candidate in batch] == pytest.approx(
        [0.5 + 0.4 * 0.25, 0.5 - 0.4 * 0.5]
    )

    ddpg.ask()
    assert ddpg.position == pytest.approx([0.6])
    assert ddpg.radius == pytest.approx(0.4 * math.exp((1 / 2 - 0.3) / 2))
    before, after = [1, 1, 0, 4 / 12], [1, 1, 0.3 * 0.25 / 0.4, 6 / 12]
    (states, actions, rewards, following), mirrored = remembered
    assert np.hstack([states, following]) == pytest.approx(np.array([before + after] * 2))
    assert (actions.tolist(), rewards.tolist()) == ([[0.25], [-0.5]], pytest.approx([1, -1]))
    assert [*mirrored[0][0], *mirrored[1][0], mirrored[2][0]] == pytest.approx([-1, -1, 0, 4 / 12, -0.25, 1])


def test_the_slope_points_at_the_bottom_of_a_bowl():
    offsets = np.random.default_rng(0).uniform(-1, 1, (12, 2))
    results = [ok.Evaluation(np.sum((offset - [0.3, -0.4]) ** 2)) for offset in offsets]
    assert downhill(offsets, results) == pytest.approx(np.array([0.6, -0.8]) * math.sqrt(2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-300, 1, 8e307])
def test_shortfalls_ignore_the_scale(scale):
    results = [ok.Evaluation(value * scale) for value in (-2, 0, 2)]
    others = [ok.Evaluation(None), ok.Evaluation(-2 * scale, violation=1)]
    assert shortfalls(results + others) == pytest.approx([0, 1, 2, 10, 10])


def test_within_200_evaluations_it_has_learnt_to_go_downhill():
    sphere = ShiftedFunction("sphere", 10, instance=100)
    ddpg = ok.create_optimizer("ddpg", sphere.space, budget=200)
    states = [[1, 1, 0, 0.5], [-1, -1, 0, 0.5]]
    assert np.abs(ddpg.agent.act(states, explore=False)).max() < 0.02
    while batch := ddpg.ask():
        for candidate in batch:
            ddpg.tell(candidate, sphere(candidate.params))
    up, down = ddpg.agent.act(states, explore=False)[:, 0]
    assert up > 0.1
    assert down < -0.1
