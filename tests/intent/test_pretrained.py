"""End to end on real pretrained models, which these tests download."""

import json
import shutil

import numpy as np
import pytest

from tests.intent.answers import REQUEST, goal

pytestmark = pytest.mark.slow

PLANT = """
entities = { camera = {}, ultrasonic_module = {} }
metrics = { latency = { unit = "ms", better = "lower" } }
"""


def test_typed_words_are_translated_and_verified(optikit):
    status, output, _ = optikit("intent", REQUEST, "--propose", "--verify", "--json")
    result = json.loads(output)
    strategy = result["strategy"]
    assert (strategy["goals"], strategy["entities"]) == ([goal()], ["ultrasonic_module"])
    assert (len(strategy["actions"]), strategy["period"]["end"]) == (1, 600)
    assert status == (0 if result["verdict"]["approved"] else 1)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_speech_about_a_picture_with_bert_wav2vec2_and_resnet(optikit, tmp_path):
    from optikit.intent.generation import draw_gauge, synthesise

    (tmp_path / "plant.toml").write_text(PLANT)
    plant, aligner = f"--catalogue={tmp_path / 'plant.toml'}", tmp_path / "plant.aligner"
    counts = ["--texts=60", "--clips=4", "--pictures=24", "--epochs=6"]
    assert optikit("align", aligner, plant, *counts, "--text-encoder=google-bert/bert-base-uncased")[0] == 0

    synthesise(
        "keep the latency below 15 milliseconds for ten minutes", tmp_path / "a.wav", voice="en-gb-x-rp"
    )
    draw_gauge("camera", "latency", np.random.default_rng(99)).save(tmp_path / "a.png")
    inputs = ["--audio", tmp_path / "a.wav", "--image", tmp_path / "a.png"]
    status, output, errors = optikit("intent", *inputs, plant, "--aligner", aligner, "--json")
    assert status == 0, errors
    result = json.loads(output)
    assert (result["strategy"]["goals"], result["strategy"]["period"]["end"]) == ([goal()], 600)
    assert result["sources"] == {"latency": "the words", "camera": "the picture"}
