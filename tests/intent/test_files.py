"""Catalogues, and tables of examples."""

import pytest

from optikit.core.errors import InputError
from optikit.intent import load_catalogue
from optikit.intent.examples import read_examples
from optikit.strategy import simulation

METRIC = '[metrics]\nlatency = { unit = "ms", better = "lower" }\n'
HEADER = "text,entity,metric,bound,action\n"


def test_the_example_catalogue_is_that_of_the_simulated_network(catalogue):
    assert set(catalogue.entities) == set(simulation.ENTITIES)
    assert set(catalogue.metrics) == set(simulation.METRICS)
    assert set(catalogue.actions) == set(simulation.ACTIONS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (METRIC, "entities: this key is required"),
        (f"{METRIC}[entities]\na = {{ alias = [] }}", 'did you mean "aliases"'),
        (f'{METRIC}[entities]\npump = {{}}\nfan = {{ aliases = "the Pumps" }}', "names both the entity"),
        (f'{METRIC}[entities]\n"--" = {{}}', "it has no word"),
        (
            f"{METRIC}[entities.a]\n[actions.b]\nparams.c = {{ low = 1, high = 2, default = 3 }}",
            "from 1 to 2",
        ),
    ],
)
def test_mistakes_in_a_catalogue(content, message, tmp_path):
    (tmp_path / "plant.toml").write_text(content)
    with pytest.raises(InputError, match=f"plant.toml: .*{message}"):
        load_catalogue(tmp_path / "plant.toml")


def test_examples_as_a_spreadsheet_saves_them(catalogue, tmp_path):
    rows = [
        "Text;Request;Entity;Metric;Bound;Action;By",
        "hurry, both;;Robot Arm, camera;;;;me",
        "hi;No;;;;;",
    ]
    (tmp_path / "a.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    first, second = read_examples(tmp_path / "a.csv", catalogue)
    assert (first.text, first.slots["entity"]) == ("hurry, both", ("robot_arm", "camera"))
    assert (first.slots["request"], second.slots["request"]) == (("yes",), ())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}hurry,camra,,,", 'row 2: unknown entity "camra"; did you mean "camera"'),
        (f"{HEADER},camera,latency,below,", "row 2: has no text, audio or image"),
        (f"{HEADER.replace('text', 'audio')}gone.wav,camera,,,", "gone.wav: no such file"),
        ("text,entities\nhurry,camera", 'did you mean "entity"'),
        ("text,entity\nhurry,camera", 'has no column "metric"'),
    ],
)
def test_mistakes_in_examples(content, message, catalogue, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "a.csv", catalogue)
