"""The adapters for fitted estimators."""

from dataclasses import replace
from typing import Any, override

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, OutlierMixin, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from modelassay.core.errors import InputError
from modelassay.data.schema import Schema
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.boosters.parameters import BOOSTER_LIBRARIES
from modelassay.models.capabilities import OutputType
from modelassay.models.introspection import get_library_name, is_instance_by_name
from modelassay.models.sklearn.cloning import clone_for_refit, has_lost_hyperparameters
from modelassay.models.sklearn.composition import (
    KNOWN_LIBRARIES,
    THRESHOLD_WRAPPERS,
    get_final_estimator,
    unwrap_estimator,
)
from modelassay.models.sklearn.multi_output import list_estimator_outputs
from modelassay.models.sklearn.predictor import SklearnPredictor, get_classes, get_output_type
from modelassay.models.sklearn.schema import infer_schema
from modelassay.models.sklearn.stored_rows import check_stored_rows
from modelassay.models.sklearn.trainer import SklearnTrainer
from modelassay.models.sklearn.weights import EstimatorWeights
from modelassay.models.unsupported import FUNCTION_HINT

_NON_ARGMAX_CLASSIFIERS = (*THRESHOLD_WRAPPERS, "sklearn.SVC", "sklearn.NuSVC")


class SklearnAdapter(ModelAdapter):
    """Loads a fitted estimator of scikit-learn, XGBoost or LightGBM."""

    name = "sklearn"

    @override
    def can_load(self, source: ModelSource) -> bool:
        return get_library_name(source.model) in KNOWN_LIBRARIES and _is_estimator(source.model)

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target:
        if options.purpose == "audit":
            return build_sklearn_target(source.model)
        if options.purpose == "reference":
            return _build_prediction_target(source.model, get_output_type(source.model))
        # A model with one list of classes for each output is served with its own predictions.
        output_type = get_output_type(source.model) if get_classes(source.model) else "values"
        target = _build_prediction_target(source.model, output_type)
        return replace(target, schema=infer_schema(source.model, target.schema.classes))


class DuckTypedEstimatorAdapter(SklearnAdapter):
    """Loads an object of any other library that has `fit` and `predict`, as a scikit-learn estimator."""

    name = "estimator"
    is_fallback = True

    @override
    def can_load(self, source: ModelSource) -> bool:
        return _is_estimator(source.model)


def build_sklearn_target(model: Any) -> Target:
    """Return the target for a fitted estimator, with its schema and its trainer.

    Raises:
        InputError: `model` is not a fitted classifier or regressor.
    """
    _validate_estimator(model)
    target, final_estimator = _build_prediction_target(model, get_output_type(model)), get_final_estimator(model)
    library, unfitted = get_library_name(final_estimator), clone_for_refit(model)
    if is_instance_by_name(final_estimator, "sklearn.ClassifierChain", "sklearn.RegressorChain"):
        # Its order may have been random.
        get_final_estimator(unfitted).set_params(order=np.asarray(final_estimator.order_).tolist())
    trainer = SklearnTrainer(
        unfitted, target.output_type, has_estimated_parameters=has_lost_hyperparameters(final_estimator)
    )
    return replace(
        target,
        trainer=trainer,
        schema=replace(infer_schema(model, target.schema.classes), outputs=list_estimator_outputs(model)),
        libraries=("sklearn", library) if library in BOOSTER_LIBRARIES else ("sklearn",),
        is_booster=library in BOOSTER_LIBRARIES,
        capabilities=(EstimatorWeights(model),),
        diagnostics=tuple(check_stored_rows(model)),
    )


def _build_prediction_target(model: Any, output_type: OutputType) -> Target:
    classes = get_classes(model)
    return Target(
        predictor=SklearnPredictor(model, output_type, class_indices=np.arange(len(classes or ()))),
        output_type=output_type,
        description=_describe_estimator(model),
        schema=Schema(classes=classes),
        model_object=model,
        predicts_argmax=not is_instance_by_name(get_final_estimator(model), *_NON_ARGMAX_CLASSIFIERS),
    )


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "predict") and not callable(model)


def _validate_estimator(model: Any) -> None:
    type_name, final_estimator = type(model).__name__, get_final_estimator(model)
    is_unsupervised = isinstance(final_estimator, ClusterMixin | OutlierMixin) and not hasattr(model, "classes_")
    has_reliable_tags = get_library_name(final_estimator) in KNOWN_LIBRARIES or is_unsupervised
    if has_reliable_tags and isinstance(final_estimator, BaseEstimator):
        try:
            check_is_fitted(final_estimator)
        except NotFittedError as error:
            raise InputError(f"The {type_name} is not fitted. Call fit() on the members first.") from error
        if not (is_classifier(final_estimator) or is_regressor(final_estimator)):
            raise InputError(
                f"{type(final_estimator).__name__} is neither a classifier nor a regressor. {FUNCTION_HINT}"
            )
    classes = getattr(model, "classes_", None)
    if classes is None and hasattr(model, "predict_proba"):
        raise InputError(f"The {type_name} has no classes_. Fit it, and make fit() set classes_.")
    if classes is not None and len(classes) == 1:
        raise InputError(f"The {type_name} has only one class. Fit it on a 1-D label with at least two classes.")


def _describe_estimator(model: Any) -> str:
    description = type(get_final_estimator(model)).__name__
    if is_instance_by_name(unwrap_estimator(model), "sklearn.Pipeline"):
        description += " in a Pipeline"
    if hasattr(model, "best_estimator_"):
        description += f", chosen by {type(model).__name__}"
    return description
