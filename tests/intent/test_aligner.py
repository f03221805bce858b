"""Training, keeping and using aligners, on tiny encoders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from optikit.core.errors import InputError
from optikit.intent import Catalogue, IncompleteIntentError, load_aligner, train_aligner, translate
from optikit.intent.encoders import AudioEncoder, TextEncoder
from optikit.intent.perception import perceive
from optikit.intent.slots import likely
from tests.intent import tiny
from tests.intent.answers import FirstChoice

LOOKS = {"camera": ("red", 300), "conveyor": ("blue", 2000)}  # a colour, and a pitch
ACTIONS = {"reroute": "use another path", "qos_adjustment": "serve sooner", "": "please"}


def write_media(folder, entity, number):
    (colour, pitch), random = LOOKS[entity], np.random.default_rng(number)
    pixels = np.asarray(Image.new("RGB", (16, 16), colour)) * 0.8 + random.uniform(0, 50, (16, 16, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{entity}{number}.png")
    tone = np.sin(2 * np.pi * pitch * np.arange(16_000) / 16_000) / 2 + random.normal(0, 0.02, 16_000)
    soundfile.write(folder / f"{entity}{number}.wav", tone, 16_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("examples"), ["text,audio,image,entity,metric,bound,action"]
    for entity in LOOKS:
        for number, (action, words) in enumerate(ACTIONS.items()):
            write_media(folder, entity, number)
            rows += [
                f"keep {entity} latency under 9 ms {words},,,{entity},latency,below,{action}",
                f"keep this under 9 ms {words},,{entity}{number}.png,{entity},latency,below,{action}",
                f",,{entity}{number}.png,{entity},latency,,",
                f",{entity}{number}.wav,,{entity},,,",
            ]
        write_media(folder, entity, 9)  # held out
    (folder / "examples.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def path(folder, encoders):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPTIKIT_CACHE_DIR", str(folder))
        train_aligner(examples=folder / "examples.csv", encoders=encoders, epochs=4).save(
            folder / "a.aligner"
        )
    return folder / "a.aligner"


@pytest.fixture(scope="module")
def aligner(path):
    return load_aligner(path)


@pytest.mark.parametrize("entity", LOOKS)
def test_each_modality_gives_the_entity_on_its_own(aligner, folder, entity):
    for inputs in [
        (f"keep {entity} latency under 9 ms", None, None),
        ("", folder / f"{entity}9.wav", None),
        ("", None, folder / f"{entity}9.png"),
    ]:
        assert likely(perceive(*inputs, aligner, "").chances, "entity") == [entity]


def test_words_and_a_picture_give_a_strategy(aligner, folder):
    text, image = "keep this under 9 ms use another path", folder / "conveyor9.png"
    found = translate(text, image=image, aligner=aligner, model=FirstChoice())
    assert str(found.strategy) == "latency < 9 on conveyor, by reroute, from 0 s on"
    assert found.sources == {"latency": "the picture", "conveyor": "the picture", "reroute": "the aligner"}
    assert (aligner.header.own_examples, aligner.header.generated_examples) == (24, 0)


def test_a_picture_of_another_kind_gives_nothing(aligner, tmp_path):
    Image.new("RGB", (16, 16), "lime").save(tmp_path / "lawn.png")
    with pytest.raises(IncompleteIntentError, match=r"(?s)no entity is named.*unlike the pictures"):
        translate(
            "keep latency under 9 ms", image=tmp_path / "lawn.png", aligner=aligner, model=FirstChoice()
        )


def test_a_picture_between_two_entities_names_neither(aligner, folder):
    seen = [aligner.encoder("image").encode(Image.open(folder / f"{name}9.png")).features for name in LOOKS]
    assert likely(aligner.look(seen[0]), "entity") == ["camera"]
    assert aligner.look(0.55 * seen[0] + 0.45 * seen[1])["entity"] == {}


def test_padding_changes_no_prediction(aligner):
    short, long = (
        {"text": aligner.encoder("text").encode(text).features} for text in ("camera", "keep " * 9)
    )
    assert torch.allclose(aligner._network([short, long])[0], aligner._network([short])[0], atol=1e-5)


def test_a_seed_fixes_the_aligner_and_each_example_is_encoded_once(encoders, tmp_path, monkeypatch):
    encoded, encode = [], TextEncoder.encode
    monkeypatch.setattr(TextEncoder, "encode", lambda self, text: encoded.append(text) or encode(self, text))
    state = torch.get_rng_state()
    for name in ("cold", "warm"):
        train_aligner(texts=5, clips=0, pictures=0, encoders=encoders, epochs=1).save(tmp_path / name)
    assert (tmp_path / "cold").read_bytes() == (tmp_path / "warm").read_bytes()
    assert len(encoded) == 5 + 2  # and each run's probe
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_the_command_trains_on_generated_examples_and_says_so(optikit, encoders, tmp_path):
    named = [f"--{modality}-encoder={name}" for modality, name in encoders.items()]
    counts = ["--texts=2", "--clips=1", "--pictures=1", "--epochs=1"]
    status, output, _ = optikit("align", tmp_path / "a", *counts, *named)
    assert (status, "0 of your examples and 7 generated ones" in output) == (0, True)
    assert list(load_aligner(tmp_path / "a").header.encoders) == ["text", "audio", "image"]
    assert "exists; give another name" in optikit("align", tmp_path / "a", *counts, *named)[2]


def test_an_encoder_may_move_but_not_change(path, encoders, tmp_path):
    moved = shutil.copytree(encoders["text"], tmp_path / "moved")
    assert load_aligner(path, encoders={"text": str(moved)}).encoder("text").name == str(moved)
    with pytest.raises(InputError, match="not the model that the aligner was trained with"):
        load_aligner(path, encoders={"text": tiny.bert(tmp_path / "other", seed=1)}).encoder("text")


def test_a_speech_encoder_must_be_able_to_transcribe(tmp_path):
    with pytest.raises(InputError, match="no weights for lm_head"):
        AudioEncoder(tiny.wav2vec2(tmp_path, tiny.hf.Wav2Vec2Model))


def test_another_catalogue_is_refused(aligner, catalogue):
    grown = Catalogue.parse(catalogue.model_dump() | {"entities": {**catalogue.entities, "boiler": {}}})
    with pytest.raises(InputError, match='the entity "boiler"'):
        translate("hello", catalogue=grown, aligner=aligner)


def test_a_file_of_format_1_predicts_as_on_the_day_it_was_written():
    kept = load_aligner(Path(__file__).with_name("format-1.aligner"))
    steps = torch.linspace(-1, 1, 12).reshape(3, 4)
    chances = kept.predict({"text": steps, "audio": steps**2, "image": -steps})
    assert chances["entity"] == pytest.approx({"camera": 0.47588, "conveyor": 0.57427}, abs=1e-4)


def test_the_entity_probe_keeps_its_name_of_format_1(path, aligner, tmp_path):
    aligner.save(tmp_path / "again")
    assert torch.equal(load_file(tmp_path / "again")["witness"], load_file(path)["witness"])


def test_files_that_are_no_aligners(path, tmp_path):
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-100])
    save_file({"weight": torch.zeros(1)}, tmp_path / "model")
    save_file({}, tmp_path / "newer", {"optikit.aligner": json.dumps({"format": 2})})
    messages = {
        "cut": "not an aligner",
        "model": "not an aligner",
        "newer": "has format 2",
        "absent": "no such",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=f"{name}: {message}"):
            load_aligner(tmp_path / name)
