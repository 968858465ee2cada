"""The fallback adapter for a function, which receives records in the format in which they were given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, override

import numpy as np

from modelassay.core.errors import IncompleteError, InputError, format_exception
from modelassay.core.secrets import Secrets
from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox, QueryFunction
from modelassay.models.sklearn.stored_rows import check_stored_rows
from modelassay.models.sklearn.weights import EstimatorWeights
from modelassay.models.text_only import TextOnlyModel


class FunctionAdapter(ModelAdapter):
    """Loads a function of records, or of one prompt if the plan has a `[language]` section."""

    name = "function"
    order = 200
    is_fallback = True

    @override
    def can_load(self, source: ModelSource) -> bool:
        return not isinstance(source.model, type) and callable(_get_prediction_function(source.model))

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target | BlackBox:
        model = source.model
        if source.is_text_generator and callable(model):
            return TextOnlyModel(partial(_generate_responses, model), "A text-to-text function").to_target()
        function = _get_prediction_function(model)
        has_class_scores = hasattr(model, "predict_proba") and hasattr(model, "classes_")
        return BlackBox(
            query=_FunctionQuery(function),
            description=f"The function {getattr(function, '__name__', type(function).__name__)}",
            declared_classes=tuple(np.asarray(model.classes_).tolist()) if has_class_scores else None,
            model_object=model,
            # A bound method or a wrapper object may hold an estimator.
            capabilities=(EstimatorWeights(model),),
            diagnostics=tuple(check_stored_rows(model)),
            may_change=True,
        )


@dataclass(frozen=True)
class _FunctionQuery:
    function: Callable[[Any], Any]
    output_index: int = 0

    def __call__(self, records: Records) -> Any:
        outputs = self.function(records.to_model_input())
        return outputs[self.output_index] if _is_array_tuple(outputs, len(records)) else outputs

    def list_output_queries(self, records: Records) -> list[QueryFunction]:
        outputs = self.function(records.to_model_input())
        output_count = len(outputs) if _is_array_tuple(outputs, len(records)) else 1
        return [replace(self, output_index=index) for index in range(output_count)]


def _get_prediction_function(model: Any) -> Any:
    return next((getattr(model, name) for name in ("predict_proba", "predict") if hasattr(model, name)), model)


def _is_array_tuple(outputs: Any, record_count: int) -> bool:
    return isinstance(outputs, tuple) and all(getattr(array, "shape", ())[:1] == (record_count,) for array in outputs)


def _generate_responses(function: Callable[[str], Any], prompts: list[str]) -> list[str]:
    responses = []
    for prompt in prompts:
        try:
            response = function(prompt)
        except Exception as error:  # the user's function may raise anything
            raise IncompleteError(
                f"The function failed on a prompt ({Secrets().redact_secrets(format_exception(error))}). "
                "It must take one string and return one."
            ) from error
        if not isinstance(response, str):
            raise InputError(
                f"The function returned a {type(response).__name__}. It must take one string and return one."
            )
        responses.append(response)
    return responses
