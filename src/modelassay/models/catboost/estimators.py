"""Unfitted CatBoost estimators with the parameters that a fitted model stores. This module imports catboost."""

import json
from copy import copy
from typing import Any, Self

import catboost
import numpy as np

from modelassay.core.errors import InputError

_RUNTIME_PREFIXES = (
    *("od_", "use_best_model", "best_model_", "eval_metric", "custom_metric", "metric_period", "verbose", "logging_"),
    *("train_dir", "save_snapshot", "snapshot_", "output_borders", "allow_writing_files", "thread_count", "task_type"),
    *("devices", "gpu_", "pinned_memory_size", "classes_count", "random_seed"),
)
"""The parameters of early stopping, logging and hardware, which a refit must not inherit."""
_RESOLVED_NAMES = (
    *("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity", "boosting_type", "depth", "l2_leaf_reg"),
    *("random_strength", "rsm", "border_count", "one_hot_max_size", "min_data_in_leaf", "model_size_reg"),
)
"""Set explicitly, since the defaults of some depend on `iterations`, and an arm can change only what is set."""


class _Cloneable:
    """`sklearn.clone` rejects CatBoost's `get_params`, which copies the values."""

    def __sklearn_clone__(self) -> Self:
        return copy(self)


class ReferenceRegressor(_Cloneable, catboost.CatBoostRegressor):  # type: ignore[misc]
    """A `CatBoostRegressor` that scikit-learn's meta-estimators can clone."""


class ReferenceClassifier(_Cloneable, catboost.CatBoostClassifier):  # type: ignore[misc]
    """A `CatBoostClassifier` whose training set may lack some of its `class_names`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit with one output for each class that occurs in `y`, in the order of `class_names`."""
        if class_names := self.get_param("class_names"):
            indices = np.flatnonzero(np.isin(class_names, y))
            for name in ("class_names", "class_weights"):
                if values := self.get_param(name):
                    self.set_params(**{name: [values[index] for index in indices]})
        return super().fit(X, y, sample_weight=sample_weight)


def build_unfitted_estimator(model: Any) -> Any:
    """Return an estimator that trains as the fitted `model` was trained: on one thread, without files or output."""
    is_classifier = len(model.classes_) > 0
    if is_classifier and not isinstance(model, catboost.CatBoostClassifier):
        raise InputError("A plain CatBoost predicts raw scores. Convert that step with catboost.to_classifier.")
    stored_parameters = json.loads(model.get_metadata().get("params", "{}")).get("flat_params", {})
    parameters = {name: value for name, value in stored_parameters.items() if not name.startswith(_RUNTIME_PREFIXES)}
    resolved_parameters = model.get_all_params()
    parameters |= {name: resolved_parameters[name] for name in _RESOLVED_NAMES if name in resolved_parameters}
    # The metadata omits a loss function that is a Python object.
    declared_loss = model.get_param("loss_function") or model.get_param("objective")
    if declared_loss is not None and not isinstance(declared_loss, str):
        parameters |= {"loss_function": declared_loss, "eval_metric": resolved_parameters["eval_metric"]}
    if is_classifier and parameters.keys() & {"class_names", "class_weights"}:
        parameters["class_names"] = model.classes_.tolist()
    # These may have been arguments of fit() or of a Pool.
    column_indices = {
        "cat_features": model.get_cat_feature_indices(),
        "text_features": model.get_text_feature_indices(),
        "embedding_features": model.get_embedding_feature_indices(),
    }
    parameters |= {name: indices for name, indices in column_indices.items() if indices}
    parameters |= {
        "iterations": model.tree_count_,  # fewer than declared after early stopping
        "random_state": model.random_seed_,
        "thread_count": 1,
        "logging_level": "Silent",
        "allow_writing_files": False,
    }
    return (ReferenceClassifier() if is_classifier else ReferenceRegressor()).set_params(**parameters)
