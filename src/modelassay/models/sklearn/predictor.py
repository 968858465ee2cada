"""A fitted estimator's predictions, encoded with the audited model's classes."""

from dataclasses import dataclass
from typing import Any, override

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from scipy.special import softmax

from modelassay.core.arrays import Floats, Ints
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType
from modelassay.models.multi_output import JointPredictor
from modelassay.models.outputs import Classes
from modelassay.models.sklearn.multi_output import convert_estimator_outputs

_SCORE_METHODS = {"probabilities": "predict_proba", "margins": "decision_function"}


def get_classes(model: Any) -> Classes:
    """Return the classes of `model` as Python values; None unless it is a classifier with one list of classes."""
    classes = getattr(model, "classes_", None)
    return (
        None if classes is None or len(classes) == 0 or np.ndim(classes[0]) > 0 else tuple(np.asarray(classes).tolist())
    )


def get_output_type(model: Any) -> OutputType:
    """Return the most informative output that `model` exposes."""
    if (classes := getattr(model, "classes_", None)) is None or len(classes) == 0:
        return "values"
    if hasattr(model, "predict_proba"):
        return "probabilities"
    is_pairwise = getattr(model, "decision_function_shape", None) == "ovo" and len(classes) > 2
    return "margins" if hasattr(model, "decision_function") and not is_pairwise else "labels"


@dataclass(frozen=True)
class SklearnPredictor(JointPredictor):
    """A fitted estimator as a predictor.

    Attributes:
        model: The estimator.
        output_type: Selects the method that gives the scores.
        class_indices: The index of each of its classes among the target's, of which it may lack some.
    """

    model: Any
    output_type: OutputType
    class_indices: Ints

    @override
    def predict_outputs(self, records: Records) -> list[Floats]:
        if not records.spec.outputs:
            return [self._predict_only_output(records)]
        result = self._call_method(_SCORE_METHODS.get(self.output_type, "predict"), records)
        return convert_estimator_outputs(self.model, result, self.output_type, records)

    def _predict_only_output(self, records: Records) -> Floats:
        if self.output_type == "values":
            return self.predict_labels(records)
        scores = np.zeros((len(records), len(records.spec.classes or ())))
        if self.output_type == "labels":
            scores[np.arange(len(records)), self.predict_labels(records)] = 1
            return scores
        outputs = self._predict_array(_SCORE_METHODS[self.output_type], records).reshape(len(records), -1)
        outputs = outputs.astype(np.float64)
        if self.output_type == "margins":
            logits = outputs if outputs.shape[1] > 1 else np.hstack([np.zeros_like(outputs), outputs])
            outputs = softmax(logits, axis=1)
        scores[:, self.class_indices] = outputs
        return scores

    @override
    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return the results of `predict` as indices among the target's classes, or a regressor's values."""
        if records.spec.outputs:
            return super().predict_labels(records)
        outputs = self.predict_native(records).reshape(len(records), -1)
        if outputs.shape[1] != 1:
            raise InputError(
                f"The model predicts {outputs.shape[1]} outputs per record. Name all the label columns in the "
                "model's order, by repeating --label (in Python, a list or a 2-D y)."
            )
        if self.output_type == "values":
            return outputs[:, 0].astype(np.float64)
        return np.asarray(self.class_indices[pd.Index(self.model.classes_).get_indexer(pd.Index(outputs[:, 0]))])

    def predict_native(self, records: Records) -> NDArray[Any]:
        """Return the results of `predict` unchanged."""
        return self._predict_array("predict", records)

    def _call_method(self, method_name: str, records: Records) -> Any:
        with parallel_config(backend="sequential"):  # threads would sum a forest's trees in a nondeterministic order
            return getattr(self.model, method_name)(records.to_model_input())

    def _predict_array(self, method_name: str, records: Records) -> NDArray[Any]:
        outputs = np.asarray(self._call_method(method_name, records))
        if len(outputs) != len(records):
            raise ValueError(f"{method_name} returned {len(outputs)} rows for {len(records)} records")
        return outputs
