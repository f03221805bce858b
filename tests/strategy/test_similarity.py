import pytest

from optikit.core.errors import InputError
from optikit.strategy.nodes import (
    Node,
    NodeScore,
    Scoring,
    goal_closeness,
    resources,
    select_nodes,
    similarity,
)
from tests.strategy.support import strategy

SCORING = Scoring()


def closeness(goal, past, decay=1):
    return goal_closeness(strategy(goal).goals[0], strategy(past).goals[0], decay)


def test_the_worked_values():
    alike = similarity(
        strategy("latency < 15", ["qos", "reroute"]), [strategy("latency < 20", "QoS")], SCORING
    )
    score = NodeScore("n", alike, resources(Node(name="n", cpu=0.4, bandwidth=0.8), SCORING))
    assert closeness("latency < 15", "latency < 20") == pytest.approx(0.71653, abs=5e-6)
    assert alike == pytest.approx(0.60827, abs=5e-6)
    assert score.suitability(0.5) == pytest.approx(0.65413, abs=5e-6)


@pytest.mark.parametrize(
    ("goal", "past", "expected"),
    [
        ("latency < 15", "Latency <= 15", 1),
        ("latency < 15", "latency > 15", 0),
        ("latency < 15", "jitter < 15", 0),
        ("errors <= 0", "errors <= 0", 1),
        ("errors <= 0", "errors <= 1", 0),
        ("rssi > -60", "rssi > -80", 0.71653),
    ],
)
def test_closeness_of_goals(goal, past, expected):
    assert closeness(goal, past) == pytest.approx(expected, abs=5e-6)


def test_the_best_single_past_strategy_counts_and_goals_are_averaged():
    wanted = strategy(["latency < 15", "jitter < 2"], "qos")
    history = [strategy("latency < 15", "reroute"), strategy("energy < 1", "qos")]
    assert similarity(wanted, history, SCORING) == 0.5
    assert similarity(wanted, history, Scoring(action_weight=0.2)) == pytest.approx(0.8 * 0.5)


def test_each_weight_goes_to_its_own_term():
    assert resources(Node(name="n", cpu=0.4, bandwidth=0.8), Scoring(cpu_weight=1)) == 0.6
    assert NodeScore("n", 0.3, 0.9).suitability(1) == 0.3
    assert closeness("a < 10", "a < 15", decay=2) == pytest.approx(0.36788, abs=5e-6)


def test_an_empty_history_has_no_similarity_and_two_idle_strategies_agree():
    assert similarity(strategy(), [], SCORING) == 0
    assert similarity(strategy(), [strategy()], SCORING) == 1


def test_a_node_exactly_at_the_threshold_takes_part():
    assert select_nodes([NodeScore("low", 0.1, 0.69), NodeScore("exact", 0.1, 0.7)], 0.4, 0.5) == [1]


def test_no_suitable_node_is_an_error_that_shows_the_scores():
    with pytest.raises(InputError, match=r"selection_threshold = 0\.9.* b 0\.600, a 0\.250"):
        select_nodes([NodeScore("a", 0, 0.5), NodeScore("b", 0.7, 0.5)], 0.9, 0.5)
