import collections
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optikit as ok
from optikit.space.files import override_space, space_from_table

SPACE = ok.Space(
    {
        "lr": ok.Float(1e-4, 1, log=True),
        "shift": ok.Float(-1e308, 1e308),
        "width": ok.Int(8, 64, step=8),
        "rounds": ok.Int(1, 300, log=True),
        "act": ok.Choice(["relu", 1, True, None, (1, 2), len]),
        "order": ok.Permutation(5),
        "keys": ok.Permutation(4, decoding="random_keys"),
        "fixed": "sgd",
    }
)
positions = st.lists(st.floats(-0.5, 1.5), min_size=SPACE.width, max_size=SPACE.width)


@pytest.mark.parametrize(
    ("values", "repaired"),
    [
        ([2, 2, 0, 2, 4], (2, 1, 0, 3, 4)),
        ([4, 4, 4, 4, 4], (4, 0, 2, 1, 3)),
        ([-3.0, 1.4, float("inf")], (0, 1, 2)),
        ([], ()),
    ],
)
def test_priority_repair(values, repaired):
    assert ok.repair_priority(values) == repaired


@given(st.lists(st.floats(allow_nan=False), max_size=20))
def test_repair_gives_a_permutation_and_leaves_one_alone(values):
    repaired = ok.repair_priority(values)
    assert sorted(repaired) == list(range(len(values)))
    assert ok.repair_priority(repaired) == repaired


def test_the_two_decodings():
    position = [0.5, 0.55, 0.1, 0.45, 1.0]
    assert ok.Space({"p": ok.Permutation(5)}).decode(position) == {"p": (2, 1, 0, 3, 4)}
    assert ok.Space({"p": ok.Permutation(5, decoding="random_keys")}).decode(position) == {
        "p": (2, 3, 0, 1, 4)
    }


@given(positions)
def test_decoded_values_are_plain_and_survive_every_coding(position):
    params = SPACE.decode(position)
    assert [type(params[name]) for name in ("lr", "width", "order")] == [float, int, tuple]
    assert SPACE.check(params) == params
    assert repr(SPACE.unpack(SPACE.pack(params))) == repr(params)
    again = SPACE.decode(SPACE.encode(params))
    assert again.pop("lr") == pytest.approx(params.pop("lr"))
    assert again.pop("shift") == pytest.approx(params.pop("shift"), abs=1e294)
    assert repr(again) == repr(params)


def test_each_whole_number_has_an_equal_cell():
    values = ok.Int(8, 32, step=8).decode((np.arange(400)[:, None] + 0.5) / 400)
    assert collections.Counter(values) == {8: 100, 16: 100, 24: 100, 32: 100}


def test_a_log_scale_has_its_middle_at_the_geometric_mean():
    assert ok.Space({"x": ok.Float(1e-4, 1, log=True)}).decode([0.5])["x"] == pytest.approx(1e-2)


def test_a_space_pickles():
    assert pickle.loads(pickle.dumps(SPACE)) == SPACE


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "int", "low": 22, "high": 8}, r"x: the range is reversed: low \(22\) is above high \(8\)"),
        ({"type": "int", "low": 1, "hihg": 8}, 'x: unknown key "hihg"; did you mean "high"'),
        ({"type": "integer", "low": 1, "high": 8}, 'x: unknown type "integer"; did you mean "int"'),
        ({"type": "int", "low": 1.5, "high": 8}, "x: low must be a whole number"),
        ({"type": "int", "low": 1, "high": 8, "step": 0}, "x: step must be at least 1"),
        ({"type": "float", "low": 0, "high": 1, "log": True}, "x: a log scale needs low above 0"),
        ({"type": "float", "low": "0", "high": 1}, "x: low must be a finite number"),
        ({"type": "float", "low": 0}, "x: high: this key is required"),
        ({"type": "choice", "values": []}, "x: a choice needs at least one value"),
        ({"type": "choice", "values": "relu"}, "x: the values of a choice must be a list"),
        ({"type": "permutation", "size": 10**9}, "x: size must be at most"),
        ({"low": 1, "high": 2}, "x: needs a type"),
    ],
)
def test_a_wrong_entry_is_named(entry, message):
    with pytest.raises(ok.InputError, match=message):
        space_from_table({"x": entry})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 12}, r"width: 12 is outside 8\.\.64 in steps of 8"),
        ({"order": (0, 1, 1, 3, 4)}, r"order: must be a permutation of 0\.\.4, but 2 is missing"),
        ({"widht": 8}, 'did you mean "width"'),
        ({"fixed": "adam"}, "fixed: is fixed at 'sgd'"),
        ({"lr": float("nan")}, "lr: the value must be a finite number"),
    ],
)
def test_a_wrong_value_is_named(change, message):
    with pytest.raises(ok.InputError, match=message):
        SPACE.check({**SPACE.decode([0.5] * SPACE.width), **change})


def test_a_file_saved_on_windows_gives_the_clean_files_space(tmp_path):
    text = 'x = { type = "int", low = 1, high = 5 }\norder = [1, 0]\n[act]\ntype = "choice"\nvalues = ["a"]\n'
    (tmp_path / "space.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert ok.load_space(tmp_path / "space.toml") == ok.Space(
        {"x": ok.Int(1, 5), "order": (1, 0), "act": ok.Choice(["a"])}
    )


def test_an_override_changes_only_the_keys_it_gives():
    changed = override_space(SPACE, {"width": {"high": 32}, "order": [4, 3, 2, 1, 0]})
    assert changed["width"] == ok.Int(8, 32, step=8)
    assert changed.decode([0.5] * changed.width)["order"] == (4, 3, 2, 1, 0)
