"""Constrained decoding, under a model that knows nothing."""

import json

import pytest

from optikit.core.errors import InputError
from optikit.intent import LocalModel
from optikit.intent.answers import evidence_schema, grounded, parse_answer
from optikit.intent.evidence import gather
from optikit.intent.prompt import conversation
from optikit.intent.slots import Perception
from optikit.intent.utterance import Utterance
from tests.intent import tiny


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.llama(tmp_path_factory.mktemp("llama"))


def test_a_random_model_can_only_say_what_the_inputs_bear_out(folder, catalogue):
    text = "keep camera latency under 0.25 ms and loss under 1% for an hour"
    found = gather(Utterance(text, catalogue), Perception())
    requests, _ = evidence_schema(found, propose=True)["anyOf"]
    answer = LocalModel(folder).answer(conversation(text, {}, catalogue), requests)
    strategy = grounded(parse_answer(answer), found, propose=True)
    assert str(strategy).startswith("latency < 0.25 and packet_loss < 1 on camera, by ")
    assert (len(strategy.actions), strategy.period.end) == (1, 3600)


def test_each_choice_is_the_model_s_likeliest_whatever_was_asked_before(folder):
    import torch

    model, letters = LocalModel(folder), "abcdefghijklmnopqrstuvwxyz"
    for question in ("one", "two", "a third question"):
        messages = [{"role": "system", "content": "spell"}, {"role": "user", "content": question}]
        word = json.loads(model.answer(messages, {"type": "string", "pattern": "^[a-z]{4}$"}))
        for length in range(4):
            tokens = model._tokens(messages) + model._tokenizer.encode(f'"{word[:length]}')
            logits = model._model(torch.tensor([tokens])).logits[0, -1, model._tokenizer.encode(letters)]
            assert word[length] == letters[logits.argmax()]


def test_a_catalogue_too_long_for_the_model(tmp_path, catalogue):
    with pytest.raises(InputError, match="has room for 112"):
        LocalModel(tiny.llama(tmp_path, context=512)).answer(conversation("hello", {}, catalogue), {})


def test_pickled_weights_are_never_loaded(tmp_path):
    tiny.llama(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"cannot be loaded.*no file named model\.safetensors"):
        LocalModel(str(tmp_path)).answer([{"role": "user", "content": "hello"}], {})


def test_the_predicted_slots_reach_the_model(catalogue):
    messages = conversation('say "hi"', {"entity": {"camera": 0.9, "conveyor": 0.1}}, catalogue)
    assert messages[-1]["content"] == 'Words: "say \\"hi\\""\nSlots: {"entity": ["camera"]}'
