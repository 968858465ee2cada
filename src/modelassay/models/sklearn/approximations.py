"""Optimizations that make the reference models of a tree model cheaper to train."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from modelassay.models.introspection import get_class_name, get_library_name, is_instance_by_name
from modelassay.models.sklearn.composition import KNOWN_LIBRARIES, get_final_estimator

EXACT_SPLIT_TREES = ("sklearn.BaseForest", "sklearn.BaseDecisionTree", "sklearn.BaseGradientBoosting")
"""The tree models that do not bin their input. They convert it to float32."""

_TREE_MODELS = (*EXACT_SPLIT_TREES, "sklearn.BaseHistGradientBoosting", "xgboost.XGBModel", "lightgbm.LGBMModel")
_SHAREABLE_STEPS = {
    *("sklearn.Pipeline", "sklearn.ColumnTransformer", "sklearn.SimpleImputer"),
    *("sklearn.OneHotEncoder", "sklearn.OrdinalEncoder"),
    *("sklearn.StandardScaler", "sklearn.MinMaxScaler", "sklearn.MaxAbsScaler", "sklearn.RobustScaler"),
}
_TREE_FRACTION, _MIN_TREE_COUNT, _MAX_TREE_COUNT = 0.4, 40, 100
_MAX_DENSE_CELLS, _MIN_DENSITY = 50_000_000, 0.02


def reduce_forest_size(estimator: Any) -> Any | None:
    """Return a copy of an unfitted forest with at most half as many trees; None for a small forest or another model."""
    forest = get_final_estimator(estimator)
    if not is_instance_by_name(forest, "sklearn.BaseForest") or get_library_name(forest) != "sklearn":
        return None
    tree_count = min(_MAX_TREE_COUNT, max(_MIN_TREE_COUNT, round(_TREE_FRACTION * forest.n_estimators)))
    if tree_count > forest.n_estimators / 2:
        return None
    reduced = deepcopy(estimator)
    get_final_estimator(reduced).n_estimators = tree_count
    return reduced


def can_share_preprocessing(estimator: Any) -> bool:
    """Return whether `estimator` is a tree model after steps that only encode, impute or scale columns.

    Trees cannot memorize records through such steps, so all reference models can share one fit of them.
    """
    if get_class_name(estimator) != "sklearn.Pipeline" or len(estimator.steps) < 2:
        return False
    last_step = estimator.steps[-1][1]
    if not is_instance_by_name(last_step, *_TREE_MODELS) or get_library_name(last_step) not in KNOWN_LIBRARIES:
        return False
    if getattr(last_step, "booster", None) == "gblinear" or last_step.get_params().get("linear_tree"):
        return False
    steps = [step for step in estimator[:-1].get_params(deep=True).values() if hasattr(step, "get_params")]
    return all(
        get_class_name(step) in _SHAREABLE_STEPS
        and not (getattr(step, "min_frequency", None) or getattr(step, "max_categories", None))
        for step in steps
    )


def add_densifying_step(model: Any) -> Any:
    """Return `model` with `densify_matrix` before its final estimator. A pipeline is modified in place.

    Dense input gives the same trees as sparse input, several times faster.
    """
    if not is_instance_by_name(model, "sklearn.Pipeline"):
        return Pipeline([("dense", FunctionTransformer(densify_matrix)), ("model", model)])
    name, last_step = model.steps[-1]
    model.steps[-1] = name, add_densifying_step(last_step)
    return model


def densify_matrix(matrix: Any) -> Any:
    """Return a sparse matrix as a float32 array, unless it is too large or too sparse; any other input unchanged."""
    if hasattr(matrix, "nnz"):
        cell_count = matrix.shape[0] * matrix.shape[1]
        if cell_count <= _MAX_DENSE_CELLS and matrix.nnz >= _MIN_DENSITY * cell_count:
            return matrix.astype(np.float32).toarray()
    return matrix
