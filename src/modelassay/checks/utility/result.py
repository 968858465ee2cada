"""The measured utility."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

UtilityMetric = Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision", "r2"]

METRIC_NAMES: dict[UtilityMetric, str] = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "r2": "R²",
}
"""The display name of each metric."""


class UtilityResult(FrozenModel):
    """The model's predictive quality on the non-members."""

    metric: UtilityMetric | None = None
    """The metric of `score`: the plan's `metric` or, by default, R² for a regressor, accuracy for balanced classes, and
    ROC AUC for imbalanced classes (balanced accuracy if the model returns only labels)."""
    score: IntervalEstimate = NOT_TESTED
    """The metric's value; higher is better."""
