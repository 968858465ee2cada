"""Converting a model's raw outputs (probabilities, logits, labels or regression values) into scores."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from modelassay.core.arrays import Floats
from modelassay.core.errors import format_values
from modelassay.data.categories import match_categories
from modelassay.data.readers.torch_datasets import to_numpy
from modelassay.models.capabilities import OutputType

type Classes = tuple[Any, ...] | None
"""A classifier's labels in the order of its scores; None for a regressor."""

_PROBABILITY_TOLERANCE = 1e-4
_MAX_QUOTED_LABEL_LENGTH = 20


def build_output_table(outputs: Any, record_count: int) -> pd.DataFrame:
    """Return `outputs` as a table with one row per record. Its columns have names if the outputs have.

    Raises:
        ValueError: The number of rows is not `record_count`.
    """
    outputs = to_numpy(getattr(outputs, "logits", outputs))
    if isinstance(outputs, np.ndarray) and len(outputs) == record_count:
        outputs = outputs.reshape(record_count, -1)
    table = pd.DataFrame(outputs).infer_objects()
    if len(table) != record_count:
        raise ValueError(f"{len(table)} predictions for {record_count} rows")
    return table


def infer_output_type(table: pd.DataFrame, classes: Classes) -> OutputType:
    """Return the type of the outputs in `table`; raise ValueError if it mixes a label with a score."""
    if classes is None:
        return "values"
    if table.shape[1] == 1 and (
        table.dtypes.iloc[0].kind != "f" or (match_categories(table.iloc[:, 0], classes) >= 0).all()
    ):
        return "labels"
    values = table.fillna(0).to_numpy(np.float64)
    if values.shape[1] == 2 and np.isin(values, (0, 1)).all(axis=0).sum() == 1:
        raise ValueError("one column looks like a label and the other like a score; give only the score")
    is_probability = (values >= -_PROBABILITY_TOLERANCE) & (values <= 1 + _PROBABILITY_TOLERANCE)
    return "probabilities" if is_probability.all() else "margins"


def has_class_indices(table: pd.DataFrame, classes: Classes) -> bool:
    """Return whether the predicted labels are indices into `classes`, as from argmax, rather than its values."""
    labels, classes = table.iloc[:, 0], classes or ()
    are_indices = table.shape[1] == 1 and labels.dtype.kind in "iu" and labels.between(0, len(classes) - 1).all()
    return bool(are_indices and (match_categories(labels, classes) < 0).any())


def convert_to_scores(table: pd.DataFrame, classes: Classes, output_type: OutputType) -> Floats:
    """Return probabilities in the order of `classes`, one-hot for a label; or a regressor's values.

    Raises:
        ValueError: The number of columns, or a label, does not match `classes`.
    """
    if classes is None:
        if table.shape[1] != 1:
            raise ValueError(f"{table.shape[1]} values a row for one label")
        return table.iloc[:, 0].to_numpy(np.float64)
    if output_type == "labels":
        class_indices = match_categories(table.iloc[:, 0], classes)
        if (class_indices >= 0).all():
            return np.eye(len(classes)).take(class_indices, axis=0)
        if table.dtypes.iloc[0].kind != "f":
            label = str(table.iloc[class_indices < 0, 0].iloc[0])
            # A longer text is probably an error message, which may quote a record.
            description = repr(label) if len(label) <= _MAX_QUOTED_LABEL_LENGTH else f"of {len(label)} characters"
            raise ValueError(f"the label {description} is none of {format_values(classes)}")
    are_logits = output_type == "margins"
    scores = _align_columns(table, classes, fill_value=-np.inf if are_logits else 0)
    if scores.shape[1] == 1 and len(classes) == 2:
        scores = np.hstack([np.zeros_like(scores) if are_logits else 1 - scores, scores])
    if scores.shape[1] != len(classes):
        raise ValueError(f"{scores.shape[1]} scores a row for {len(classes)} classes")
    return np.asarray(softmax(scores, axis=1) if are_logits else scores.clip(0, 1))


def convert_to_labels(scores: Floats) -> np.ndarray:
    """Return the index of each row's most probable class, or a regressor's `scores` unchanged."""
    return scores if scores.ndim == 1 else np.asarray(scores.argmax(axis=1))


def _align_columns(table: pd.DataFrame, classes: tuple[Any, ...], *, fill_value: float) -> Floats:
    """Columns that are named after classes may be in any order, and may cover only the top classes."""
    has_names = not isinstance(table.columns, pd.RangeIndex)
    if not has_names or (class_indices := match_categories(pd.Series(table.columns), classes)).min() < 0:
        return table.to_numpy(np.float64)
    scores = np.full((len(table), len(classes)), fill_value, dtype=np.float64)
    scores[:, class_indices] = table.fillna(fill_value).to_numpy(np.float64)
    if len(class_indices) == 1 and len(classes) == 2 and fill_value == 0:
        scores[:, 1 - class_indices[0]] = 1 - scores[:, class_indices[0]]
    return scores
