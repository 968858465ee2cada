"""The adapter for native boosters, with the trainer that their stored hyperparameters define."""

import json
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, override

from scipy.special import softmax

from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.boosters.parameters import read_lightgbm_parameters, read_xgboost_parameters
from modelassay.models.boosters.schema import infer_booster_schema
from modelassay.models.capabilities import OutputType
from modelassay.models.containers import import_library
from modelassay.models.introspection import get_library_name, is_instance_by_name
from modelassay.models.outputs import Classes
from modelassay.models.sklearn.trainer import SklearnTrainer
from modelassay.models.sklearn.weights import EstimatorWeights

_CLASSIFICATION_OBJECTIVES = ("binary", "multi", "cross_entropy", "reg:logistic")
_UNSUPPORTED_OBJECTIVES = ("custom", "lambdarank", "rank", "survival:aft")
_PROBABILITY_OBJECTIVES = {"binary:logitraw": "binary:logistic", "multi:softmax": "multi:softprob"}
"""For an objective that outputs logits or labels, the one with the same loss that outputs probabilities."""


class BoosterAdapter(ModelAdapter):
    """Loads a `Booster`, or its text, JSON or UBJSON file. The sklearn adapter loads their scikit-learn wrappers."""

    name = "boosters"

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.file:
            return _detect_library(source.header) is not None
        return is_instance_by_name(source.model, "lightgbm.Booster", "xgboost.Booster")

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> BlackBox:
        booster = source.model
        if source.file and (file_library := _detect_library(source.header)):
            booster = _load_booster(source.file, file_library)
        library = get_library_name(booster)
        return _BoosterBlackBox(
            query=partial(_predict_lightgbm if library == "lightgbm" else _predict_xgboost, booster),
            description="A LightGBM booster" if library == "lightgbm" else "An XGBoost booster",
            schema=infer_booster_schema(booster),
            declared_classes=_find_classes(booster) if options.purpose == "serving" else None,
            libraries=(library,),
            model_object=booster,
            capabilities=(EstimatorWeights(booster),),
        )


@dataclass(frozen=True, kw_only=True)
class _BoosterBlackBox(BlackBox):
    @override
    def build_target(self, sample: Records) -> Target:
        target = super().build_target(sample)
        trainer = _build_trainer(self.model_object, is_regression_task=target.output_type == "values")
        return replace(target, trainer=trainer, is_booster=True)


def _detect_library(header: bytes) -> str | None:
    if header.startswith(b"tree"):
        return "lightgbm"
    return "xgboost" if header.lstrip().startswith(b"{") and b"learner" in header else None


def _load_booster(file: Path, library: str) -> Any:
    module = import_library(library, file.name)
    if library == "lightgbm":
        return module.Booster(model_file=file)
    return module.Booster(model_file=bytearray(file.read_bytes()))  # with a path, XGBoost would go by the suffix


def _find_classes(booster: Any) -> Classes:
    """Return the class indices if the booster outputs probabilities. A booster does not store class names."""
    if get_library_name(booster) == "lightgbm":
        objective, score_count = (
            read_lightgbm_parameters(booster).get("objective", ""),
            booster.num_model_per_iteration(),
        )
    else:
        learner = json.loads(booster.save_config())["learner"]
        objective, score_count = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
    if not objective.startswith(_CLASSIFICATION_OBJECTIVES) or objective in ("binary:logitraw", "binary:hinge"):
        return None
    return tuple(range(max(2, score_count)))


def _build_trainer(booster: Any, *, is_regression_task: bool) -> SklearnTrainer | None:
    """Return a trainer with the hyperparameters of `booster`; None if its objective needs more than the labels."""
    library, is_estimate = get_library_name(booster), False
    if library == "lightgbm":
        parameters = read_lightgbm_parameters(booster)
    else:
        parameters, is_estimate = read_xgboost_parameters(booster)
        parameters["enable_categorical"] = "c" in (booster.feature_types or ())
    objective = parameters.get("objective", "custom")
    is_classifier = objective.startswith(_CLASSIFICATION_OBJECTIVES)
    if objective.startswith(_UNSUPPORTED_OBJECTIVES) or is_classifier == is_regression_task:
        return None
    parameters["objective"] = _PROBABILITY_OBJECTIVES.get(objective, objective)
    class_name = ("LGBM" if library == "lightgbm" else "XGB") + ("Classifier" if is_classifier else "Regressor")
    estimator = getattr(sys.modules[library], class_name)(**parameters)
    output_type: OutputType = "probabilities" if is_classifier else "values"
    return SklearnTrainer(estimator, output_type, has_estimated_parameters=is_estimate)


def _predict_lightgbm(booster: Any, records: Records) -> Any:
    return booster.predict(records.to_model_input(), num_threads=1)


def _predict_xgboost(booster: Any, records: Records) -> Any:
    round_count = int(booster.attr("best_iteration") or -1) + 1  # as in its scikit-learn interface; 0 uses all
    matrix = sys.modules["xgboost"].DMatrix(records.to_model_input(), enable_categorical=True, nthread=1)
    # This objective returns class indices, although the model computes a score for each class.
    is_softmax = json.loads(booster.save_config())["learner"]["objective"]["name"] == "multi:softmax"
    outputs = booster.predict(matrix, iteration_range=(0, round_count), output_margin=is_softmax)
    return softmax(outputs.astype(float), axis=1) if is_softmax else outputs
