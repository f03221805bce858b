"""What a transcript, a picture and an aligner's predictions may add to the words."""

import numpy as np
import pytest
import soundfile
from PIL import Image

from optikit.core.errors import InputError
from optikit.intent import Catalogue, IncompleteIntentError, load_catalogue
from optikit.intent.media import read_audio, read_image
from optikit.intent.respelling import respell
from optikit.intent.slots import Perception
from optikit.intent.translation import interpret
from tests.intent.answers import FirstChoice

GAUGE = {"entity": {"camera": 0.99}, "metric": {"latency": 0.99}}


@pytest.fixture
def read(catalogue):
    return lambda text="", **sensed: interpret(text, Perception(**sensed), catalogue, FirstChoice())


def test_a_transcript_is_mended(read):
    heard = read(
        transcript="keep latensy on the ultrasanic madule under fifteen milly seconds for ten minutes"
    )
    assert heard.words == "keep latency on the ultrasonic module under 15 milliseconds for 10 minutes"
    assert (str(heard.strategy.goals[0]), heard.strategy.period.end) == ("latency < 15", 600)


def test_a_far_miss_needs_the_aligner_and_the_aligner_needs_a_miss(read):
    far, sure = "keep latency on the kamra under five milliseconds", {"entity": {"camera": 0.9}}
    assert read(transcript=far, chances=sure).strategy.entities == ("camera",)
    for sensed in ({"transcript": far}, {"transcript": far.replace("kamra", "lift"), "chances": sure}):
        with pytest.raises(IncompleteIntentError, match=r'(?s)unknown entity.*heard "keep latency'):
            read(**sensed)


def test_mending_never_changes_a_number_or_a_label():
    plant = Catalogue.parse(
        {"entities": {"line_2": {}, "bay_b": {}}, "metrics": {"lag": {"better": "lower"}}}
    )
    assert respell("lyne two", plant, {}) == "line 2"
    assert respell("line three bay c", plant, {"entity": {"line_2": 1, "bay_b": 1}}) == "line 3 bay c"


@pytest.mark.parametrize(
    ("heard", "mended"),
    [
        ("ten mille jewels", "10 millijoules"),
        ("three mojules", "3 mojules"),
        ("eight micra seconds", "8 microseconds"),
        ("eight mill seconds", "8 milliseconds"),
        ("five minuts", "5 minutes"),
    ],
)
def test_a_garbled_unit_never_gains_an_unusual_prefix(heard, mended):
    assert respell(heard, load_catalogue(), {}) == mended


def test_the_aligner_restores_a_bound_lost_in_speech(read):
    heard = "keep throughput on the camera on the ten megabits per second"
    assert (
        str(read(transcript=heard, chances={"bound": {"below": 0.9}}).strategy.goals[0]) == "throughput < 10"
    )
    with pytest.raises(IncompleteIntentError):
        read(transcript=heard)


def test_a_picture_fills_gaps_and_never_overrules_words(read):
    pointed = read("keep this under 15 ms", pictured=GAUGE)
    assert pointed.sources == {"latency": "the picture", "camera": "the picture"}
    assert read("keep the belt under 15 ms", pictured=GAUGE).strategy.entities == ("conveyor",)
    for text, message in [
        ("keep latency on the boiler under 15 ms", '"boiler"'),
        ("keep jitter on this under 15 ms", '"jitter"'),
        ("", "no threshold is given for latency on camera"),
    ]:
        with pytest.raises(IncompleteIntentError, match=message):
            read(text, pictured=GAUGE)
    with pytest.raises(IncompleteIntentError, match='"boiler"'):
        read(transcript="keep latency on the boiler under five milliseconds", pictured=GAUGE)
    with pytest.raises(IncompleteIntentError, match="the picture shows none for certain"):
        read("keep latency under 15 ms", pictured={"entity": {"camera": 0.6}})


def test_the_aligner_adds_an_action_or_vetoes_but_names_no_typed_entity(read):
    text = "keep camera latency under 15 ms; divert its traffic"
    assert read(text, chances={"action": {"reroute": 0.9}}).sources["reroute"] == "the aligner"
    assert read(text, chances={"action": {"reroute": 0.6}}).strategy.actions == ()
    with pytest.raises(IncompleteIntentError, match="asks for no goal"):
        read(text, chances={"request": {"yes": 0.1}})
    with pytest.raises(IncompleteIntentError, match="no entity"):
        read("keep latency under 15 ms", chances=GAUGE)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [("a.wav", 44_100, 2, "PCM_24"), ("a.WAV", 8000, 1, "PCM_U8"), ("a.flac", 48_000, 1, "PCM_16")],
)
def test_recordings_become_one_channel_at_16_khz(name, rate, channels, subtype, tmp_path):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 200 * np.arange(rate) / rate)

    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    assert read_audio(tmp_path / name)[100:-100] == pytest.approx(tone(16_000)[100:-100], abs=0.02)


@pytest.mark.parametrize(("seconds", "message"), [(0.1, "lasts 0.1 s"), (61, "lasts 61 s"), (1, "silent")])
def test_useless_recordings(seconds, message, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(int(8000 * seconds)), 8000)
    with pytest.raises(InputError, match=message):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("reader", [read_audio, read_image])
def test_files_that_are_no_media(reader, tmp_path):
    (tmp_path / "notes").write_text("latency")
    for name, message in [("notes", "not a recording|is no PNG"), ("absent", "No such file")]:
        with pytest.raises(InputError, match=f"{name}: .*({message})"):
            reader(tmp_path / name)


@pytest.mark.parametrize(("mode", "colour", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 0x8000, 128)])
def test_pictures_look_as_they_do_on_screen(mode, colour, grey, tmp_path):
    Image.new(mode, (4, 4), colour).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").getpixel((0, 0)) == (grey,) * 3
