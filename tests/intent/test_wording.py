"""What typed words give, under a model that adds nothing of its own."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optikit.core.errors import InputError
from optikit.intent import Catalogue, IncompleteIntentError, translate
from optikit.intent.generation import Generator
from tests.intent.answers import REQUEST, FirstChoice


def strategy(text, catalogue, **options):
    return translate(text, catalogue=catalogue, model=FirstChoice(), **options).strategy


def test_the_request_of_the_manual(catalogue):
    assert strategy(REQUEST, catalogue, user="operator_02").model_dump(mode="json") == {
        "user": "operator_02",
        "goals": [{"metric": "latency", "operator": "<", "value": 15}],
        "entities": ["ultrasonic_module"],
        "actions": [],
        "period": {"start": 0, "end": 600},
    }


@pytest.mark.parametrize(
    ("text", "goals"),
    [
        ("camera latency<15ms", "latency < 15"),
        ("CAMERA LATENCY \u2264 15\u00a0MS!", "latency <= 15"),
        ("keep camera delay under twenty-five milliseconds", "latency < 25"),
        ("cap the camera's latency at 0.02 s", "latency <= 20"),
        ("keep camera latency under 1,500 \u00b5s", "latency < 1.5"),
        ("keep camera loss under 0,5%", "packet_loss < 0.5"),
        ("keep camera loss under point five percent", "packet_loss < 0.5"),
        ("keep camera latency under half a second", "latency < 500"),
        ("set camera latency to 15", "latency <= 15"),
        ("set camera throughput to 15", "throughput >= 15"),
        ("limit camera throughput to 15", "throughput <= 15"),
        ("camera throughput at least 2 MB/s", "throughput >= 16"),
        ("camera throughput at least 2 Mb/s", "throughput >= 2"),
        ("camera throughput of 500 kbps or more", "throughput >= 0.5"),
        ("camera throughput above ten megabits a second", "throughput > 10"),
        ("camera latency no worse than 15 ms", "latency <= 15"),
        ("keep camera latency from exceeding 15 ms", "latency <= 15"),
        ("no matter what keep camera latency under 15 ms", "latency < 15"),
        ("camera latency is 40 ms, get it under 15 ms", "latency < 15"),
        ("don\u2019t let camera lag exceed 9 ms or throughput fall below 4", "latency <= 9, throughput >= 4"),
        ("never let camera lag exceed 9 ms and loss exceed 2%", "latency <= 9, packet_loss <= 2"),
        ("camera lag no more than 9 ms and throughput below 4", "latency <= 9, throughput < 4"),
        ("make sure camera lag is under 9 ms, loss is under 2%", "latency < 9, packet_loss < 2"),
        ("keep camera loss under 2% so latency is under 7 ms", "packet_loss < 2, latency < 7"),
        ("Keep camera loss under 2%. The latency target is under 7 ms", "packet_loss < 2, latency < 7"),
        ("Keep camera loss under 2%. Latency is above 40 ms", "packet_loss < 2"),
        ("camera latency is 40 ms; reserve bandwidth to stay under 9 ms", "latency < 9"),
        ("camera latency is under 20 ms now, get it under 15 ms", "latency < 15"),
    ],
)
def test_goals(text, goals, catalogue):
    assert ", ".join(map(str, strategy(text, catalogue).goals)) == goals


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("", (0, None)),
        ("until further notice", (0, None)),
        ("for thirty seconds", (0, 30)),
        ("for up to 30 s", (0, 30)),
        ("for the next hour", (0, 3600)),
        ("for half an hour", (0, 1800)),
        ("for an hour and a half", (0, 5400)),
        ("for 1 h 30 min", (0, 5400)),
        ("for ten minutes starting in 5 minutes", (300, 900)),
    ],
)
def test_periods(text, period, catalogue):
    found = strategy(f"keep camera latency under 2 s {text}", catalogue)
    assert (found.goals[0].value, found.period.start, found.period.end) == (2000, *period)


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("prioritize it", "qos_adjustment(priority=5)"),
        ("raise the camera's priority to 7", "qos_adjustment(priority=7)"),
        ("reserve at least 40% of the link", "bandwidth_allocation(share=40)"),
        ("priority 6, power level 2", "qos_adjustment(priority=6), power_adjustment(level=2)"),
        ("reroute it", "reroute"),
        ("do not reroute it", ""),
    ],
)
def test_actions(text, actions, catalogue):
    found = strategy(f"{text} and keep camera latency under 15 ms", catalogue)
    assert (str(found.goals[0]), ", ".join(map(str, found.actions))) == ("latency < 15", actions)


def test_lists_of_entities(catalogue):
    def entities(text):
        return set(strategy(f"keep latency on {text} under 15 ms", catalogue).entities)

    assert entities("the cameras, the belt and the robot") == {"camera", "conveyor", "robot_arm"}
    assert entities("all devices except the camera") == catalogue.entities.keys() - {"camera"}


@pytest.mark.parametrize(
    ("text", "lacking", "message"),
    [
        ("reduce communication delay for the ultrasonic sensing module", "threshold", "for latency on ultra"),
        ("keep camera latency low for ten minutes", "threshold", "no threshold"),
        ("increase throughput of the conveyor by 10% within 2 hours", "threshold", "a change, not a level"),
        ("keep camera latency under 15 volts", "threshold", '"15 volts" cannot be one'),
        ("keep camera latency low for no more than 10 minutes", "threshold", '"10 min" cannot be one'),
        ("keep camera latency under -5 ms", "threshold", '"-5 ms"'),
        ("keep latency under 15 ms", "entity", "no entity is named"),
        ("keep latency under 15 ms on the camra", "entity", 'did you mean "camera"'),
        ("keep latency on the thermal camera under 15 ms", "entity", '"thermal camera"'),
        ("keep latency on camera 2 under 15 ms", "entity", '"camera 2"'),
        ("keep latency on conveyor B under 15 ms", "entity", '"conveyor B"'),
        ("keep latency on the camera and the boiler under 15 ms", "entity", '"boiler"'),
        ("keep latency on the boiler and the camera under 15 ms", "entity", '"boiler"'),
        ("keep jitter on the camera under 5 ms", "metric", 'unknown metric "jitter"'),
        ("keep camera latency under 15 ms and jitter under 5 ms", "metric", '"jitter"'),
        ("prioritize the pump station", "metric", "no metric is named"),
        ("good morning", "intent", "asks for no goal"),
        ("what is the latency of the camera?", "intent", "asks for no goal"),
        ("camera latency was above 40 ms", "intent", "asks for no goal"),
        ("keep camera latency under 15 ms and adjust its power", "parameter", 'needs "level"'),
        ("keep camera latency under 15 ms with priority 9", "parameter", "from 1 to 7, not 9"),
        ("nice to see camera latency under 9 ms", "clarity", "not clear that this is a request"),
        ("if camera latency exceeds 15 ms, reroute it", "clarity", 'has no "if"'),
        ("keep camera latency under 15 ms until noon", "clarity", "not by the clock"),
        ("keep camera latency under 15 ms for ten minutse", "clarity", '"10 minutse"'),
        ("keep camera latency under 15 ms and improve throughput", "clarity", "throughput has no threshold"),
        ("camera latency under 15 ms and conveyor loss under 1%", "clarity", "a request for each"),
        ("keep camera latency under 5 ms and above 9 ms", "clarity", "can never both hold"),
        ("show me a chart of latency for the camera", "intent", "asks for no goal"),
        ("Keep camera loss under 2%. Latency is under 7 ms", "clarity", "a report or a goal"),
        ("Keep camera loss under 2%. The latency target is 7 ms", "clarity", 'what "7 ms" is for'),
        ("keep camera latency under 9 ms and priority above 3", "clarity", 'what "3" is for'),
        ("keep camera latency under 9 ms and don't set priority to 3", "clarity", 'what "3" is for'),
        ("keep camera latency under 9 ms; do not raise its priority to 7", "clarity", 'what "7" is for'),
        ("keep camera latency under 9 ms, not for 2 minutes", "clarity", 'what "2 min" is for'),
    ],
)
def test_what_is_lacking_is_named(text, lacking, message, catalogue):
    with pytest.raises(IncompleteIntentError, match=message) as refusal:
        strategy(text, catalogue)
    assert refusal.value.lacking == lacking


def test_what_was_not_said_is_noted(catalogue):
    text = "camera loss was 9%; keep its throughput under 5 and prioritize it"
    notes = translate(text, catalogue=catalogue, model=FirstChoice()).notes
    assert [note.split(",")[0] for note in notes] == [
        '"9 %" was taken for a report',
        '"throughput < 5" is as said',
        "no priority was given for qos_adjustment",
    ]


def test_an_action_is_proposed_only_on_demand_and_never_one_ruled_out(catalogue):
    text = f"{REQUEST}, and do not prioritize it"
    proposed = translate(text, catalogue=catalogue, model=FirstChoice(), propose=True)
    assert str(proposed.strategy.actions[0]) == "bandwidth_allocation(share=50)"
    assert proposed.sources["bandwidth_allocation"] == "the language model's proposal"


def test_another_plant():
    plant = Catalogue.parse(
        {
            "entities": {"line_1": {}, "line_2": {"aliases": "packing line"}},
            "metrics": {
                "signal": {"unit": "dBm", "better": "higher"},
                "cycle": {"unit": "s", "better": "lower"},
            },
        }
    )
    found = strategy("keep signal on line two above -70 dBm and cycle within 2 minutes for a day", plant)
    assert str(found).startswith("signal > -70 and cycle <= 120 on line_2,")
    assert found.period.end == 86_400
    with pytest.raises(IncompleteIntentError, match='unknown entity "line'):
        strategy("keep signal on line 3 above -70 dBm", plant)


def outcome(text, catalogue):
    """The translation, or the refusal. Any other error fails the test."""
    try:
        return translate(text, catalogue=catalogue, model=FirstChoice())
    except IncompleteIntentError as refusal:
        return refusal


_LACKING = {
    "no threshold": "threshold",
    "unknown entity": "entity",
    "unknown metric": "metric",
    "remark": "intent",
    "chatter": "intent",
}


def test_generated_sentences_mean_what_their_labels_say(catalogue, tmp_path):
    for generated in Generator(catalogue, tmp_path).texts(400):
        text = generated.example.text
        if generated.flaw:
            assert outcome(text, catalogue).lacking == _LACKING[generated.flaw], text
        else:
            assert strategy(text, catalogue) == generated.strategy, text


# What may stand beside a request, and what it adds to the strategy.
_CLAUSES = {
    "keep camera latency under 7 ms": "latency < 7",
    "loss must not exceed 2%": "packet_loss <= 2",
    "the throughput target is above 15": "throughput > 15",
    "set priority to 3": "qos_adjustment(priority=3)",
    "reserve 40% of the link": "bandwidth_allocation(share=40)",
    "energy was 9 mJ": None,
    "latency is 40 ms": None,
    "do not reroute it": None,
    "thanks": None,
}


@given(st.permutations(list(_CLAUSES)), st.integers(0, 4), st.sampled_from([". ", "; ", "! "]))
def test_sentences_in_any_order_each_give_their_part(catalogue, order, count, stop):
    said = [one for one in order if one in order[:count] or "camera" in one]
    found = strategy(stop.join(said), catalogue)
    assert set(map(str, (*found.goals, *found.actions))) == {_CLAUSES[one] for one in said} - {None}


_WORDS = "keep camera belt latency loss under above not and , . for the ms % priority boiler is < by"


@given(
    st.lists(
        st.sampled_from([*_WORDS.split(), "15", "2"]) | st.text(",;?'_&/\u00e9\0", max_size=3), max_size=8
    ),
    st.integers(0, 5),
)
def test_any_words_are_refused_or_have_each_number_accounted_for(catalogue, noise, position):
    words = ["keep", "camera", "latency", "under", "7", "ms"]
    words[position:position] = noise
    found = outcome(" ".join(words), catalogue)
    assert isinstance(found, IncompleteIntentError) or numbers_in(found) == sorted(
        int(word) for word in words if word.isdigit()
    )


def numbers_in(translation):
    """Its thresholds, the parameters that are no defaults, and the reports that its notes quote."""
    notes, found = " ".join(translation.notes), translation.strategy
    given = [
        x for action in found.actions for name, x in action.params.items() if f"no {name} was" not in notes
    ]
    reported = re.findall(r'"(\d+)[^"]*" was taken for a report', notes)
    return sorted([*(goal.value for goal in found.goals), *given, *map(int, reported)])


@given(st.text(min_size=1, max_size=12).filter(str.strip))
def test_any_short_text_is_refused_with_a_reason(catalogue, text):
    assert outcome(text, catalogue).lacking in ("intent", "entity")


def test_a_long_request_is_refused(catalogue):
    with pytest.raises(InputError, match="limit is 2,000"):
        strategy(REQUEST * 40, catalogue)
