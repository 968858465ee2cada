"""Loading and querying the model behind `guard serve` and `guard trace`. No other guard module touches the model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_values
from modelassay.core.files import require_file
from modelassay.data.columns import parse_column
from modelassay.data.features import DatasetSpec
from modelassay.data.numbers import NumberParser
from modelassay.data.readers.tables import wrap_dataframe
from modelassay.data.records import Records
from modelassay.data.schema import Schema
from modelassay.models.base import LoadOptions, ModelSource, Target
from modelassay.models.black_box import BlackBox, MultiOutputQuery, QueryFunction
from modelassay.models.capabilities import NativePredictor
from modelassay.models.containers import is_python_reference
from modelassay.models.outputs import (
    Classes,
    build_output_table,
    convert_to_labels,
    convert_to_scores,
    has_class_indices,
    infer_output_type,
)
from modelassay.models.registry import load_target, resolve_adapter
from modelassay.training.base import Predictor

_PROBABILITY_SUM_TOLERANCE = 1e-2
"""It allows for half precision."""
_CLASSES_HINT = "list its classes in web.classes, in the order of its scores"


class ServedModel:
    """A model that predicts on the rows of a request, each a mapping by column name, a list or a text."""

    def __init__(self, target: Target) -> None:
        self._target, self._schema = target, target.schema
        # Unlike the target's methods, the predictor's do not put the model's exceptions into an InputError.
        self._predictor = target.require_capability(Predictor)
        self._native_predictor = target.get_capability(NativePredictor)

    @property
    def feature_names(self) -> Sequence[str] | None:
        """The input columns in the model's order, or None if they are unnamed."""
        return self._schema.names

    @property
    def feature_count(self) -> int | None:
        """The number of input columns, or None if it is unknown."""
        return len(self._schema.columns) if self._schema.columns else None

    @property
    def is_classifier(self) -> bool:
        """Whether the model is known to predict class labels."""
        return self._schema.classes is not None

    @property
    def has_probabilities(self) -> bool:
        """Whether the model is known to output class probabilities."""
        return self._target.output_type == "probabilities"

    @property
    def classes(self) -> list[Any]:
        """A classifier's labels as JSON values, in the order of its probabilities."""
        return list(self._schema.classes or ())

    @property
    def classes_hint(self) -> str:
        """For a model that may be a classifier without declaring it, a sentence on how to do so; otherwise empty."""
        is_undeclared = isinstance(self._predictor, _BlackBoxScorer) and not self.is_classifier
        return f" If the model is a classifier, {_CLASSES_HINT}." if is_undeclared else ""

    def predict_labels(self, rows: list[Any]) -> list[Any]:
        """Return one class label, or one regression value, per row."""
        return self._predict_records(_build_records(rows, self._schema))

    def predict_response(self, rows: list[Any]) -> dict[str, Any]:
        """Return the JSON response: `predictions`, and also `classes` and `probabilities` if `has_probabilities`.

        Raises:
            InputError: The rows are invalid. The message is sent to the client, so it must not quote training data.
        """
        records = _build_records(rows, self._schema)
        if not self.has_probabilities:
            return {"predictions": self._predict_records(records)}
        probabilities = self._predictor.predict_scores(records)
        if self._target.predicts_argmax and not self._native_predictor:
            predictions = self._decode_labels(convert_to_labels(probabilities))
        else:
            predictions = self._predict_records(records)
        return {"predictions": predictions, "classes": self.classes, "probabilities": probabilities.tolist()}

    def validate_watermark_support(self) -> None:
        """Raise InputError unless the model has one output and always predicts its most probable class."""
        if not self.has_probabilities:
            raise InputError(
                "The watermark needs a classifier with one output and probabilities. Remove [watermark]."
                + self.classes_hint
            )
        if not self._target.predicts_argmax:
            raise InputError(
                f"The model ({self._target.description}) does not always predict its most probable class, so its "
                "labels would reveal the watermark. Serve a model that does, such as a CalibratedClassifierCV, or "
                "remove [watermark]."
            )

    def _predict_records(self, records: Records) -> list[Any]:
        if self._native_predictor:
            return list(self._native_predictor.predict_native(records).tolist())
        return self._decode_labels(self._predictor.predict_labels(records))

    def _decode_labels(self, labels: np.ndarray) -> list[Any]:
        classes = self._schema.classes
        return list(labels.tolist()) if classes is None else [classes[index] for index in labels]


def load_served_model(
    path: Path, *, trust_pickle: bool, classes: Sequence[Any] = (), architecture: str | None = None
) -> ServedModel:
    """Load a classifier or a regressor with the adapters of the audit.

    Args:
        path: A model file or directory, or `FILE.py:NAME`.
        trust_pickle: Whether to load a format that can run code.
        classes: The guard's `web.classes`, which names the score columns of a model that stores no class labels.
            If neither has classes, the model's outputs are served unchanged as its predictions.
        architecture: For a file of weights only, the `FILE.py:NAME` of a function that builds the torch module.

    Raises:
        InputError: The model cannot be loaded, or it is a language model.
    """
    source = ModelSource.from_value(path)
    options = LoadOptions(trust_pickle=trust_pickle, purpose="serving", architecture=architecture)
    if not (is_python_reference(path) or (source.path and source.path.is_dir())):
        require_file(path)  # a mistyped path must not be taken for a hub name
    adapter, source = resolve_adapter(source, options)
    model = None if adapter.is_language_model(source) else load_target(source, options)
    if isinstance(model, BlackBox):
        model = _build_served_target(model, tuple(classes))
    if model is None or not model.is_predictor:
        raise InputError(
            f"{path.name} is a language model, and the guard protects only classifiers and regressors. "
            "Pass one of those; to test a language model, use modelassay audit."
        )
    return ServedModel(model)


class _BlackBoxScorer:
    """Converts a black box's outputs row by row, since no labelled records are available to infer their type."""

    def __init__(self, query: QueryFunction) -> None:
        self._default_query = query
        self._selected_query: QueryFunction | None = None

    def predict_scores(self, records: Records) -> Floats:
        if self._selected_query is None:
            self._selected_query = _select_score_output(self._default_query, records)
        table, classes = build_output_table(self._selected_query(records), len(records)), records.spec.classes
        if classes is None:
            return np.asarray(table.iloc[:, 0] if table.shape[1] == 1 else table)
        return _convert_to_probabilities(table, classes)

    def predict_labels(self, records: Records) -> np.ndarray:
        scores = self.predict_scores(records)
        return scores if records.spec.classes is None else convert_to_labels(scores)


def _build_served_target(black_box: BlackBox, configured_classes: tuple[Any, ...]) -> Target:
    classes: Classes = black_box.declared_classes
    if configured_classes and classes in (None, tuple(range(len(configured_classes)))):
        classes = configured_classes
    # Only a function can select its inputs by name without declaring them.
    layout = black_box.schema.layout or (None if black_box.may_change else "array")
    return Target(
        predictor=_BlackBoxScorer(black_box.query),
        output_type="values" if classes is None else "probabilities",
        description=black_box.description,
        schema=replace(black_box.schema, classes=classes, layout=layout),
    )


def _select_score_output(query: QueryFunction, records: Records) -> QueryFunction:
    """Return the query for the one output with a column for each class, so that no embedding is ever served."""
    queries = query.list_output_queries(records) if isinstance(query, MultiOutputQuery) else [query]
    if len(queries) == 1:
        return query
    class_count = len(records.spec.classes or ())
    matches = [
        candidate
        for candidate in queries
        if build_output_table(candidate(records), len(records)).shape[1] == class_count
    ]
    if len(matches) != 1:
        raise InputError(
            f"The model has {len(queries)} outputs. Serve a function that returns only its scores, or {_CLASSES_HINT}."
        )
    return matches[0]


def _convert_to_probabilities(table: pd.DataFrame, classes: tuple[Any, ...]) -> Floats:
    """A row of several scores is probabilities if it is non-negative and sums to 1; otherwise it is logits."""
    if table.shape[1] > 1:
        values = table.fillna(0).to_numpy(np.float64)
        is_normalized = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < _PROBABILITY_SUM_TOLERANCE)
        values = np.where(is_normalized[:, None], values, softmax(values, axis=1))
        return convert_to_scores(pd.DataFrame(values, columns=table.columns), classes, "probabilities")
    output_type = infer_output_type(table, classes)
    if output_type == "margins":  # a logit between 0 and 1 could not be told from a probability
        raise InputError("The model returns one score outside [0, 1]. Serve it with a final sigmoid.")
    if has_class_indices(table, classes):
        classes = tuple(range(len(classes)))
    return convert_to_scores(table, classes, output_type)


def _build_records(rows: list[Any], schema: Schema) -> Records:
    """Return unlabelled records in the model's layout or, if it declares none, in that of `rows`."""
    spec = DatasetSpec(schema.layout or "array", schema.classes)
    features: pd.DataFrame | np.ndarray
    if schema.names and schema.columns:
        features, spec = _build_named_frame(rows, schema), replace(spec, layout=schema.layout or "frame")
    elif schema.layout == "text" or (schema.layout is None and isinstance(rows[0], str)):
        features, spec = pd.DataFrame({"text": pd.Series(rows, dtype=object)}), replace(spec, layout="text")
    elif schema.layout == "dicts":
        features = pd.DataFrame(rows, dtype=object)
    elif isinstance(rows[0], dict):
        if schema.layout not in (None, "frame") or (schema.layout is None and schema.columns):
            raise InputError("The model has no column names, so each row must be a list in its column order.")
        features, spec = pd.DataFrame(rows), replace(spec, layout="frame")
    else:
        array = np.array(rows)
        features, spec = array.reshape(len(rows), -1), replace(spec, shape=array.shape[1:])
    row_numbers = np.arange(1, len(rows) + 1)
    return Records(features, np.zeros(len(rows), np.int64), pd.DataFrame(index=range(len(rows))), row_numbers, spec)


def _build_named_frame(rows: list[Any], schema: Schema) -> pd.DataFrame:
    columns = dict(zip(schema.names or (), schema.columns or (), strict=True))
    if isinstance(rows[0], dict) and (
        missing_names := [name for name, column in columns.items() if column.is_used and name not in rows[0]]
    ):
        raise InputError(f"The rows lack {format_values(missing_names)}. Send null for a missing value.")
    frame = pd.DataFrame(rows, columns=list(columns))
    parser = NumberParser(wrap_dataframe(frame, "the request"))
    for name, column in columns.items():
        if column.needs_category_dtype or frame[name].isna().any():  # JSON has neither that dtype nor NaN
            frame[name], _ = parse_column(frame[name], column, parser, is_typed=True)
    return frame
