"""The adapter for CatBoost models and their files. The sklearn adapter loads a Pipeline that contains one."""

import re
from pathlib import Path
from typing import Any, override

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.containers import import_library
from modelassay.models.introspection import is_instance_by_name
from modelassay.models.sklearn.adapter import SklearnAdapter
from modelassay.models.unsupported import FUNCTION_HINT

_JSON_HEADER = re.compile(rb'\s*\{\s*"(ctr_data|features_info)"')


class CatBoostAdapter(ModelAdapter):
    """Loads a fitted CatBoost model, or its `.cbm` or JSON file, neither of which needs `trust_pickle`."""

    name = "catboost"

    @override
    def can_load(self, source: ModelSource) -> bool:
        return _detect_format(source.header) is not None or is_instance_by_name(source.model, "catboost.CatBoost")

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target:
        model = _load_file(source.file, _detect_format(source.header)) if source.file else source.model
        if not model.is_fitted():
            raise InputError(f"The {type(model).__name__} is not fitted. Call fit() on the members first.")
        if not is_instance_by_name(model, "catboost.CatBoostClassifier", "catboost.CatBoostRegressor"):
            model = _convert_to_estimator(model)
        return SklearnAdapter().load_target(ModelSource(model=model), options)


def _detect_format(header: bytes) -> str | None:
    if header.startswith(b"CBM1"):
        return "cbm"
    return "json" if _JSON_HEADER.match(header) else None


def _load_file(file: Path, file_format: str | None) -> Any:
    return import_library("catboost", file.name).CatBoost().load_model(str(file), format=file_format)


def _convert_to_estimator(model: Any) -> Any:
    """Return a copy of a plain `CatBoost`, whose `predict` returns raw scores, as a classifier or a regressor."""
    import catboost

    convert = catboost.to_classifier if len(model.classes_) else catboost.to_regressor
    try:
        return convert(model.copy())
    except catboost.CatBoostError as error:
        raise InputError(
            f"The {type(model).__name__} has the loss function {model.get_all_params().get('loss_function')}, so it "
            f"is neither a classifier nor a regressor. {FUNCTION_HINT}"
        ) from error
