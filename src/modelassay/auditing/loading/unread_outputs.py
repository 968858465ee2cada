"""Detecting a model's further heads, which an audit of one label does not read."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from modelassay.core.arrays import Floats
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.models.base import wrap_prediction_errors
from modelassay.models.black_box import BlackBox, MultiOutputQuery, sample_evenly
from modelassay.models.outputs import build_output_table
from modelassay.rubric.extraction import OUTPUT_COVERAGE_ID

_MAX_PROBE_RECORDS = 200
_MIN_EXPLAINED_VARIANCE = 0.8


def check_unread_outputs(model: BlackBox, selected: BlackBox, members: Records) -> list[Diagnostic]:
    """Return a failure if `model` returns an array that is unrelated to the one that `selected` reads.

    The selected scores' labels or logits, and the hidden features from which they are computed, are related.
    """
    if selected.query is model.query or not isinstance(model.query, MultiOutputQuery):
        return []
    sample = sample_evenly(members, _MAX_PROBE_RECORDS)
    with wrap_prediction_errors():
        tables = [build_output_table(query(sample), len(sample)) for query in model.query.list_output_queries(sample)]
    scores = _to_numbers(selected.query_outputs(sample))
    unread_count = sum(
        not (_is_predictable(values, scores) or _is_predictable(scores, values)) for values in map(_to_numbers, tables)
    )
    if not unread_count:
        return []
    message = (
        f"The model returns {len(tables)} arrays, and only the one that predicts the label was audited. {unread_count} "
        "of the others may be further heads, whose leakage is not measured. Pass a label for each head by repeating "
        "--label, or a model that returns only the output that you serve."
    )
    return [Diagnostic(id=OUTPUT_COVERAGE_ID, name="outputs", passed=False, message=message, understates=True)]


def _to_numbers(table: pd.DataFrame) -> Floats:
    """Labels, which are not floats, become indicator columns."""
    label_names = [name for name, values in table.items() if values.dtype.kind != "f"]
    return np.asarray(pd.get_dummies(table, columns=label_names).fillna(0), np.float64)


def _is_predictable(values: Floats, inputs: Floats) -> bool:
    """Return whether `values` are nearly linear in `inputs`, or in their usual transforms as class scores."""
    logits = inputs if inputs.shape[1] > 1 else np.column_stack([np.zeros(len(inputs)), inputs])
    is_top = logits == logits.max(axis=1, keepdims=True)
    transforms = np.log(np.abs(inputs) + 1e-30), softmax(logits, axis=1), is_top, inputs > 0.5
    predictors = np.column_stack([np.ones(len(inputs)), inputs, *transforms])
    residuals = values - predictors @ np.linalg.lstsq(predictors, values)[0]
    return bool(residuals.var(axis=0).sum() <= (1 - _MIN_EXPLAINED_VARIANCE) * values.var(axis=0).sum() + 1e-12)
