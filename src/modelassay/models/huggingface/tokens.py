"""Tokenizing records for a causal or a sequence-to-sequence model."""

from dataclasses import dataclass
from typing import Any

IGNORE_INDEX = -100
"""The label of a position that the loss ignores, in torch and transformers."""


@dataclass(frozen=True)
class TokenizedExample:
    """A record's token IDs. A causal model's `labels` are the token that follows each of `input_ids`."""

    input_ids: list[int]
    labels: list[int]


@dataclass(frozen=True, kw_only=True)
class PromptTokenizer:
    """Tokenizes a prompt together with its text.

    Attributes:
        tokenizer: The model's transformers tokenizer.
        is_causal: False for a sequence-to-sequence model.
        context_length: The maximum number of input tokens.
        uses_chat_template: Whether a prompt is formatted by the tokenizer's chat template.
        separator: Appended to a prompt, unless the chat template is used.
    """

    tokenizer: Any
    is_causal: bool
    context_length: int
    uses_chat_template: bool = False
    separator: str = ""

    @property
    def pad_token_id(self) -> int:
        """The token for padding. Padding is masked, so any token serves if the tokenizer has none."""
        token_ids = self.tokenizer.pad_token_id, self.tokenizer.eos_token_id
        return next((token_id for token_id in token_ids if token_id is not None), 0)

    def truncate_record(self, prompt: str, text: str, max_tokens: int) -> tuple[str, str]:
        """Return the prompt and the text within `max_tokens`: in total, or each for a sequence-to-sequence model."""
        if not self.is_causal:
            return self._truncate_text(prompt, max_tokens), self._truncate_text(text, max_tokens)
        context = self._format_prompt(prompt)
        return prompt, self._truncate_text(context + text, max_tokens)[len(context) :]

    def encode_example(self, prompt: str, text: str, *, add_eos: bool = False) -> TokenizedExample:
        """Return the example in which only the text's tokens have labels. `add_eos` ends it with the EOS token."""
        if not self.is_causal:
            labels = self.tokenizer(text_target=text, verbose=False)["input_ids"]
            if add_eos:
                labels = self._append_eos(labels)
            return TokenizedExample(self.encode_prompt(prompt, 0), labels[: self.context_length] or [self.pad_token_id])
        context = self._format_prompt(prompt)
        token_ids, context_ids = self._encode_text(context + text), self._encode_text(context)
        if add_eos:
            token_ids = self._append_eos(token_ids)
        # The prompt's last characters may merge with the text's first into one token, which then has a label.
        pairs = enumerate(zip(context_ids, token_ids, strict=False))
        text_start = next((index for index, (alone, joined) in pairs if alone != joined), len(context_ids))
        dropped_count = text_start - self.context_length // 2 if text_start >= self.context_length else 0
        token_ids = token_ids[dropped_count:][: self.context_length]
        if len(token_ids) < 2:  # the first token is never predicted
            token_ids = [self.pad_token_id] * (2 - len(token_ids)) + token_ids
        label_start = min(max(text_start - dropped_count, 1), len(token_ids) - 1)
        return TokenizedExample(token_ids[:-1], [IGNORE_INDEX] * (label_start - 1) + token_ids[label_start:])

    def encode_prompt(self, prompt: str, max_new_tokens: int) -> list[int]:
        """Return the token IDs of `prompt`, truncated so that `max_new_tokens` more fit in the context."""
        token_ids = self._encode_text(self._format_prompt(prompt))
        if not self.is_causal:
            return token_ids[: self.context_length] or [self.pad_token_id]
        if token_ids[-1:] == [self.tokenizer.eos_token_id] and not prompt.endswith(self.tokenizer.eos_token):
            token_ids.pop()
        return token_ids[max_new_tokens - self.context_length :] or [self.pad_token_id]

    def _format_prompt(self, prompt: str) -> str:
        if not self.uses_chat_template:
            return prompt + self.separator
        messages = [{"role": "user", "content": prompt}]
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def _encode_text(self, text: str) -> list[int]:
        return list(self._call_tokenizer(text)["input_ids"])

    def _call_tokenizer(self, text: str, *, return_offsets: bool = False) -> Any:
        # A chat template adds the special tokens itself.
        return self.tokenizer(
            text, add_special_tokens=not self.uses_chat_template, return_offsets_mapping=return_offsets, verbose=False
        )

    def _append_eos(self, token_ids: list[int]) -> list[int]:
        eos_token_id = self.tokenizer.eos_token_id
        return token_ids if eos_token_id is None or token_ids[-1:] == [eos_token_id] else [*token_ids, eos_token_id]

    def _truncate_text(self, text: str, max_tokens: int) -> str:
        excess_count = len(self._encode_text(text)) - max_tokens
        if excess_count <= 0:
            return text
        if not self.tokenizer.is_fast:
            return str(self.tokenizer.convert_tokens_to_string(self.tokenizer.tokenize(text)[:-excess_count]))
        end_offsets = [end for _, end in self._call_tokenizer(text, return_offsets=True)["offset_mapping"] if end]
        return text[: max(end_offsets[:-excess_count], default=0)]
