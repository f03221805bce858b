import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optikit.core.errors import InputError
from optikit.strategy import Action, Strategy, load_strategy, save_strategy
from optikit.strategy.schema import items_of
from tests.strategy.support import strategy

AS_PUBLISHED = {
    "user": "operator_02",
    "goals": {"metric": "latency", "operator": "<", "value": 15},
    "entities": "ultrasonic_module",
    "actions": {"type": "qos_adjustment", "params": {"priority": 5}},
    "period": [0, 600],
}


def test_short_and_long_forms_are_one_strategy():
    short = {
        **AS_PUBLISHED,
        "goals": "latency<15",
        "actions": "qos_adjustment( priority = 5 )",
        "period": 600,
    }
    assert Strategy.parse(short) == Strategy.parse(AS_PUBLISHED) == load_strategy("ultrasonic-latency")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("loss ≤ 0,5", "loss <= 0.5"),
        ("packet loss=>1e-3", "packet loss >= 0.001"),
        ("rssi > -70", "rssi > -70"),
    ],
)
def test_goals_as_people_type_them(text, shown):
    assert str(strategy(text).goals[0]) == shown


def test_a_cell_splits_between_its_items_and_not_inside_them():
    first, second, third = map(
        Action.parse, items_of("qos(priority=5, queue=fast lane; on=true) AND cap(at=1,5), reroute")
    )
    assert first.params == {"priority": 5, "queue": "fast lane", "on": True}
    assert (second.params, third.type) == ({"at": 1.5}, "reroute")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goals": []}, "goals: give at least one"),
        ({"entities": []}, "entities: name at least one"),
        ({"goals": "latency < 15 ms"}, "no unit"),
        ({"goals": "latency < 1,500"}, "thousands mark"),
        ({"goals": "latency = 15"}, "one of < <= > >="),
        ({"goals": {"metric": "latency", "operator": "<"}}, r"goals\[0\].value: this key is required"),
        ({"goals": {"metric": "latency", "operator": "<", "value": float("nan")}}, "finite"),
        ({"goals": ["latency < 15", "Latency <= 9"]}, "bound the same side"),
        ({"goals": ["latency < 15", "latency >= 15"]}, "can never both hold"),
        ({"entities": ["pump 1", "Pump-1"]}, "appears 2 times"),
        ({"actions": ["qos(a=1)", "QoS(a=2)"]}, "appears 2 times"),
        ({"actions": "qos(a=1 a=2)"}, "twice"),
        ({"actions": "qos(5)"}, "an action and its parameters"),
        ({"actions": {"type": "qos", "params": {"a": [1]}}}, "a number, text"),
        ({"period": [600, 0]}, "not after its start"),
        ({"period": "ten minutes"}, "should be seconds"),
        ({"goal": "latency < 15"}, 'did you mean "goals"'),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        Strategy.parse(AS_PUBLISHED | changes)


NAMES = st.text("a Z\"'\\.=#{[\n\x7fé😀", min_size=1, max_size=8).map(lambda text: f"a{text}z")


@settings(max_examples=25)
@given(name=NAMES, value=st.floats(-1e9, 1e9), choice=st.one_of(NAMES, st.booleans(), st.integers(-9, 9)))
def test_any_strategy_survives_both_formats(tmp_path_factory, name, value, choice):
    goal = {"metric": name, "operator": ">=", "value": value}
    original = strategy(goal, {"type": name, "params": {name: choice}}, name, user=name)
    for suffix in ("json", "toml"):
        path = tmp_path_factory.getbasetemp() / f"saved.{suffix}"
        save_strategy(original, path)
        assert load_strategy(path) == original


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "s.JSON").write_text(json.dumps(AS_PUBLISHED), encoding=encoding)
    assert load_strategy(tmp_path / "s.JSON") == Strategy.parse(AS_PUBLISHED)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.json", '{"goals": "a < 1", "goals": "b < 1"}', 'the key "goals" appears twice'),
        ("s.json", '{"goals": ', "not valid JSON"),
        ("s.json", "[" * 100_000, "not valid JSON"),
        ("s.json", "[]", "should be a table"),
        ("s.yaml", "goals: a", "should end in .json or .toml"),
    ],
    ids=["repeated", "cut", "nested", "list", "yaml"],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: {message}"):
        load_strategy(tmp_path / name)
