"""Estimators that predict several labels: their outputs, their scores and their training labels."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Floats
from modelassay.data.categories import match_categories
from modelassay.data.records import Records, concatenate_records
from modelassay.data.schema import Output
from modelassay.data.synthetic import crossover_records
from modelassay.models.capabilities import OutputType
from modelassay.models.introspection import get_library_name, is_instance_by_name
from modelassay.models.outputs import build_output_table, convert_to_scores
from modelassay.models.sklearn.composition import get_final_estimator

_INDICATOR_CLASSES = (0, 1)
_PER_OUTPUT_WRAPPERS = (
    "sklearn.MultiOutputClassifier",
    "sklearn.MultiOutputRegressor",
    "sklearn.ClassifierChain",
    "sklearn.RegressorChain",
)


def list_estimator_outputs(model: Any) -> tuple[Output, ...]:
    """Return the outputs of a fitted estimator whose attributes show that it has several; otherwise ()."""
    estimator = get_final_estimator(model)
    classes = getattr(estimator, "classes_", None)
    if classes is not None and len(classes) == 0:  # as in a CatBoost regressor
        classes = None
    if classes is not None and np.ndim(classes[0]) > 0:
        class_lists: list[Any] = [tuple(np.asarray(values).tolist()) for values in classes]
    else:
        class_lists = [None if classes is None else _INDICATOR_CLASSES] * _count_outputs(estimator, classes)
    outputs = tuple(Output(str(index), values) for index, values in enumerate(class_lists))
    return outputs if len(outputs) > 1 else ()


def convert_estimator_outputs(model: Any, result: Any, output_type: OutputType, records: Records) -> list[Floats]:
    """Return the scores for each of `records.spec.outputs`.

    Args:
        model: The estimator. A reference model may lack some of the audited model's classes.
        result: What its method for `output_type` returned: a list with one array per output, or one array.
        output_type: The type of `result`.
        records: The records that it was called with.
    """
    outputs = records.spec.outputs
    if not isinstance(result, list):
        matrix = result.toarray() if hasattr(result, "nnz") else np.asarray(result)
        result = list(matrix.reshape(len(records), -1).T)
    if len(result) != len(outputs):
        raise ValueError(f"{len(result)} outputs for {len(outputs)} labels")
    scores = []
    for array, output, fitted in zip(result, outputs, list_estimator_outputs(model) or outputs, strict=True):
        table = build_output_table(np.asarray(array), len(records))
        if output.classes is None or fitted.classes is None:
            scores.append(convert_to_scores(table, output.classes, output_type))
            continue
        class_indices = match_categories(pd.Series(fitted.classes), output.classes)
        if (class_indices < 0).any():  # a training function recoded the labels, which is assumed to keep their order
            class_indices = np.arange(len(fitted.classes))
        scores.append(np.zeros((len(records), len(output.classes))))
        scores[-1][:, class_indices] = convert_to_scores(table, fitted.classes, output_type)
    return scores


def add_missing_classes(estimator: Any, records: Records, seed: int) -> Records:
    """Append one synthetic record with a second class for each constant output, if `estimator` would reject those."""
    if not is_instance_by_name(estimator, *_PER_OUTPUT_WRAPPERS):
        return records
    rng, parts = np.random.default_rng(seed), [records]
    for index, (output, labels) in enumerate(zip(records.spec.outputs, records.list_output_labels(), strict=True)):
        if output.classes and (labels == labels[0]).all():
            first, second = (records.select_rows(rng.integers(len(records), size=1)) for _ in range(2))
            record = crossover_records(first, second, rng).select_output(index)
            record = replace(record, labels=(record.labels + 1) % len(output.classes))
            parts.append(record.select_output(records.spec.output_index))
    return concatenate_records(parts) if len(parts) > 1 else records


def _count_outputs(estimator: Any, classes: Any) -> int:
    """Count the outputs of a regressor, or of a classifier that was fitted on an indicator matrix."""
    if get_library_name(estimator) == "xgboost" and estimator.__sklearn_is_fitted__():
        config = json.loads(estimator.get_booster().save_config())
        return int(config["learner"]["learner_model_param"]["num_target"])
    if is_instance_by_name(estimator, "catboost.CatBoostClassifier"):
        is_multi_label = estimator.get_all_params().get("loss_function") in ("MultiLogloss", "MultiCrossEntropy")
        return len(classes) if is_multi_label else 1
    if classes is not None:
        binarizer = getattr(estimator, "label_binarizer_", getattr(estimator, "_label_binarizer", None))
        return len(classes) if getattr(binarizer, "y_type_", "").startswith("multilabel") else 1
    if is_instance_by_name(estimator, *_PER_OUTPUT_WRAPPERS):
        return len(getattr(estimator, "estimators_", ()))
    if np.ndim(coefficients := getattr(estimator, "coef_", ())) == 2:
        return len(coefficients)
    return int(getattr(estimator, "n_outputs_", 1))
