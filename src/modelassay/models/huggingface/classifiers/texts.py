"""A sequence classifier as a module that takes texts, pairs of texts or padded token IDs."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, Literal, override

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from modelassay.core.errors import InputError, format_values
from modelassay.data.item_structure import ItemStructure
from modelassay.data.records import Records
from modelassay.models.black_box import BlackBoxPredictor
from modelassay.models.capabilities import OutputType
from modelassay.models.huggingface.classifiers.modules import ClassifierModule
from modelassay.models.torch.predictor import ModuleQuery
from modelassay.training.base import Predictor

_INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids")
"""The second axis of the encoded records. The last is present only if the tokenizer returns it."""
_MASK_INDEX = _INPUT_NAMES.index("attention_mask")
_PREDICTION_BATCH_SIZE = 32
_NO_LIMIT = 1_000_000


class SequenceClassifier(ClassifierModule):
    """Tokenizes as in training, and passes each batch with its attention mask and without surplus padding."""

    def __init__(self, network: Any, tokenizer: Any, max_tokens: int | None = None) -> None:
        """Wrap `network`, whose config gets a `pad_token_id` if it has none. `max_tokens` overrides the truncation."""
        super().__init__(network, tokenizer)
        config = network.config.get_text_config()
        if getattr(config, "pad_token_id", None) is None and tokenizer is not None:
            # A decoder finds each text's last token by this ID.
            config.pad_token_id = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        self.pad_token_id: int | None = getattr(config, "pad_token_id", None)
        # A tokenizer keeps, and saves, the truncation of its last call.
        truncation = getattr(getattr(tokenizer, "backend_tokenizer", None), "truncation", None) or {}
        self.truncation_strategy = truncation.get("strategy", "longest_first")
        self.max_tokens = min(
            max_tokens or truncation.get("max_length") or getattr(tokenizer, "model_max_length", _NO_LIMIT),
            _count_positions(network),
        )

    @override
    def encode_records(self, records: Records) -> Tensor:
        if not isinstance(records.features, pd.DataFrame):
            raise InputError("A sequence classifier takes texts, or input_ids of shape (record_count, token_count).")
        if has_token_ids(records):
            return self._encode_token_ids(records.features.to_numpy(np.int32, copy=True), records.spec.item_structure)
        if self.preprocessor is None:
            raise InputError(
                "The model has no tokenizer. Save it into the model's directory with tokenizer.save_pretrained(), "
                "name a model that has it with --base-model, or in Python pass the pair (model, tokenizer)."
            )
        texts = [list(map(str, column)) for _, column in records.features.items()]
        encoding = self.preprocessor(
            *texts, truncation=self.truncation_strategy, max_length=self.max_tokens, return_attention_mask=True
        )
        planes = [
            self._pad_rows(encoding[name], (self.pad_token_id or 0) if name == "input_ids" else 0)
            for name in _INPUT_NAMES
            if name in encoding
        ]
        return torch.stack(planes, dim=1)

    @override
    def compute_network_logits(self, inputs: Tensor) -> Tensor:
        lengths = (inputs[:, _MASK_INDEX] * torch.arange(1, inputs.shape[2] + 1, device=inputs.device)).amax(dim=1)
        order = lengths.argsort(stable=True)
        logits = []
        for batch in order.split(len(order) if self.training else _PREDICTION_BATCH_SIZE):
            planes = inputs[batch, :, : max(1, int(lengths[batch].max()))].long().unbind(dim=1)
            logits.append(self.network(**dict(zip(_INPUT_NAMES, planes, strict=False)), return_dict=True).logits)
        return torch.cat(logits)[order.argsort()]

    @override
    def describe_preprocessing(self) -> str:
        vocabulary = self.preprocessor is not None and sorted(self.preprocessor.get_vocab().items())
        side = getattr(self.preprocessor, "truncation_side", None)
        return repr((vocabulary, self.max_tokens, self.truncation_strategy, side))

    @override
    def build_predictor(self, query: ModuleQuery, output_type: OutputType) -> Predictor:
        return BlackBoxPredictor(query, output_type)  # token IDs have no gradient

    def describe_truncation(self) -> str:
        """Return a sentence that states the token limit, and how to change it."""
        limit = "are not truncated" if self.max_tokens == _NO_LIMIT else f"are truncated to {self.max_tokens:,} tokens"
        return f"Texts {limit}; if training differed, set recipe.max_tokens."

    def _encode_token_ids(self, rows: NDArray[np.int32], structure: ItemStructure | None) -> Tensor:
        """The items of a torch dataset may also hold the mask and the token types, by name or else in this order."""
        fields = structure.get_column_slices().items() if structure else ()
        planes = {
            key if isinstance(key := field.path[-1], str) else default_name: rows[:, columns]
            for (field, columns), default_name in zip(fields, cycle(_INPUT_NAMES))
        } or {"input_ids": rows}
        if "input_ids" not in planes or planes.keys() - set(_INPUT_NAMES):
            raise InputError(
                f"The dataset's items have the inputs {format_values(planes)}, but a sequence classifier takes "
                f"{format_values(_INPUT_NAMES)}. Remove the others, or pass a prediction function with --train."
            )
        planes.setdefault("attention_mask", (planes["input_ids"] != self.pad_token_id).astype(np.int32))
        return torch.from_numpy(np.stack([planes[name] for name in _INPUT_NAMES if name in planes], axis=1))

    def _pad_rows(self, rows: Sequence[Sequence[int]], value: int) -> Tensor:
        """Pad on the side that leaves a text's logits unchanged. XLNet reads the last position, whatever it holds."""
        reads_last_position = getattr(self.network.config, "summary_type", None) == "last"
        side: Literal["left", "right"] = "left" if reads_last_position else "right"
        tensors = [torch.tensor(row or [value], dtype=torch.int32) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=value, padding_side=side)


def has_token_ids(records: Records) -> bool:
    """Return whether the features of `records` are numbers instead of texts."""
    return isinstance(records.features, pd.DataFrame) and records.features.select_dtypes(exclude="number").columns.empty


def _count_positions(network: Any) -> int:
    """Return the maximum number of input tokens. RoBERTa's positions start after its padding index."""
    count = getattr(network.config, "max_position_embeddings", None) or -1
    if count < 0:
        return _NO_LIMIT
    padding_indices = (
        getattr(layer, "padding_idx", None) for name, layer in network.named_modules() if "position_embeddings" in name
    )
    return int(count - max((index + 1 for index in padding_indices if index is not None), default=0))
