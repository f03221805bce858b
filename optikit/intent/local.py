"""A local Hugging Face language model, whose decoding cannot leave the schema."""

import inspect
from copy import deepcopy
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from optikit.core.errors import InputError, NoResultError
from optikit.intent.answers import Schema
from optikit.intent.defaults import LANGUAGE_MODEL
from optikit.intent.pretrained import load_model, load_processor, loading, located_model
from optikit.intent.prompt import Messages

_ROLE = "language model"
_MAX_ANSWER_TOKENS = 400


class LocalModel:
    """A causal language model that runs here under constrained decoding. It stays loaded between calls.

    Args:
        name: Its name on the Hugging Face hub, or its folder.
    """

    narrowed = True

    def __init__(self, name: str = LANGUAGE_MODEL) -> None:
        self.name = located_model(name)
        self._opening: tuple[list[int], Any] = ([], None)

    def answer(self, messages: Messages, schema: Schema) -> str:
        """Greedy decoding. Tokens that the schema dictates are fed in bulk: only choices cost a step."""
        style: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_json_schema(schema, style), log_level=0)
        unread, cache = self._start(messages)
        answer: list[int] = []
        while not matcher.is_stopped() and len(answer) < _MAX_ANSWER_TOKENS:
            if not (tokens := matcher.compute_ff_tokens()):
                allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
                logits = self._read(unread, cache)
                choices = allowed[: len(logits)].nonzero()[:, 0]
                tokens, unread = choices[logits[choices].argsort(descending=True)[:1]].tolist(), []
            matcher.consume_tokens(tokens)
            answer, unread = answer + tokens, unread + tokens
        if matcher.is_error():
            raise NoResultError(f'"{self.name}" cannot spell an answer: {matcher.get_error():.200}')
        return self._vocabulary.decode_str(answer)

    def _start(self, messages: Messages) -> tuple[list[int], Any]:
        """The prompt's last tokens, and the state after the part that every request shares."""
        prompt = self._tokens(messages)
        room = getattr(self._model.config, "max_position_embeddings", None)
        if room and len(prompt) + _MAX_ANSWER_TOKENS > room:
            raise InputError(
                f'the catalogue and the request take {len(prompt):,} tokens, and "{self.name}" has room for '
                f"{max(room - _MAX_ANSWER_TOKENS, 0):,}; name a model with a longer context"
            )
        blank = self._tokens([*messages[:-1], {"role": "user", "content": ""}])
        shared = [
            token
            for token, _ in takewhile(lambda two: two[0] == two[1], zip(prompt[:-1], blank, strict=False))
        ]
        if shared != self._opening[0]:
            cache = DynamicCache(config=self._model.config)
            self._read(shared, cache)
            self._opening = shared, cache
        return prompt[len(shared) :], deepcopy(self._opening[1])

    def _tokens(self, messages: Messages) -> list[int]:
        if self._tokenizer.chat_template:
            text = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        else:
            text = (
                "".join(f"{message['role']}: {message['content']}\n" for message in messages) + "assistant: "
            )
        return list(self._tokenizer.encode(text, add_special_tokens=not self._tokenizer.chat_template))

    def _read(self, tokens: list[int], cache: Any) -> torch.Tensor:
        """Extend `cache` by `tokens`, and give the logits of the next token."""
        takes = inspect.signature(self._model.forward).parameters
        options = {"cache" if "cache" in takes else "past_key_values": cache, "use_cache": True}
        options |= {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        with torch.no_grad():
            output = self._model(torch.tensor([tokens], device=self._model.device), **options)
        logits: torch.Tensor = output.logits[0, -1].cpu()
        return logits

    @cached_property
    def _model(self) -> Any:
        return load_model(AutoModelForCausalLM, self.name, _ROLE)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_processor(AutoTokenizer, self.name, _ROLE)

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        tokenizer = self._tokenizer
        with loading(self.name, _ROLE):
            return from_tokenizer(tokenizer)
