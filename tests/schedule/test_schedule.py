import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optikit import InputError
from optikit.schedule import Deployment, best_priority, lower_bound, rule_priority, timeline, total_time
from optikit.schedule.workload import draw_participants
from tests.schedule.by_ticks import time_by_ticks

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())
SMALL = {
    "edge_of": [0, 0, 1],
    "step_time": [1, 2, 1],
    "upload_time": [4, 3, 5],
    "edge_time": [2, 2],
    "cloud_time": 5,
    "capacity": 2,
}


@st.composite
def schedules(draw, most_clients=9):
    clients = draw(st.integers(1, most_clients))
    edges = draw(st.integers(1, clients))

    def whole(count, low, high):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    timings = {
        "edge_of": draw(st.permutations([*range(edges), *whole(clients - edges, 0, edges - 1)])),
        "step_time": whole(clients, 0, 4),
        "upload_time": whole(clients, 1, 8),
        "edge_time": whole(edges, 0, 3),
        "cloud_time": draw(st.integers(0, 5)),
        "capacity": draw(st.integers(1, clients)),
    }
    rounds = dict(zip(("global_rounds", "edge_rounds", "local_steps"), whole(3, 1, 4), strict=True))
    return timings, tuple(draw(st.permutations(range(clients)))), rounds


def random_deployment(clients, edges, capacity, seed=0):
    rng = np.random.default_rng(seed)
    steps, uploads = rng.integers(1, 6, clients), rng.integers(1, 12, clients)
    return Deployment(np.arange(clients) % edges, steps, uploads, [2] * edges, 3, capacity)


def test_known_totals():
    for case in CASES:
        rounds = {key: case[key] for key in ("global_rounds", "edge_rounds", "local_steps")}
        time = total_time(Deployment(**case["deployment"]), priority=case["priority"], **rounds)
        assert time == pytest.approx(case["total_time"], rel=1e-12), case


@settings(max_examples=300)
@given(schedules())
def test_agrees_with_the_tick_simulator_and_respects_the_bound(schedule):
    timings, priority, rounds = schedule
    time = total_time(Deployment(**timings), priority, **rounds)
    assert time == time_by_ticks(timings, priority, **rounds)
    all_uploads = rounds["edge_rounds"] * sum(timings["upload_time"]) / timings["capacity"]
    assert rounds["global_rounds"] * all_uploads <= lower_bound(Deployment(**timings), **rounds) <= time


def test_agrees_with_the_tick_simulator_beyond_64_clients():
    deployment = random_deployment(150, 7, 11)
    priority = tuple(np.random.default_rng(1).permutation(150).tolist())
    assert total_time(deployment, priority, 1, 3, 2) == time_by_ticks(vars(deployment), priority, 1, 3, 2)


@given(schedules(), st.sampled_from([0.2, 0.5, 0.8]), st.integers(0, 3))
def test_only_the_drawn_clients_take_time(schedule, share, seed):
    timings, priority, rounds = schedule
    drawn = draw_participants(len(priority), share, rounds["global_rounds"], seed)
    time = total_time(Deployment(**timings), priority, **rounds, participation=share, seed=seed)
    assert time == time_by_ticks(timings, priority, **rounds, taking_part=drawn)
    assert lower_bound(Deployment(**timings), **rounds, participation=share, seed=seed) <= time


@given(schedules(), st.sampled_from([0.1, 1 / 3, 1 / 7, 1e-9, 1e12, np.pi]))
def test_a_change_of_time_unit_keeps_the_order(schedule, unit):
    timings, priority, rounds = schedule
    scaled = {key: np.multiply(x, unit).tolist() if key.endswith("time") else x for key, x in timings.items()}
    expected = unit * total_time(Deployment(**timings), priority, **rounds)
    assert total_time(Deployment(**scaled), priority, **rounds) == pytest.approx(expected, rel=1e-12)


@given(schedules())
def test_priority_changes_nothing_when_all_can_upload_at_once(schedule):
    timings, priority, rounds = schedule
    roomy = Deployment(**{**timings, "capacity": len(priority)})
    assert (
        total_time(roomy, priority, **rounds) == total_time(roomy, **rounds) == lower_bound(roomy, **rounds)
    )


def test_of_three_ready_at_once_the_two_of_lowest_rank_start():
    deployment = Deployment([0, 0, 0], [1, 1, 1], [4, 3, 5], [2], 1, capacity=2)
    spans = timeline(deployment, (2, 0, 1), edge_rounds=1, local_steps=1)
    assert [(s.activity, s.name, s.start, s.end) for s in spans if s.activity != "compute"] == [
        ("wait", "client 0", 1, 4),
        ("upload", "client 1", 1, 4),
        ("upload", "client 2", 1, 6),
        ("upload", "client 0", 4, 8),
        ("edge", "edge 0", 8, 10),
        ("cloud", "cloud", 10, 11),
    ]


@given(schedules())
def test_a_timeline_keeps_to_capacity_and_ends_with_its_round(schedule):
    timings, priority, rounds = schedule
    deployment, rounds = Deployment(**timings), {key: rounds[key] for key in ("edge_rounds", "local_steps")}
    spans = timeline(deployment, priority, **rounds)
    uploads = [span for span in spans if span.activity == "upload"]
    assert len(uploads) == len(priority) * rounds["edge_rounds"]
    for upload in uploads:
        assert sum(other.start <= upload.start < other.end for other in uploads) <= timings["capacity"]
    assert max(span.end for span in spans) == total_time(deployment, priority, 1, **rounds)


@pytest.mark.parametrize(("clients", "seed"), [(1, 0), (3, 0), (5, 1), (6, 2), (7, 3), (8, 4)])
def test_best_priority_is_the_brute_force_optimum(clients, seed):
    deployment = random_deployment(clients, min(clients, 3), 2, seed)
    best = best_priority(deployment, global_rounds=10, edge_rounds=4, local_steps=2)
    shortest = min(total_time(deployment, p, 10, 4, 2) for p in itertools.permutations(range(clients)))
    assert best.time == total_time(deployment, best.priority, 10, 4, 2) == shortest
    assert best.optimal
    assert best.gap == shortest / best.lower_bound - 1


def test_best_priority_beats_the_rules_on_a_thousand_clients():
    deployment = random_deployment(1000, 20, 60)
    best = best_priority(deployment, global_rounds=10, edge_rounds=4, local_steps=2, effort=100)
    rules = ("given", "slowest_first", "shortest_upload_first")
    assert best.time < min(
        total_time(deployment, rule_priority(deployment, rule), 10, 4, 2) for rule in rules
    )
    assert best.lower_bound <= best.time == total_time(deployment, best.priority, 10, 4, 2)


def test_rules_give_each_clients_rank():
    assert rule_priority(Deployment(**SMALL), "slowest_first") == (1, 0, 2)
    assert rule_priority(Deployment(**SMALL), "longest_upload_first") == (1, 2, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"capacity": 0}, "capacity must be at least 1"),
        ({"capacity": 1.5}, "capacity must be a whole number"),
        ({"edge_time": [2, 2, 2]}, '"edge 2" has no clients'),
        ({"edge_of": [0, 0, 2]}, "edge_of names edge 2"),
        ({"step_time": [1, 2]}, "step_time has 2 entries"),
        ({"upload_time": [4, -3, 5]}, r"upload_time\[1\] must be at least 0"),
        ({"upload_time": [4, float("nan"), 5]}, r"upload_time\[1\] must be a finite number"),
        ({"client_names": ["a", "b", "a"]}, '"a" is used 2 times'),
        ({"edge_of": [0] * 10_001}, "1 to 10,000 entries"),
    ],
)
def test_a_wrong_deployment_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        Deployment(**{**SMALL, **change})


@pytest.mark.parametrize(
    "priority", [(0, 0, 1), (1, 2, 3), (0, 1), (0.5, 1, 2), (-1, 0, 1), (2**70, 0, 1), "012"]
)
def test_a_priority_must_be_a_permutation(priority):
    with pytest.raises(InputError, match=r"priority: must be a permutation of 0\.\.2"):
        total_time(Deployment(**SMALL), priority)


def test_ticks_cannot_overflow():
    awkward = replace(Deployment(**SMALL), step_time=[np.pi, np.e, 5**0.5])
    with pytest.raises(InputError, match="too long to simulate exactly"):
        total_time(awkward, edge_rounds=10**6, local_steps=10**6)
