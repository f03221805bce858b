import collections
import itertools

import pytest

import optikit as ok
from optikit.core.randomness import generator


def proposals(optimizer, space, **options):
    return [trial.params for trial in ok.minimize(lambda p: 0, space, optimizer=optimizer, **options).trials]


def test_random_search_scales_its_generators_draws():
    draws = generator(7, "search").random(3)
    assert [p["x"] for p in proposals("random", {"x": ok.Float(10, 20)}, budget=3, seed=7)] == pytest.approx(
        10 + 10 * draws
    )


def test_random_search_draws_all_orders_alike():
    counts = collections.Counter(p["p"] for p in proposals("random", {"p": ok.Permutation(3)}, budget=6000))
    assert len(counts) == 6
    assert all(abs(count - 1000) < 100 for count in counts.values())


def test_a_grid_over_floats_includes_both_ends():
    points = proposals("grid", {"x": ok.Float(0, 1), "y": ok.Float(1, 100, log=True)}, budget=9)
    assert sorted(tuple(p.values()) for p in points) == list(itertools.product([0, 0.5, 1], [1, 10, 100]))


def test_a_grid_visits_a_small_space_once_and_stops():
    space = {"n": ok.Int(1, 4, log=True), "c": ok.Choice(["a", "b"]), "p": ok.Permutation(3), "f": 1}
    result = ok.minimize(lambda p: 0, space, optimizer="grid", budget=100)
    assert len({trial.packed for trial in result.trials}) == len(result.trials) == 48
    assert result.stopped_by == "exhausted"


def test_a_grid_spreads_its_trainings_and_spends_the_rest_on_time():
    space = {"a": ok.Int(0, 100), "p": ok.Permutation(6)}
    objective = ok.LossTimeObjective(space, loss=lambda p: 1, loss_params=["a"], time=lambda p: 1)
    result = ok.minimize(objective, optimizer="grid", budget=50, trainings=5)
    assert collections.Counter(t.params["a"] for t in result.trials) == dict.fromkeys(
        [0, 25, 50, 75, 100], 10
    )


def test_defaults_follow_the_tighter_limit():
    objective = ok.LossTimeObjective({"a": ok.Int(1, 600)}, loss=len, loss_params=["a"], time=len)

    def first_batch(**limits):
        return len(ok.create_optimizer("koa", objective.space, objective=objective, **limits).ask())

    assert first_batch(budget=2000) == first_batch(budget=2000, trainings=600) == 25
    assert first_batch(budget=2000, trainings=32) == first_batch(budget=32) == 8
