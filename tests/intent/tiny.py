"""Randomly initialised models of the real architectures, small enough to build in a test."""

import json

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from optikit.intent.catalogue import EXAMPLE
from optikit.intent.english import split
from optikit.intent.sentences import Phrasebook

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def _save(folder, architecture, config, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        architecture(config).save_pretrained(folder)
    return str(folder)


def bert(folder, seed=0):
    words = ["[UNK]", *sorted(set(split(f"{EXAMPLE.read_text()} {Phrasebook()}".lower())))]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]").save_pretrained(folder)
    return _save(folder, hf.BertModel, hf.BertConfig(vocab_size=len(words), **SMALL), seed)


def wav2vec2(folder, architecture=hf.Wav2Vec2ForCTC):
    folder.mkdir(exist_ok=True)
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    (folder / "vocab.json").write_text(json.dumps({letter: number for number, letter in enumerate(letters)}))
    tokenizer = hf.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
    hf.Wav2Vec2Processor(hf.Wav2Vec2FeatureExtractor(), tokenizer).save_pretrained(folder)
    convolutions = {"conv_dim": (8, 8), "conv_stride": (40, 40), "conv_kernel": (40, 40)}
    config = hf.Wav2Vec2Config(vocab_size=len(letters), num_conv_pos_embeddings=4, **convolutions, **SMALL)
    return _save(folder, architecture, config)


def resnet(folder):
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 16], depths=[1, 1], layer_type="basic")
    return _save(folder, hf.ResNetModel, config)


def llama(folder, seed=0, context=4096):
    pieces = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)
    config = hf.LlamaConfig(vocab_size=len(pieces), max_position_embeddings=context, **SMALL)
    return _save(folder, hf.LlamaForCausalLM, config, seed)
