import numpy as np
import pytest

from tests.data.helpers import readings, suggested, vibration, write


def test_long_runs_that_echo_are_a_signal(tmp_path):
    suggestion, dataset = suggested(write(tmp_path / "a.csv", vibration(400)), label="state")
    assert (suggestion.settings["recording"], suggestion.settings["group"]) == (["machine"], "machine")
    assert dataset.summary["recordings"] == 4
    assert "--rows samples changes that" in suggestion.reasons[0]


def test_machines_polled_in_turn_are_separate_recordings(tmp_path):
    header, *rows = (
        [y, {"A": 1, "B": 2}.get(name, name), state] for _, y, name, state in vibration(400, "AB")
    )
    polled = [row for pair in zip(rows[:800], rows[800:], strict=True) for row in pair]
    _, dataset = suggested(write(tmp_path / "a.csv", [header, *polled]), label="state")
    assert (dataset.summary["recordings"], dataset.preprocessing["channels"]) == (4, ["y"])


@pytest.mark.parametrize("sort", [False, True])
def test_independent_rows_are_samples_even_when_sorted_by_label(tmp_path, sort):
    header, *rows = readings(800)
    path = write(tmp_path / "a.csv", [header, *(sorted(rows, key=lambda row: row[3]) if sort else rows)])
    assert suggested(path, label="state")[1].summary["kind"] == "table"


def test_the_user_has_the_last_word(tmp_path):
    path = write(tmp_path / "a.csv", vibration(400))
    assert suggested(path, "samples", label="state")[1].summary["kind"] == "table"
    assert suggested(path, label="state", window=50)[1].preprocessing["window"] == 50


def test_a_label_with_many_numbers_is_a_regression(tmp_path):
    assert suggested(write(tmp_path / "a.csv", readings(100)), label="temp")[1].classes is None


def test_wide_files_without_a_label_are_joined(tmp_path):
    for seed, name in enumerate(["Normal", "Fault-1"]):
        rows = np.random.default_rng(seed).normal(size=(4, 300)).round(2)
        write(tmp_path / f"{name}.csv", [["Index", *range(300)], *([n, *row] for n, row in enumerate(rows))])
    suggestion, dataset = suggested(tmp_path)
    assert suggestion.settings["join_rows"]
    assert dataset.classes == ("Fault-1", "Normal")


@pytest.mark.parametrize(("shift", "kind"), [(0, "signal"), (1, "table")])
def test_long_runs_of_noise_are_a_signal_unless_single_rows_tell_the_label(tmp_path, shift, kind):
    noise = np.random.default_rng(0).normal(size=(2, 2_500)).round(4)
    rows = [[x + shift * label, label] for label, run in enumerate(noise) for x in run]
    assert suggested(write(tmp_path / "a.csv", [["x", "y"], *rows]), label="y")[1].summary["kind"] == kind
