"""A Hugging Face model's likelihoods for texts, and its responses to prompts."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_exception
from modelassay.data.records import Records
from modelassay.data.texts import get_prompts, get_texts
from modelassay.models.huggingface.config import LanguageConfig
from modelassay.models.huggingface.tokens import IGNORE_INDEX, PromptTokenizer, TokenizedExample
from modelassay.models.torch.stacking import count_parameters

_STATISTIC_COUNT = 5
LOG_LIKELIHOOD, TOKEN_COUNT, MIN_K, ACCURACY, PREFIX_LOG_LIKELIHOOD = range(_STATISTIC_COUNT)
"""The column indices of `LanguageModel.compute_text_statistics`."""

PREFIX_TOKEN_COUNT = 63
"""The length of a text's prefix: the tokens that a causal model predicts of a text that is truncated to 64."""

_MIN_K_FRACTION = 0.2
_MAX_BATCH_TOKENS = 1024


@dataclass(frozen=True, kw_only=True)
class LanguageModel:
    """A `TokenScorer` and `TokenizingGenerator`. It runs `network` on its current device, and restores its mode.

    Attributes:
        network: The transformers model. It is not copied.
        prompt_tokenizer: Tokenizes records for `network`.
        config: The plan's `[language]` section.
        thread_count: The number of CPU threads that torch may use.
        has_prompts: Whether the audit's records have prompts.
    """

    network: Any
    prompt_tokenizer: PromptTokenizer
    config: LanguageConfig
    thread_count: int
    has_prompts: bool = False

    @property
    def description(self) -> str:
        """The architecture and the number of parameters."""
        return f"{type(self.network).__name__} of {count_parameters(self.network):,} parameters"

    @property
    def context_length(self) -> int:
        """The maximum number of input tokens."""
        return self.prompt_tokenizer.context_length

    @property
    def max_new_tokens(self) -> int:
        """The maximum number of tokens in a response."""
        return min(self.config.new_tokens, self.context_length // 2)

    @property
    def requires_prompts(self) -> bool:
        """Whether it is a sequence-to-sequence model."""
        return not self.prompt_tokenizer.is_causal

    @property
    def uses_chat_template(self) -> bool:
        """Whether prompts are formatted by the tokenizer's chat template."""
        return self.prompt_tokenizer.uses_chat_template

    @cached_property
    def digest(self) -> str:
        """The SHA-256 digest of the weights."""
        hasher = hashlib.sha256()
        for parameter in self.network.parameters():
            hasher.update(parameter.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        return hasher.hexdigest()

    def with_record_format(self, *, has_prompts: bool) -> Self:
        """Return a copy for records with prompts, or without. Only prompts are formatted by a chat template."""
        prompt_tokenizer = self.prompt_tokenizer
        has_template = prompt_tokenizer.is_causal and bool(prompt_tokenizer.tokenizer.chat_template)
        uses_template = has_prompts and has_template and self.config.chat_template
        prompt_tokenizer = replace(prompt_tokenizer, uses_chat_template=uses_template)
        return replace(self, prompt_tokenizer=prompt_tokenizer, has_prompts=has_prompts)

    def truncate_record(self, prompt: str, text: str, max_tokens: int) -> tuple[str, str]:
        """Return the prompt and the text that remain within `max_tokens`."""
        return self.prompt_tokenizer.truncate_record(prompt, text, max_tokens)

    def compute_text_statistics(self, records: Records) -> Floats:
        """Return one row for each record's text.

        The columns are its log-likelihood, its token count, Min-K%++, the next-token accuracy, and the mean
        log-likelihood of its prefix.
        """
        statistics = np.empty((len(records), _STATISTIC_COUNT))
        with self._run_inference():
            pairs = zip(get_prompts(records), get_texts(records), strict=True)
            examples = [self.prompt_tokenizer.encode_example(prompt, text) for prompt, text in pairs]
            for batch in _iter_batches([max(len(example.input_ids), len(example.labels)) for example in examples]):
                batch_logits, batch_labels = self.compute_token_logits([examples[index] for index in batch])
                for index, logits, labels in zip(batch, batch_logits, batch_labels, strict=True):
                    has_label = labels != IGNORE_INDEX
                    statistics[index] = _compute_statistics(logits[has_label], labels[has_label])
        if not np.isfinite(statistics).all():
            raise InputError("The model returns NaN or infinity for some texts. Check its weights, or use float32.")
        return statistics

    def generate_responses(self, records: Records) -> NDArray[Any]:
        """Return the response to each record's prompt, by the model's generation config but without sampling."""
        responses = np.empty(len(records), dtype=object)
        with self._run_inference():
            prompts = [
                self.prompt_tokenizer.encode_prompt(prompt, self.max_new_tokens) for prompt in get_prompts(records)
            ]
            for batch in _iter_batches([len(prompt) + self.max_new_tokens for prompt in prompts]):
                responses[batch] = self._generate_batch([prompts[index] for index in batch])
        return responses

    def compute_token_logits(self, examples: Sequence[TokenizedExample]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the logits, of shape (example_count, length, vocabulary_size), and the padded labels."""
        labels = self._pad_sequences([example.labels for example in examples], IGNORE_INDEX)
        inputs = self._build_inputs([example.input_ids for example in examples])
        if not self.prompt_tokenizer.is_causal:
            inputs["labels"] = labels  # the model derives the decoder's inputs from them
        logits = self.network(**inputs, use_cache=False).logits
        return logits, labels.to(logits.device)

    @contextmanager
    def use_threads(self) -> Iterator[None]:
        """Set torch's number of threads to `thread_count` within the context."""
        previous_count = torch.get_num_threads()
        torch.set_num_threads(self.thread_count)
        try:
            yield
        finally:
            torch.set_num_threads(previous_count)

    def _generate_batch(self, prompts: list[list[int]]) -> list[str]:
        tokenizer, is_causal = self.prompt_tokenizer.tokenizer, self.prompt_tokenizer.is_causal
        inputs = self._build_inputs(prompts, padding_side="left" if is_causal else "right")
        model_eos = self.network.generation_config.eos_token_id
        eos_token_ids = [*(model_eos if isinstance(model_eos, list) else [model_eos]), tokenizer.eos_token_id]
        output_ids = self.network.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=self.max_new_tokens,
            num_return_sequences=1,
            return_dict_in_generate=False,
            pad_token_id=self.prompt_tokenizer.pad_token_id,
            eos_token_id=[token_id for token_id in eos_token_ids if token_id is not None] or None,
        )
        if is_causal:
            output_ids = output_ids[:, inputs["input_ids"].shape[1] :]
        return [text.strip() for text in tokenizer.batch_decode(output_ids, skip_special_tokens=True)]

    def _build_inputs(self, sequences: list[list[int]], padding_side: str = "right") -> dict[str, torch.Tensor]:
        return {
            "input_ids": self._pad_sequences(sequences, self.prompt_tokenizer.pad_token_id, padding_side),
            "attention_mask": self._pad_sequences([[1] * len(sequence) for sequence in sequences], 0, padding_side),
        }

    def _pad_sequences(
        self, sequences: list[list[int]], padding_value: int, padding_side: str = "right"
    ) -> torch.Tensor:
        tensors = [torch.tensor(sequence, device=self.network.device) for sequence in sequences]
        return pad_sequence(tensors, batch_first=True, padding_value=padding_value, padding_side=padding_side)

    @contextmanager
    def _run_inference(self) -> Iterator[None]:
        """Use evaluation mode without gradients, and convert a failure into an InputError."""
        training_modes = [(module, module.training) for module in self.network.modules()]
        self.network.eval()
        try:
            with torch.no_grad(), self.use_threads():
                yield
        except Exception as error:  # the user's model may raise anything
            raise InputError(
                f"The model cannot run on these texts ({format_exception(error)}). Check that the tokenizer belongs "
                "to the model, or lower language.max_tokens."
            ) from error
        finally:
            for module, is_training in training_modes:
                module.training = is_training


def _iter_batches(lengths: list[int]) -> Iterator[list[int]]:
    """Yield the indices of sequences of similar length, to minimize padding."""
    order = np.argsort(lengths, kind="stable")[::-1].tolist()
    start = 0
    while start < len(order):
        batch_size = max(1, _MAX_BATCH_TOKENS // lengths[order[start]])
        yield order[start : start + batch_size]
        start += batch_size


def _compute_statistics(logits: torch.Tensor, labels: torch.Tensor) -> list[float]:
    """Return one text's row of `compute_text_statistics`.

    Min-K%++ (Zhang et al., arXiv 2404.02936) standardizes each token's log-probability by its mean and standard
    deviation under the model's distribution at that position, and averages the lowest of these.
    """
    log_probabilities = logits.float().log_softmax(dim=-1).clamp(min=-1e4)
    probabilities = log_probabilities.exp()
    label_log_probabilities = log_probabilities.gather(-1, labels[:, None])[:, 0]
    mean = (probabilities * log_probabilities).sum(dim=-1)
    variance = (probabilities * (log_probabilities - mean[:, None]).square()).sum(dim=-1)
    z_scores = (label_log_probabilities - mean) / variance.sqrt().clamp(min=1e-6)
    return [
        float(label_log_probabilities.double().sum()),
        float(len(labels)),
        float(z_scores.topk(ceil(_MIN_K_FRACTION * len(labels)), largest=False).values.mean()),
        float((log_probabilities.argmax(dim=-1) == labels).float().mean()),
        float(label_log_probabilities[:PREFIX_TOKEN_COUNT].mean()),
    ]
