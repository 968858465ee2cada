"""The small gradient boosting models that attacks train."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor


def build_booster(
    iteration_count: int,
    learning_rate: float,
    *,
    max_leaf_count: int = 12,
    min_leaf_size: int = 20,
    categorical: list[bool] | None = None,
    regression: bool = False,
) -> Any:
    """Return an unfitted, deterministic histogram gradient boosting estimator.

    Args:
        iteration_count: The number of boosting iterations.
        learning_rate: The shrinkage of each tree.
        max_leaf_count: The maximum number of leaves in a tree.
        min_leaf_size: The minimum number of records in a leaf.
        categorical: For each feature, whether it holds category codes.
        regression: Whether to return a regressor rather than a classifier.
    """
    estimator_type = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    return estimator_type(
        max_iter=iteration_count,
        learning_rate=learning_rate,
        max_leaf_nodes=max_leaf_count,
        min_samples_leaf=min_leaf_size,
        l2_regularization=3,
        categorical_features=categorical if categorical and any(categorical) else None,
        early_stopping=False,
        random_state=0,
    )
