"""Data as rigs save it."""

from pathlib import PurePath

import numpy as np
import pytest

from optikit.core.errors import InputError
from optikit.data import Dataset
from optikit.data.fields import likely_pattern, read_fields
from optikit.data.suggest import suggest
from tests.data.helpers import (
    cycles,
    everything,
    load,
    readings,
    refusal,
    suggested,
    unscaled,
    vibration,
    write,
)

FIELDS = "{state}_{speed}hz_load{load}"


def named_files(folder, suffix=".csv"):
    """Each value tells its file's speed and load."""
    folder.mkdir(exist_ok=True)
    for state in ("ok", "inner_race"):
        for speed, load_ in ((20, 30), (30, 70), (40, 70)):
            values = 100 * speed + load_ + np.sin(np.arange(60) * len(state)).round(2) / 4
            path = folder / f"{state}_{speed}hz_load{load_}{suffix}"
            np.save(path, values) if suffix == ".npy" else write(path, [["x"], *values[:, None]])
    return folder


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_fields_are_labels_clients_and_numbers_to_predict(tmp_path, suffix):
    folder = named_files(tmp_path, suffix)
    dataset = load(folder, fields=FIELDS, label="state", client="speed", window=10)
    assert (dataset.classes, dataset.client_names) == (("inner_race", "ok"), ("20", "30", "40"))
    assert np.array_equal(unscaled(dataset, "train")[:, 0, 0] // 1000 - 2, dataset.groups)
    both = load(folder, fields=FIELDS, label=["speed", "load"], task="regression", window=10)
    scaling = both.preprocessing["target_scaling"]
    told = (both.test.targets * scaling["scale"] + scaling["mean"]) @ [100, 1]
    assert told == pytest.approx(unscaled(both, "test")[:, 0, 0], abs=0.3)


def test_fields_may_be_folders_and_a_name_that_does_not_fit_is_named(tmp_path):
    assert read_fields("{site}/*-{run}", PurePath("2024/North/a-7.csv")) == {"site": "North", "run": "7"}
    with pytest.raises(InputError, match="may be read as"):
        read_fields("{state}_{site}", PurePath("inner_race_north.csv"))
    write(named_files(tmp_path) / "notes.csv", [["x"], [1]])
    assert "notes.csv: the name does not fit" in refusal(tmp_path, fields=FIELDS, label="state", window=10)


def test_one_class_a_file_gets_a_warning_with_a_pattern_that_works(tmp_path):
    (warning,) = load(named_files(tmp_path), window=10).summary["warnings"]
    pattern = likely_pattern([path.stem for path in tmp_path.iterdir()])
    assert f'fields = "{pattern}"' in warning
    assert load(tmp_path, window=10, fields=pattern, label="label").classes == ("inner_race", "ok")
    assert not load(tmp_path, window=10, label_from="file").summary["warnings"]
    assert likely_pattern(["30hz-worn", "40hz-worn", "30hz-ok", "40hz-ok"]) == "{field1}-{label}"


def test_cycles_are_found_and_keep_each_channels_own_rate(tmp_path):
    settings = suggest(cycles(tmp_path), {"label": ["1", "2"]}).settings
    dataset = load(tmp_path, **settings)
    assert settings["label_file"] == "profile.txt"
    assert (dataset.preprocessing["channels"], dataset.preprocessing["lengths"]) == (["PS1", "TS1"], [40, 8])
    assert dataset.heads == {"1": ["3", "100"], "2": ["0", "1", "2"]}
    assert np.array_equal(dataset.test.inputs[:, 0, 0] > 0, dataset.test.targets[:, 1] == 1)
    assert "description.txt" in dataset.summary["dropped"][0]
    assert load(tmp_path, label_file="profile.txt", label="2").input_shape == (8, 2)


def test_a_cycle_that_is_missing_or_broken_is_named(tmp_path):
    settings = {"label_file": "profile.txt", "label": "1"}
    rows = (cycles(tmp_path) / "TS1.txt").read_text().splitlines()
    (tmp_path / "TS1.txt").write_text("\n".join(rows[1:]))
    assert "TS1.txt: has 59 cycles, and PS1.txt has 60" in refusal(tmp_path, **settings)
    (tmp_path / "TS1.txt").write_text("\n".join([*rows[:4], rows[4].rpartition("\t")[0], *rows[5:]]))
    assert 'TS1.txt: row 5: column "8" is empty' in refusal(tmp_path, **settings)
    assert sum(load(tmp_path, **settings, drop_bad=True).summary["samples"].values()) == 59


def test_a_given_split_stays_and_what_it_lacks_comes_out_of_train(tmp_path):
    header, *rows = readings()
    rows = [[n, *row[1:], "Test" if n >= 32 else "train"] for n, row in enumerate(rows)]
    path = write(tmp_path / "a.csv", [[*header, "fold"], *rows])
    dataset = load(path, label="state", split_by="fold", columns=["temp"])
    assert sorted(unscaled(dataset, "test")[:, 0].round()) == list(range(32, 40))
    assert len(everything(dataset)) == 40
    rows[3][-1] = "dev"
    write(path, [[*header, "fold"], *rows])
    assert 'row 5: split_by finds "dev"' in refusal(path, label="state", split_by="fold")


def test_arrays_that_come_split_stay_so(tmp_path):
    inputs, targets = np.arange(60.0).reshape(30, 2), np.arange(30) % 2
    np.savez(
        tmp_path / "a", X_train=inputs[:24], y_train=targets[:24], X_test=inputs[24:], y_test=targets[24:]
    )
    assert unscaled(load(tmp_path / "a.npz"), "test") == pytest.approx(inputs[24:], abs=1e-4)


@pytest.mark.parametrize("window", [{}, {"window": 10}])
def test_whole_clients_are_held_out(tmp_path, window):
    path = write(tmp_path / "a.csv", vibration(40, "ABCDE"))
    settings = {"label": "state", "client": "machine", "columns": ["x"], **window}

    def machines(dataset, split):
        return {"ABCDE"[int(x + 1) // 2000] for x in unscaled(dataset, split).ravel()}

    drawn = load(path, **settings, split="client")
    each = [machines(drawn, split) for split in ("train", "validation", "test")]
    assert (list(map(len, each)), len(set.union(*each))) == ([3, 1, 1], 5)
    assert set(drawn.client_names) == each[0]
    named = load(path, **settings, held_out={"test": "b"})
    assert (machines(named, "test"), named.client_names) == ({"B"}, tuple("ACDE"))
    assert machines(named, "validation") == set("ACDE")
    assert 'unknown client "F"' in refusal(path, **settings, held_out={"test": "F"})


def test_unscaled_inputs_pass_as_they_are(tmp_path):
    path = write(tmp_path / "a.csv", vibration(40))
    dataset = load(path, label="state", columns=["x", "y"], unscaled="x", compression=4)
    assert set(dataset.test.inputs[:, 0]) <= {row[0] for row in vibration(40)[1:]}
    assert np.abs(dataset.test.inputs[:, 1]).max() < 3
    ids = np.arange(80).reshape(20, 4)
    assert set(Dataset.from_arrays(ids, np.arange(20) % 2, unscaled=True).train.inputs.ravel()) < set(
        range(80)
    )
    with pytest.raises(InputError, match="would be rounded"):
        Dataset.from_arrays(ids + 2**24, np.arange(20) % 2, unscaled=True)


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_a_table_may_list_each_files_label_and_client(tmp_path, suffix):
    rows = [["state", "file", "site"]]
    for n in range(5):
        values = 10 * (n % 2) + np.sin(np.arange(300) / 3)
        path = tmp_path / "runs" / f"run {n}{suffix}"
        path.parent.mkdir(exist_ok=True)
        np.save(path, values) if suffix == ".npy" else write(path, [["x"], *values[:, None]])
        rows.append(
            [["ok", "worn"][n % 2], [path.name, path.stem.upper(), f"runs\\{path.name}"][n % 3], n // 2]
        )
    write(tmp_path / "labels.csv", rows[:5])
    dataset = suggested(tmp_path, label="state", client="site", compression=0)[1]
    assert (dataset.classes, dataset.client_names) == (("ok", "worn"), ("0", "1"))
    assert np.array_equal(unscaled(dataset, "train").mean(axis=(1, 2)) > 5, dataset.train.targets)
    assert f'"runs/run 4{suffix}"): not in labels.csv' in dataset.summary["dropped"][0]
    for row, message in ((["ok", "run 9", 0], "names no file"), (rows[1], "is listed twice")):
        write(tmp_path / "labels.csv", [*rows, row])
        assert f'row 7: "{row[1]}" {message}' in refusal(
            tmp_path, file_list="labels.csv", label="state", window=8
        )
