"""A model's loss, and the encoding of the labels that it expects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType
from modelassay.models.keras.backend import keras


def select_loss(model: Any, output_type: OutputType, widths: Sequence[int]) -> Any:
    """Return the compiled loss or, for a model without one, the usual loss for outputs of these `widths`."""
    if (loss := getattr(model, "loss", None)) is not None:
        return loss
    if output_type == "values":
        return "mean_squared_error"
    loss_type = keras.losses.BinaryCrossentropy if max(widths) == 1 else keras.losses.SparseCategoricalCrossentropy
    return loss_type(from_logits=output_type == "margins")


def encode_labels(model: Any, records: Records, loss: Any, widths: Sequence[int]) -> Any:
    """Return the labels as `fit` takes them, for `loss` and for outputs of these `widths`.

    Raises:
        ValueError: The records lack the label of an output.
    """
    labels = records.list_output_labels() if records.spec.outputs else [records.labels]
    if len(widths) == 1 and len(labels) > 1:
        return np.column_stack(labels).astype(np.float32)
    if len(widths) != len(labels):
        raise ValueError(f"it has {len(widths)} outputs, and the records have labels for {len(labels)}")
    if isinstance(loss, Mapping):
        loss = [
            loss[name] for name in (sorted(model.output) if isinstance(model.output, Mapping) else model.output_names)
        ]
    losses = loss if isinstance(loss, list | tuple) else [loss] * len(widths)
    arrays = list(map(_encode_output_labels, labels, losses, widths, strict=True))
    is_structured = len(arrays) > 1 or isinstance(getattr(model, "output", None), Mapping)
    return keras.tree.pack_sequence_as(model.output, arrays) if is_structured else arrays[0]


def _encode_output_labels(labels: NDArray[Any], loss: Any, width: int) -> NDArray[Any]:
    if width == 1:
        return labels.astype(np.float32)[:, None]
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return labels if "sparse" in name.lower() else np.eye(width, dtype=np.float32)[labels]
