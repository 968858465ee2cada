"""Navigating pipelines, searches and other meta-estimators."""

from typing import Any

from modelassay.models.boosters.parameters import BOOSTER_LIBRARIES
from modelassay.models.introspection import is_instance_by_name

KNOWN_LIBRARIES = ("sklearn", *BOOSTER_LIBRARIES)
"""The libraries whose estimators' internals this package reads."""

_NAMED_ENSEMBLES = (
    "sklearn.VotingClassifier",
    "sklearn.VotingRegressor",
    "sklearn.StackingClassifier",
    "sklearn.StackingRegressor",
)
_MULTICLASS_WRAPPERS = ("sklearn.OneVsRestClassifier", "sklearn.OneVsOneClassifier")
THRESHOLD_WRAPPERS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")


def unwrap_estimator(estimator: Any) -> Any:
    """Return the best estimator of a search, or the one inside a `FrozenEstimator`; otherwise `estimator`."""
    if is_instance_by_name(estimator, "sklearn.FrozenEstimator"):
        return unwrap_estimator(estimator.estimator)
    return unwrap_estimator(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator


def list_subestimators(wrapper: Any) -> list[tuple[str, Any]]:
    """Return the fitted estimators that receive the input of `wrapper` unchanged, each with its parameter name."""
    if is_instance_by_name(wrapper, "sklearn.CalibratedClassifierCV"):
        return [("estimator", fold.estimator) for fold in wrapper.calibrated_classifiers_]
    if is_instance_by_name(wrapper, *_MULTICLASS_WRAPPERS):
        return [("estimator", estimator) for estimator in wrapper.estimators_ if hasattr(estimator, "get_params")][:1]
    if is_instance_by_name(wrapper, *THRESHOLD_WRAPPERS):
        return [("estimator", getattr(wrapper, "estimator_", wrapper.estimator))]
    if is_instance_by_name(wrapper, "sklearn.TransformedTargetRegressor"):
        return [("regressor", wrapper.regressor_)]
    if is_instance_by_name(wrapper, *_NAMED_ENSEMBLES):
        return [(name, estimator) for name, estimator in wrapper.named_estimators_.items() if estimator != "drop"]
    if is_instance_by_name(wrapper, "sklearn.FeatureUnion"):
        return [(name, step) for name, step in wrapper.transformer_list if not isinstance(step, str)]
    return []


def get_final_estimator(estimator: Any) -> Any:
    """Return the last step of `estimator`, through any nested pipelines and searches."""
    estimator = unwrap_estimator(estimator)
    return (
        get_final_estimator(estimator.steps[-1][1]) if is_instance_by_name(estimator, "sklearn.Pipeline") else estimator
    )
