"""Differentially private boosting for tables: InterpretML's DP-EBM (Nori et al., arXiv 2106.09680)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier, DPExplainableBoostingRegressor
from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, suggest_name
from modelassay.data.records import Records
from modelassay.training.base import ConstantClassifier, Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.resources import Resources

_LOW_NOISE_THRESHOLD = 2000
"""From this product of record count and epsilon, the default learning rate of 0.01 underfits a classifier."""
_LOW_NOISE_LEARNING_RATE = 0.05


@dataclass(frozen=True)
class DpEbmTrainer:
    """Trains a DP-EBM. The range of each numeric column counts as public, and is the same for all fits."""

    is_regression: bool
    hyperparameters: Mapping[str, Any]
    resources = Resources(seconds_per_cell=2e-5)

    @classmethod
    def from_records(cls, members: Records, *, epsilon: float, delta: float) -> DpEbmTrainer:
        """Return a trainer with an (`epsilon`, `delta`) guarantee, for the columns and value ranges of `members`.

        Raises:
            InputError: `members` is not a table, has text columns or has more than two classes.
        """
        features, classes = members.get_used_features(), members.spec.classes
        if not isinstance(features, pd.DataFrame) or members.spec.text or len(classes or ()) > 2:
            raise InputError(
                f"epsilon={epsilon:g} without a torch recipe trains a DP-EBM, which supports only binary "
                "classification and regression on a table without text columns. Give a torch module and its recipe."
            )
        numeric_columns = members.list_numeric_columns()
        table = _build_input_table(members, numeric_columns)
        hyperparameters: dict[str, Any] = {
            "epsilon": epsilon,
            "delta": delta,
            "feature_names": list(table),
            "feature_types": ["continuous" if name in numeric_columns else "nominal" for name in table],
            "privacy_bounds": {name: (float(table[name].min()), float(table[name].max())) for name in numeric_columns},
        }
        if classes is None:
            hyperparameters |= {"privacy_target_min": members.labels.min(), "privacy_target_max": members.labels.max()}
        elif len(members) * epsilon >= _LOW_NOISE_THRESHOLD:
            hyperparameters["learning_rate"] = _LOW_NOISE_LEARNING_RATE
        return cls(is_regression=classes is None, hyperparameters=hyperparameters)

    @property
    def digest(self) -> str:
        """The cache key, from the library version and the hyperparameters."""
        return compute_digest("private booster", version("interpret-core"), repr(self.hyperparameters))

    def with_hyperparameters(self, hyperparameters: Mapping[str, Any]) -> DpEbmTrainer:
        """Return a copy with these hyperparameters. An unknown name raises InputError."""
        valid_names = DPExplainableBoostingClassifier().get_params()
        if unknown_names := hyperparameters.keys() - valid_names:
            name = min(unknown_names)
            raise InputError(f"the DP-EBM has no hyperparameter {name!r}. {suggest_name(name, valid_names)}")
        return replace(self, hyperparameters={**self.hyperparameters, **hyperparameters})

    def fit(self, records: Records, seed: int) -> Predictor:
        """Train a DP-EBM on `records`."""
        if not self.is_regression and len(np.unique(records.labels)) == 1:
            return ConstantClassifier(int(records.labels[0]))
        estimator_type = DPExplainableBoostingRegressor if self.is_regression else DPExplainableBoostingClassifier
        estimator = estimator_type(**self.hyperparameters, n_jobs=1, random_state=seed)
        numeric_columns = list(self.hyperparameters["privacy_bounds"])
        estimator.fit(_build_input_table(records, numeric_columns), records.labels)
        return _DpEbmPredictor(estimator, numeric_columns)


@dataclass(frozen=True)
class _DpEbmPredictor:
    estimator: Any
    numeric_columns: list[str]

    def predict_scores(self, records: Records) -> Floats:
        predict = self.estimator.predict_proba if records.spec.classes else self.estimator.predict
        return np.asarray(predict(_build_input_table(records, self.numeric_columns)))

    def predict_labels(self, records: Records) -> NDArray[Any]:
        return np.asarray(self.estimator.predict(_build_input_table(records, self.numeric_columns)))


def _build_input_table(records: Records, numeric_columns: list[str]) -> pd.DataFrame:
    """DP-EBM rejects missing values, so a missing number becomes 0 and a missing category becomes its own category."""
    features = records.get_used_features()
    assert isinstance(features, pd.DataFrame)
    columns: dict[str, pd.Series[Any]] = {}
    for name, values in features.items():
        if name in numeric_columns:
            columns[str(name)] = values.astype(float).fillna(0)
        else:
            columns[str(name)] = values.astype(object).map(str).astype(object)
    return pd.DataFrame(columns)
