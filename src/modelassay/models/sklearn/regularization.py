"""Regularization candidates for each family of estimators."""

from collections.abc import Mapping
from typing import Any

from modelassay.models.introspection import is_instance_by_name

_BOOSTER_TREE_SIZES = ((15, 40), (8, 60), (4, 100))
"""The maximum number of leaves, and the minimum number of records in a leaf."""


def list_estimator_candidates(estimator: Any, current: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return hyperparameter values in order of increasing strength, given the estimator's `current` ones."""
    if is_instance_by_name(estimator, "sklearn.BaseForest", "sklearn.BaseDecisionTree"):
        # Large leaves need more candidate features per split, or a forest underfits.
        more_features = {"max_features": 0.3} if current["max_features"] in ("sqrt", "log2") else {}
        return [
            {"min_samples_leaf": leaf_size, **more_features}
            for leaf_size in (3, 5, 15, 40, 100)
            if leaf_size > current["min_samples_leaf"]
        ]
    if is_instance_by_name(estimator, "sklearn.BaseHistGradientBoosting"):
        return [
            {"max_leaf_nodes": leaf_count, "min_samples_leaf": leaf_size, "l2_regularization": 10}
            for leaf_count, leaf_size in _BOOSTER_TREE_SIZES
        ]
    if is_instance_by_name(estimator, "lightgbm.LGBMModel"):
        return [
            {"num_leaves": leaf_count, "min_child_samples": leaf_size, "reg_lambda": 10}
            for leaf_count, leaf_size in _BOOSTER_TREE_SIZES
        ]
    if is_instance_by_name(estimator, "xgboost.XGBModel"):
        return [{"max_depth": depth, "min_child_weight": 5, "reg_lambda": 10} for depth in (5, 3, 2)]
    if is_instance_by_name(estimator, "catboost.CatBoost"):
        return [
            {"depth": min(depth, current["depth"]), "l2_leaf_reg": max(penalty, current["l2_leaf_reg"])}
            for depth, penalty in ((5, 10), (4, 30), (2, 100))
        ]
    if is_instance_by_name(estimator, "sklearn.BaseGradientBoosting"):
        return [{"max_depth": depth, "min_samples_leaf": leaf_size} for depth, leaf_size in ((3, 20), (2, 50), (1, 50))]
    if is_instance_by_name(estimator, "sklearn.BaseMultilayerPerceptron"):
        return [{"early_stopping": True}, *({"alpha": alpha} for alpha in (0.1, 1.0, 3.0) if alpha > current["alpha"])]
    if "n_neighbors" in current:
        return [{"n_neighbors": factor * current["n_neighbors"], "weights": "uniform"} for factor in (3, 10, 30)]
    if isinstance(current.get("C"), int | float):
        return [{"C": float(f"{min(current['C'], 100) / factor:g}")} for factor in (3, 10, 100)]
    if isinstance(current.get("alpha"), int | float):
        return [{"alpha": (current["alpha"] or 0.01) * factor} for factor in (3, 10, 100)]
    return []
