"""What would flatter a model is left out, split by time, or named in a warning."""

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import load, suggested, unscaled

CAUSES = ["heat", "power", "wear"]


def saved(tmp_path, frame):
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def failures(rows=5_000):
    """Machines that fail for one of three causes. Five rows disagree with their label."""
    rng = np.random.default_rng(0)
    cause = rng.choice(["none", *CAUSES], rows, p=[0.964, 0.012, 0.012, 0.012])
    failed = (cause != "none").astype(int)
    failed[[*np.flatnonzero(failed)[:2], *np.flatnonzero(1 - failed)[:3]]] ^= 1
    honest = {"torque": rng.normal(failed, 1), "grade": rng.choice(list("LMH"), rows)}
    honest["night"] = (rng.random(rows) < 0.1 + 0.5 * failed).astype(int)
    return pd.DataFrame(honest | {"failed": failed}), cause


@pytest.mark.parametrize(
    "leak",
    [
        lambda cause: {"cause": cause},
        lambda cause: {"code": pd.factorize(cause)[0] * 10},
        lambda cause: {name: (cause == name).astype(int) for name in CAUSES},
        lambda cause: {name: cause != name for name in CAUSES},
        lambda cause: {"downtime": (cause != "none") * np.linspace(1, 9, len(cause))},
        lambda cause: {},
    ],
)
def test_columns_that_nearly_restate_the_label_are_named_and_no_others(tmp_path, leak):
    frame, cause = failures()
    frame = frame.assign(**leak(cause))
    warnings = " ".join(load(saved(tmp_path, frame), label="failed").summary["warnings"])
    assert [name for name in frame if f'"{name}"' in warnings] == list(leak(cause))


def test_the_label_is_pointed_out_where_it_is_coarser_or_in_another_unit(tmp_path):
    frame, cause = failures()
    path = saved(tmp_path, frame.assign(cause=cause, pound_feet=(frame["torque"] * 0.7376).round(3)))
    assert 'column "failed"' in load(path, label="cause").summary["warnings"][0]
    assert 'column "pound_feet"' in load(path, label="torque", task="regression").summary["warnings"][0]


def test_a_channel_that_restates_the_label_is_pointed_out(tmp_path):
    frame = pd.DataFrame({"x": np.sin(np.arange(400)), "state": np.repeat(["ok", "worn"], 200)})
    path = saved(tmp_path, frame.assign(alarm=np.repeat([0, 1], 200)))
    assert 'column "alarm"' in load(path, label="state", window=8).summary["warnings"][0]


def log(runs, *, drifting=True):
    """`line` grows with the row, but for a wobble that keeps it from being taken for an index."""
    rng, occupied = np.random.default_rng(0), np.repeat(np.arange(len(runs)) % 2, runs)
    noise = rng.normal(size=len(occupied))
    line = np.arange(len(occupied)) + 2 * rng.normal(size=len(occupied))
    return pd.DataFrame({"co2": noise.cumsum() if drifting else noise, "line": line, "occupied": occupied})


@pytest.mark.parametrize("runs", [(600, 3, 8, 2, 250), (40, 30, 50, 20, 60, 45), (600, 150, 3, 200, 250)])
def test_a_slow_log_is_split_by_time(tmp_path, runs):
    path = saved(tmp_path, log(runs))
    suggestion, dataset = suggested(path, label="occupied")
    assert suggestion.settings["split"] == "time"
    assert not dataset.summary["warnings"]
    train, test = (unscaled(dataset, s)[getattr(dataset, s).targets == 0, 1] for s in ("train", "test"))
    assert train.max() < test.min()
    assert 'split = "time"' in load(path, label="occupied").summary["warnings"][0]


@pytest.mark.parametrize(
    ("frame", "given", "split"),
    [
        (log((600, 3, 8, 2, 250), drifting=False).drop(columns="line"), {"label": "occupied"}, "time"),
        (log((300, 300)), {"label": "co2"}, "time"),
        (log((300, 300)), {"label": "occupied", "rows": "samples"}, "time"),
        (log((600, 3, 8, 2, 250)), {"label": "occupied", "split": "random"}, "random"),
        (log((600, 3, 8, 2, 250)).sample(frac=1, random_state=0), {"label": "occupied"}, None),
        (log((60, 60)).sample(frac=1, random_state=0).sort_values("occupied"), {"label": "occupied"}, None),
        (log((300, 300)).sort_values("co2"), {"label": "co2"}, None),
    ],
)
def test_a_log_is_told_from_a_sorted_table(tmp_path, frame, given, split):
    assert suggested(saved(tmp_path, frame), **given)[0].settings.get("split") == split


def test_machines_that_run_to_failure_are_held_out_whole(tmp_path):
    frame = log([40] * 8).assign(unit=np.arange(320) // 40, life=np.tile(np.arange(40, 0, -1), 8) * 1.5)
    dataset = suggested(saved(tmp_path, frame), label="life", task="regression", client="unit")[1]
    assert len(dataset.client_names) == 6


DAYS = 45_292.25 + np.arange(120) / 24
WRITTEN = pd.Timestamp("1899-12-30") + pd.to_timedelta(DAYS, "D")
SHUFFLED = np.random.default_rng(1).permutation(120)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("measured", DAYS),
        ("measured", DAYS[::-1]),
        ("measured", np.tile(DAYS[:40], 3)),
        ("Date", np.floor(DAYS)[SHUFFLED]),
        ("logged_at", DAYS[SHUFFLED]),
        ("SampleDate", DAYS[SHUFFLED] + 693_960),
        ("measured", np.rint((DAYS - 25_569) * 86_400)),
        ("Timestamp (ms)", np.rint((DAYS[SHUFFLED] - 25_569) * 86_400_000)),
        ("date", WRITTEN.strftime("%Y%m%d")[SHUFFLED]),
        ("Time (s)", np.arange(120) / 4),
        ("measured", WRITTEN.strftime("%d.%m.%Y")),
        ("measured", WRITTEN.strftime("%b %d, %Y")),
        ("measured", WRITTEN),
    ],
)
def test_dates_are_no_input_however_they_are_saved(tmp_path, name, cells):
    frame = failures(120)[0].assign(failed=np.arange(120) % 2)
    expected = load(saved(tmp_path, frame), label="failed").fingerprint
    dataset = load(saved(tmp_path, frame.assign(**{name: cells})), label="failed")
    assert dataset.fingerprint == expected
    assert f'"{name}"' in dataset.summary["dropped"][0]


def test_measurements_stay_and_those_in_doubt_are_named(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"measured": DAYS[SHUFFLED], "cycle time": rng.normal(52_000, 900, 120)})
    frame = frame.assign(T=np.repeat(rng.normal(20, 1, 20), 6), firmware=["1.2.10", "1.3.11"] * 60)
    dataset = load(saved(tmp_path, frame.assign(failed=rng.integers(2, size=120))), label="failed")
    assert dataset.preprocessing["numeric"] == ["cycle time", "measured", "T"]
    assert list(dataset.preprocessing["categories"]) == ["firmware"]
    assert 'in "measured" may be dates' in dataset.summary["warnings"][0]
