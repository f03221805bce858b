import pytest

from optikit.core.errors import InputError
from optikit.strategy import configure, load_mapping
from optikit.strategy.configuration import TemplateMapping
from optikit.strategy.files import EXAMPLES
from tests.strategy.support import strategy


def test_by_default_each_entity_gets_the_actions_as_stated():
    assert configure(strategy(actions="qos(priority=5)", entities=["a", "b"], period=60, user="me")) == {
        "user": "me",
        "period": {"start": 0, "end": 60},
        "entities": {"a": {"qos": {"priority": 5}}, "b": {"qos": {"priority": 5}}},
    }


def test_templates_are_filled_merged_and_replaced_by_entity():
    actions = ["QoS_adjustment(priority=5)", "bandwidth_allocation(share=30)", "reroute"]
    mapping = load_mapping(EXAMPLES / "mapping.toml")
    entities = configure(strategy(actions=actions, entities=["pump", "Camera"]), mapping=mapping)["entities"]
    queue = {"name": "q-pump", "priority": 5, "guaranteed_percent": 30}
    assert entities["pump"] == {"queue": queue, "route": "backup"}
    assert entities["Camera"]["route"] == "fibre"


def test_any_function_is_a_mapping():
    configuration = configure(strategy(actions="nap"), mapping=lambda entity, action: {entity: action.type})
    assert configuration["entities"] == {"pump": {"pump": "nap"}}


def test_a_value_that_looks_like_a_placeholder_stays_text():
    mapping = TemplateMapping(actions={"tag": {"line": "set {name}"}})
    configuration = configure(strategy(actions="tag(name={entity})"), mapping=mapping)
    assert configuration["entities"]["pump"] == {"line": "set {entity}"}


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ("sleep", 'in the mapping, unknown action "sleep"'),
        ("up(levle=1)", 'unknown parameter "level"'),
        (["up(level=2)", "down"], "pump: radio: two actions set power, to 2 and to 0"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(actions, message):
    templates = {"up": {"radio": {"power": "{level}"}}, "down": {"radio": {"power": 0}}}
    with pytest.raises(InputError, match=message):
        configure(strategy(actions=actions), mapping=TemplateMapping(actions=templates))
