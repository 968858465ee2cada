"""Cloning a fitted estimator so that it can be refitted on any subset of the audited records."""

from copy import copy
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from modelassay.models.boosters.parameters import BOOSTER_LIBRARIES, list_parameter_aliases, read_xgboost_parameters
from modelassay.models.introspection import get_library_name, is_instance_by_name
from modelassay.models.sklearn.composition import list_subestimators, unwrap_estimator

_DEFAULT_FOLD_COUNT = 5
_LENIENT_FEATURE_ENGINE_ENCODERS = tuple(
    f"feature_engine.{name}Encoder" for name in ("Ordinal", "Mean", "CountFrequency")
)
"""Those that can encode an unseen category."""


def clone_for_refit(estimator: Any) -> Any:
    """Return an unfitted clone whose parameters include what the original fit determined and a refit cannot.

    A search is replaced by its best estimator. A frozen model or supervised encoder is unfrozen, or each reference
    model would contain the members' labels.
    """
    if estimator is None or isinstance(estimator, str):
        return estimator
    if is_instance_by_name(estimator, "sklearn.FrozenEstimator") and not _is_supervised(estimator.estimator):
        return estimator
    estimator = unwrap_estimator(estimator)
    if is_instance_by_name(estimator, "catboost.CatBoost") and estimator.is_fitted():
        from modelassay.models.catboost.estimators import build_unfitted_estimator

        return build_unfitted_estimator(estimator)
    if not (hasattr(estimator, "set_params") and (parameters := _get_refit_parameters(estimator))):
        return clone(estimator, safe=False)
    if get_library_name(estimator) in BOOSTER_LIBRARIES:  # set_params would reconfigure the fitted booster
        return clone(estimator).set_params(**parameters)
    # The parameters are replaced first, since `clone` fails on some of the originals, such as a CatBoost model.
    return clone(copy(estimator).set_params(**parameters))


def has_lost_hyperparameters(estimator: Any) -> bool:
    """Return whether `estimator` is an XGBoost estimator that `load_model` restored, without its hyperparameters."""
    # load_model sets base_score, and leaves the booster's configuration at the defaults.
    return (
        is_instance_by_name(estimator, "xgboost.XGBModel")
        and estimator.base_score is not None
        and read_xgboost_parameters(estimator.get_booster()).is_estimate
    )


def _get_refit_parameters(estimator: Any) -> dict[str, Any]:
    if is_instance_by_name(estimator, "sklearn.Pipeline"):
        return {"steps": [(name, clone_for_refit(step)) for name, step in estimator.steps], "memory": None}
    if is_instance_by_name(estimator, "sklearn.ColumnTransformer"):
        # The fitted column lists replace any selectors, which depend on dtypes that a file does not store.
        pairs = zip(estimator.transformers, estimator.transformers_, strict=False)
        return {
            "transformers": [
                (name, declared if isinstance(declared, str) else clone_for_refit(fitted), columns)
                for (_, declared, _), (name, fitted, columns) in pairs
            ]
        }
    if not _is_fitted(estimator):  # a transformer that received no columns
        return {}
    if (
        is_instance_by_name(estimator, "sklearn.OneHotEncoder", "sklearn.OrdinalEncoder")
        and estimator.handle_unknown == "error"
    ):
        return {"categories": estimator.categories_}
    if is_instance_by_name(estimator, "category_encoders.BaseEncoder"):
        return _get_category_encoder_parameters(estimator)
    if is_instance_by_name(estimator, *_LENIENT_FEATURE_ENGINE_ENCODERS):  # by default they return NaN for it
        return {"unseen": "encode"}
    if get_library_name(estimator) == "xgboost":
        return _get_xgboost_parameters(estimator)
    if get_library_name(estimator) == "lightgbm":
        return _get_lightgbm_parameters(estimator)
    parameters = {name: clone_for_refit(inner) for name, inner in reversed(list_subestimators(estimator))}
    is_calibrator = is_instance_by_name(estimator, "sklearn.CalibratedClassifierCV")
    if is_calibrator and is_instance_by_name(estimator.estimator, "sklearn.FrozenEstimator"):
        parameters["ensemble"] = False
    elif isinstance(getattr(estimator, "cv", None), str):  # "prefit"
        parameters["cv"] = _DEFAULT_FOLD_COUNT
    return parameters


def _is_fitted(estimator: Any) -> bool:
    return is_instance_by_name(estimator, "sklearn.FeatureUnion", "sklearn.FixedThresholdClassifier") or any(
        name.endswith("_") or name == "_Booster" for name in vars(estimator)
    )


def _is_supervised(estimator: Any) -> bool:
    """Return whether `estimator` is a predictor, or is or contains a transformer that is fitted on the labels."""
    components = [estimator, *(estimator.get_params().values() if hasattr(estimator, "get_params") else ())]
    return hasattr(estimator, "predict") or any(
        get_tags(component).target_tags.required
        or (get_library_name(component) == "feature_engine" and _requires_labels(component))
        for component in components
        if isinstance(component, BaseEstimator)
    )


def _requires_labels(transformer: Any) -> bool:
    """feature-engine does not set scikit-learn's tag, and its `OrdinalEncoder` is supervised only in one mode."""
    is_ordered_by_label = getattr(transformer, "encoding_method", None) == "ordered"
    tags: dict[str, Any] = transformer._more_tags() if hasattr(transformer, "_more_tags") else {}
    return is_ordered_by_label or bool(tags.get("requires_y"))


def _get_category_encoder_parameters(encoder: Any) -> dict[str, Any]:
    """A reference model's training set lacks some categories, so the encoder must neither reject nor inherit them."""
    parameters: dict[str, Any] = {"handle_unknown": "value"} if encoder.handle_unknown == "error" else {}
    if "mapping" in encoder.get_params() and not getattr(encoder, "mapping_supplied", False):
        parameters["mapping"] = None  # fit() overwrites this parameter
    return parameters


def _get_lightgbm_parameters(estimator: Any) -> dict[str, Any]:
    declared, booster = estimator.get_params(), estimator.booster_
    parameters: dict[str, Any] = {
        name: None for name in declared if name.startswith("early_stopping") or name == "n_iter_no_change"
    }
    # By default LightGBM selects a histogram layout by timing both, which changes the rounding of sums.
    if not declared.get("force_col_wise"):
        parameters["force_row_wise"] = True
    # The model has fewer rounds than declared after early stopping, and more after continued training.
    round_count = estimator.best_iteration_ or booster.current_iteration()
    parameters |= dict.fromkeys(list_parameter_aliases("lightgbm", "n_estimators") & declared.keys(), round_count)
    # These categorical columns were an argument of fit().
    if not booster.pandas_categorical and (indices := booster.params.get("categorical_column")):
        parameters["categorical_column"] = indices
    return parameters | {"deterministic": True, "verbose": -1, "verbosity": -1}


def _get_xgboost_parameters(estimator: Any) -> dict[str, Any]:
    booster = estimator.get_booster()
    parameters = read_xgboost_parameters(booster).arguments
    if has_lost_hyperparameters(estimator):
        parameters |= {"base_score": None, "enable_categorical": "c" in (booster.feature_types or ())}
    elif is_instance_by_name(estimator, "xgboost.XGBRFClassifier", "xgboost.XGBRFRegressor"):
        return {}  # their n_estimators counts the trees of one round
    else:
        parameters = {"n_estimators": parameters["n_estimators"]}
    return parameters | {"early_stopping_rounds": None, "callbacks": None}
