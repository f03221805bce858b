"""What pydantic would let pass, or say in its own terms."""

import pytest

import optikit as ok


@pytest.mark.parametrize(
    "change",
    [{"clip_norm": True}, {"deadline": True}, {"step_time": True}, {"upload_time": [4] * 14 + [False]}],
)
def test_true_and_false_are_no_numbers(change):
    with pytest.raises(ok.InputError, match=r"should be a number, not (true|false)") as raised:
        ok.load_objective("quickstart", **change)
    assert raised.value.key.endswith(*change)


@pytest.mark.parametrize(
    ("change", "key", "cause"),
    [
        ({"unscaled": {"speed": 1}}, "data.unscaled", "boolean"),
        ({"carrier": 1}, "data.carrier", "a valid list"),
    ],
)
def test_an_error_names_a_key_and_a_type_that_the_file_can_have(change, key, cause):
    with pytest.raises(ok.InputError, match=cause) as raised:
        ok.load_objective("quickstart", **change)
    assert raised.value.key == key
