"""Converting records to tensors, and a module's outputs to logits."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType

_MIN_PROBABILITY = 1e-30


@runtime_checkable
class RecordEncoder(Protocol):
    """A module that converts records into its own input, as a text classifier does with its tokenizer."""

    def encode_records(self, records: Records) -> Tensor:
        """Return one tensor on the CPU, with the records along its first axis."""


def select_device() -> torch.device:
    """Return the GPU if there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build_input_tensor(records: Records, module: nn.Module) -> Tensor:
    """Return the features on the CPU, in the dtype of the module's weights.

    Integer features stay integers only if the module has an embedding.
    """
    torch.set_num_threads(1)  # one thread per fit, as for every other library
    if isinstance(module, RecordEncoder):
        return module.encode_records(records)
    features = records.to_model_input()
    array = features.toarray() if records.spec.layout == "sparse" else np.asarray(features)
    if array.dtype.kind in "iu" and any(map(_is_embedding, module.modules())):
        return torch.from_numpy(np.ascontiguousarray(array, dtype=np.int64))
    dtype = get_float_dtype(module)
    array = np.ascontiguousarray(array, np.float64 if dtype == torch.float64 else np.float32)
    return torch.from_numpy(array).to(dtype)


def get_float_dtype(module: nn.Module) -> torch.dtype:
    """Return the dtype of the module's weights."""
    return next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)


def build_label_tensor(records: Records) -> Tensor:
    """Return the class indices as int64, or a regressor's labels as float32; several outputs as a float32 matrix."""
    if records.spec.outputs:
        return torch.tensor(np.column_stack(records.list_output_labels()), dtype=torch.float32)
    return torch.tensor(records.labels, dtype=torch.float32 if records.spec.classes is None else torch.int64)


def list_outputs(module: nn.Module, inputs: Tensor) -> list[Tensor]:
    """Return `select_record_outputs` of the module's result for `inputs`."""
    return select_record_outputs(module(inputs), len(inputs))


def select_record_outputs(outputs: Any, record_count: int) -> list[Tensor]:
    """Return each tensor of a module's result that has one row per record; only `logits` if it has that name."""
    if isinstance(outputs, Tensor):
        return [outputs if outputs.shape[:1] == (record_count,) else outputs.reshape(record_count, -1)]
    logits = outputs.get("logits") if isinstance(outputs, Mapping) else getattr(outputs, "logits", None)
    if isinstance(logits, Tensor):
        return [logits]
    values = outputs.values() if isinstance(outputs, Mapping) else outputs
    return [value for value in values if isinstance(value, Tensor) and value.shape[:1] == (record_count,)]


def compute_output(module: nn.Module, inputs: Tensor, output_index: int = 0) -> Tensor:
    """Return the output at `output_index`, with one row per record."""
    return torch.reshape(list_outputs(module, inputs)[output_index], (len(inputs), -1))


def convert_to_logits(outputs: Tensor, output_type: OutputType) -> Tensor:
    """Return one logit per class, also for a binary classifier with one output unit; a regressor's values unchanged."""
    if output_type == "values":
        return outputs
    are_logits = output_type == "margins"
    if outputs.shape[1] == 1:
        outputs = torch.cat([torch.zeros_like(outputs) if are_logits else 1 - outputs, outputs], dim=1)
    return outputs if are_logits else outputs.clamp_min(_MIN_PROBABILITY).log()


def _is_embedding(layer: nn.Module) -> bool:
    if isinstance(layer, torch.fx.GraphModule):
        return "embedding" in str(layer.graph)
    return isinstance(layer, nn.Embedding | nn.EmbeddingBag) or "Embedding" in getattr(layer, "original_name", "")
