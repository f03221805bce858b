"""Timings that vary, dropouts, deadlines and over-selection, against a simulation written apart."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optikit import InputError
from optikit.schedule import (
    Deployment,
    attendance,
    best_priority,
    bottlenecks,
    lower_bound,
    time_draws,
    timeline,
    total_time,
)
from optikit.schedule.workload import draw_participants

FIXED = Deployment([0, 0, 1, 1, 1], [1, 2, 1, 3, 2], [4, 3, 5, 2, 6], [2, 1], 5, 2)
VARYING = replace(FIXED, step_spread=0.2, upload_spread=[0.3, 0.5, 0.4, 0, 0.5], download_time=1)
ORDER = (2, 0, 1, 4, 3)


def by_events(deployment, priority, edge_rounds, durations, *, members=None, deadline=np.inf, wanted=None):
    """One global round's time and who arrived. `durations(client)` is its lead and upload, or None."""
    members = range(deployment.clients) if members is None else members
    edges = {
        e: [c for c in members if deployment.edge_of[c] == e]
        for e in {deployment.edge_of[c] for c in members}
    }
    begins, closes, done = dict.fromkeys(edges, 0), {}, dict.fromkeys(edges, 0)
    ready, sending, lengths, arrived, now, finish = {}, {}, {}, set(), 0, 0
    while begins or closes:
        now = min(
            [
                *begins.values(),
                *closes.values(),
                *sending.values(),
                *(at for at in ready.values() if at > now),
            ]
        )
        for edge in [edge for edge, at in begins.items() if at == now]:
            closes[edge] = begins.pop(edge) + deadline
            for client in edges[edge]:
                if drawn := durations(client):
                    ready[client], lengths[client] = now + drawn[0], drawn[1]
        for client in [client for client, at in sending.items() if at == now]:
            del sending[client]
            arrived.add((done[deployment.edge_of[client]], client))
        for edge, at in list(closes.items()):
            own = edges[edge]
            enough = sum((done[edge], c) in arrived for c in own) * len(members) >= len(own) * (
                wanted or len(members)
            )
            if at == now or enough or not any(c in ready or c in sending for c in own):
                for client in own:
                    ready.pop(client, None), sending.pop(client, None)
                del closes[edge]
                done[edge] += 1
                finish = max(finish, now + deployment.edge_time[edge])
                if done[edge] < edge_rounds:
                    begins[edge] = now + deployment.edge_time[edge]
        for client in sorted((c for c in ready if ready[c] <= now), key=priority.__getitem__):
            if len(sending) < deployment.capacity:
                del ready[client]
                sending[client] = now + lengths[client]
    return finish + deployment.cloud_time, arrived


@st.composite
def deployments(draw):
    edge_of = sorted({0, *draw(st.lists(st.integers(0, 2), max_size=3))})
    edge_of = [*range(len(edge_of)), *draw(st.lists(st.integers(0, len(edge_of) - 1), max_size=6))]

    def times(least, count=None):
        count = count or len(edge_of)
        return draw(st.lists(st.integers(least, 9), min_size=count, max_size=count))

    parts = edge_of, times(1), times(1), times(0, max(edge_of) + 1), 3, draw(st.integers(1, 4))
    return Deployment(*parts, download_time=times(0)), tuple(draw(st.permutations(range(len(edge_of)))))


@given(
    deployments(),
    st.integers(1, 4),
    st.none() | st.integers(0, 25),
    st.sampled_from([1, 0.5]),
    st.sampled_from([0, 0.5]),
)
def test_deadlines_and_over_selection_are_exact(drawn, edge_rounds, slack, participation, extra):
    deployment, priority = drawn
    cycles = [
        (d + 2 * s, u)
        for d, s, u in zip(
            deployment.download_time, deployment.step_time, deployment.upload_time, strict=True
        )
    ]
    deadline = None if slack is None else min(map(sum, cycles)) + slack
    wanted = max(1, int(participation * deployment.clients + 0.5))
    share = min(1, np.ceil(wanted * (1 + extra)) / deployment.clients)
    terms = {"deadline": deadline or np.inf, "wanted": wanted}
    rounds = [
        by_events(
            deployment,
            priority,
            edge_rounds,
            cycles.__getitem__,
            members=np.flatnonzero(row).tolist(),
            **terms,
        )
        for row in draw_participants(deployment.clients, share, 3, 7)
    ]
    work = deployment, priority, 3, edge_rounds, 2
    options = {"participation": participation, "seed": 7, "deadline": deadline, "over_selection": extra}
    assert total_time(*work, **options) == pytest.approx(sum(time for time, _ in rounds), rel=1e-12)
    assert [set(map(tuple, np.argwhere(each))) for each in attendance(*work, **options)] == [
        who for _, who in rounds
    ]


@given(deployments(), st.sampled_from([1, 0.6]))
def test_both_random_kernels_and_the_timeline_agree(drawn, participation):
    deployment = replace(
        drawn[0], step_spread=0.3, upload_spread=0.5, download_spread=0.2, dropout_probability=0.3
    )
    work, options = (deployment, drawn[1], 1, 3, 2), {"participation": participation, "seed": 2}
    times = time_draws(*work, draws=40, **options)
    assert time_draws(*work, draws=40, deadline=1e9, **options) == pytest.approx(times, rel=1e-12)
    assert max(
        span.end for span in timeline(*work[:2], edge_rounds=3, local_steps=2, **options)
    ) == pytest.approx(times[0])


def test_with_zero_spread_times_are_the_fixed_ones_exactly():
    thirds = FIXED.scaled(compute=1 / 3, upload=0.1)
    still = replace(thirds, step_spread=0, upload_spread=[0] * 5, upload_samples=[[3, 3]] * 5)
    expected = total_time(thirds, ORDER, 100, 12, 2, participation=0.6)
    assert time_draws(still, ORDER, 100, 12, 2, participation=0.6, draws=3).tolist() == [expected] * 3


@pytest.mark.parametrize("deadline", [None, 12])
def test_the_mean_agrees_with_an_independent_simulation(deadline):
    deployment, random = replace(VARYING, dropout_probability=0.1), np.random.default_rng(0)

    def around(mean, spread):
        variance = np.log1p(spread**2)
        return random.lognormal(np.log(mean) - variance / 2, np.sqrt(variance))

    def durations(client):
        upload = around(deployment.upload_time[client], deployment.upload_spread[client])
        return random.random() > 0.1 and (1 + around(2 * deployment.step_time[client], 0.2), upload)

    theirs = [by_events(deployment, ORDER, 3, durations, deadline=deadline or np.inf)[0] for _ in range(2000)]
    ours = time_draws(deployment, ORDER, 1, 3, 2, draws=100_000, deadline=deadline)
    assert ours.mean() == pytest.approx(np.mean(theirs), abs=3 * np.std(theirs) / np.sqrt(2000))
    assert ours.std() == pytest.approx(np.std(theirs), rel=0.07)


@pytest.mark.parametrize(("clients", "draws"), [(15, 2000), (150, 2000), (5000, 30)])
def test_a_round_is_the_maximum_of_exponentials(clients, draws):
    deployment = Deployment.flat([0] * clients, [2] * clients, upload_spread=1, distribution="gamma")
    times, ranks = time_draws(deployment, global_rounds=10, draws=draws), np.arange(1, clients + 1)
    assert times.mean() == pytest.approx(20 * (1 / ranks).sum(), abs=3 * times.std() / np.sqrt(draws))
    assert times.std() == pytest.approx(2 * np.sqrt(10 * (1 / ranks**2).sum()), rel=3.1 / np.sqrt(draws))


def test_a_spread_is_the_deviation_over_a_mean_that_is_kept():
    times = time_draws(Deployment.flat([0], [10], upload_spread=0.5), global_rounds=1, draws=400_000)
    assert (times.mean(), times.std(), np.median(times)) == pytest.approx((10, 5, 10 / 1.25**0.5), rel=0.006)


def test_measured_rounds_are_drawn_whole_and_scale_with_the_model():
    deployment = Deployment.flat([2], [20], step_samples=[[1, 3]], upload_samples=[[30, 10]]).scaled(upload=2)
    assert np.unique(time_draws(deployment, global_rounds=1, draws=50)).tolist() == pytest.approx([23, 61])


def test_measured_links_stay_whole_beside_a_step_that_is_not_measured():
    links = Deployment.flat([0], [20], download_time=2, upload_samples=[[30, 10]], download_samples=[[3, 1]])
    assert np.unique(time_draws(links, global_rounds=1, draws=50)).tolist() == pytest.approx([11, 33])


@pytest.mark.parametrize("uploads", [[6, 8, 13], [3, 7, 11], [5, 9, 14], [2, 7, 20]])
def test_a_measured_round_that_ends_at_the_deadline_counts(uploads):
    deployment = Deployment.flat([2], [np.mean(uploads)], upload_samples=[uploads])
    shares = [attendance(deployment, None, 900, deadline=2 + upload).mean() for upload in uploads]
    assert shares == pytest.approx([1 / 3, 2 / 3, 1], abs=0.04)


def test_no_time_found_lies_below_its_bound():
    busy = Deployment.flat([0] * 3, [2] * 3, capacity=1, upload_spread=0.5)
    found = [best_priority(busy, global_rounds=10, edge_rounds=1, local_steps=1, seed=x) for x in range(3)]
    assert min(best.gap for best in found) == 0


def test_random_timings_of_many_digits_do_not_overflow():
    deployment = Deployment.flat([np.e, 1], [np.pi, 1], upload_spread=0.3)
    work = {"global_rounds": 1000, "local_steps": 5000, "participation": 0.5, "over_selection": 0}
    assert total_time(deployment, **work) == pytest.approx(5e6 * (np.e + 1) / 2, rel=0.05)
    assert total_time(deployment, **work | {"over_selection": 1e308}) == pytest.approx(5e6, rel=0.01)


def test_draws_are_common_to_priorities_and_to_longer_runs():
    roomy = replace(VARYING, capacity=5, dropout_probability=0.2)
    assert time_draws(roomy, ORDER, draws=9).tolist() == time_draws(roomy, draws=20)[:9].tolist()
    assert time_draws(roomy, draws=9, seed=1).tolist() != time_draws(roomy, draws=9).tolist()
    longer = attendance(roomy, None, 500, 4)
    assert np.array_equal(attendance(roomy, ORDER, 7, 4), longer[:7])
    assert longer.mean() == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(("rounds", "edge_rounds"), [(2, 1), (30, 3), (100, 15)])
def test_the_score_is_the_mean_or_a_quantile(rounds, edge_rounds):
    work = VARYING, ORDER, rounds, edge_rounds, 2
    times = time_draws(*work, draws=2000, seed=5)
    assert total_time(*work) == pytest.approx(times.mean(), rel=0.01)
    margin = total_time(*work, quantile=0.95) - total_time(*work)
    assert margin == pytest.approx(np.quantile(times, 0.95) - times.mean(), rel=0.15)
    assert lower_bound(VARYING, global_rounds=rounds, edge_rounds=edge_rounds, local_steps=2) < times.mean()


def test_the_priority_search_optimizes_what_is_asked():
    # Fixed timings send the long upload first, but the shorter one is the likelier to be very long.
    fixed = Deployment.flat([0, 0, 0, 0], [10, 9, 5, 5], capacity=2)
    varying = replace(fixed, upload_spread=[0, 0, 2, 2])
    rounds = {"global_rounds": 50, "edge_rounds": 1, "local_steps": 1}
    tuned_on_fixed, tuned = (best_priority(each, **rounds).priority for each in (fixed, varying))
    fresh = [time_draws(varying, priority, **rounds, seed=9).mean() for priority in (tuned_on_fixed, tuned)]
    assert fresh[1] < 0.97 * fresh[0]
    cautious = best_priority(varying, **rounds, quantile=0.95, effort=15)
    assert cautious.time == total_time(varying, cautious.priority, **rounds, quantile=0.95) > fresh[1]


@pytest.mark.parametrize(
    ("changes", "kind", "name", "saving"),
    [
        ({"step_time": [1, 40, 1]}, "client", "client 1", 200),
        ({"upload_time": [2, 2, 60]}, "link", "client 2", 300),
        ({"capacity": 1}, "uplink", "the shared uplink", 20),
        ({"edge_time": [0, 30]}, "edge", "edge 1", 150),
    ],
)
def test_the_bottleneck_is_named_with_what_relief_saves(changes, kind, name, saving):
    deployment = replace(Deployment([0, 0, 1], [1, 1, 1], [2, 2, 2], [0, 0], 0, 3), **changes)
    first = bottlenecks(deployment, global_rounds=10)[0]
    assert (first.kind, first.name, first.saving) == (kind, name, saving)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"dropout_probability": [0, 0, 1.5, 0, 0]}, {}, r"dropout_probability\[2\] must be at most 1"),
        ({"dropout_probability": -0.1}, {}, "dropout_probability must be at least 0"),
        ({"dropout_probability": 1}, {}, "none would ever train"),
        ({"upload_spread": [0.1, 0.2]}, {}, "upload_spread has 2 entries for 5 clients"),
        ({"step_spread": float("nan")}, {}, "step_spread must be a finite number"),
        ({"step_spread": 1, "step_samples": [[1]] * 5}, {}, "not both"),
        ({}, {"deadline": 4.9}, 'no client can meet a deadline of 4.9: the quickest, "client 0", needs 5'),
        ({"upload_spread": 0.1}, {"deadline": 2}, "no client can meet a deadline"),
        ({}, {"quantile": 95}, "quantile must be above 0 and below 1"),
    ],
)
def test_what_cannot_be_is_refused_by_name(changes, options, message):
    with pytest.raises(InputError, match=message):
        total_time(replace(FIXED, **changes), **options)
