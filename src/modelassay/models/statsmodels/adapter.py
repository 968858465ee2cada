"""The adapter for the results of statsmodels' regression and classification models."""

from typing import Any, override

import numpy as np

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.introspection import is_instance_by_name
from modelassay.models.sklearn.stored_rows import build_stored_rows_diagnostics
from modelassay.models.statsmodels.design import ArrayDesign, FormulaDesign, find_offset_terms
from modelassay.models.statsmodels.pickles import load_results
from modelassay.models.statsmodels.predictor import CoefficientWeights, Specification, StatsmodelsPredictor
from modelassay.models.statsmodels.response import infer_response
from modelassay.models.unsupported import FUNCTION_HINT

_RESULTS_CLASSES = ("statsmodels.ResultsWrapper", "statsmodels.Results")
_SUPPORTED_MODELS = tuple(
    f"statsmodels.{name}"
    for name in ("RegressionModel", "RLM", "MixedLM", "GLM", "BinaryModel", "Poisson", "NegativeBinomial")
)
"""The base classes of the models that predict from one row of the design matrix."""


class StatsmodelsAdapter(ModelAdapter):
    """Loads the result of a model's `fit`, or its pickle."""

    name = "statsmodels"

    @override
    def can_load(self, source: ModelSource) -> bool:
        is_pickle = source.header.startswith(b"\x80") and b"statsmodels." in source.header
        return is_pickle or is_instance_by_name(source.model, *_RESULTS_CLASSES, "statsmodels.Model")

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target:
        results = load_results(source.file, options) if source.file else source.model
        _validate_results(results)
        from modelassay.models.statsmodels.trainer import build_trainer

        results = getattr(results, "_results", results)  # the wrapper needs row labels, which remove_data drops
        model, coefficients = results.model, np.asarray(results.params, dtype=np.float64)
        specification, model_name = _build_specification(results), type(model).__name__
        # A formula model keeps its whole table even after remove_data.
        stored_rows = getattr(specification.design, "frame", model.exog)
        row_counts = {} if stored_rows is None else {model_name: len(stored_rows)}
        return Target(
            predictor=StatsmodelsPredictor(results, specification),
            output_type="values" if specification.response.classes is None else "probabilities",
            trainer=build_trainer(results, specification),
            description=f"A statsmodels {model_name}",
            schema=specification.schema,
            libraries=("statsmodels",),
            model_object=coefficients,  # it is sent to workers, which could not unpickle the formula of `results`
            capabilities=(CoefficientWeights(coefficients),),
            diagnostics=tuple(build_stored_rows_diagnostics(row_counts)),
        )


def _validate_results(results: Any) -> None:
    if not is_instance_by_name(results, *_RESULTS_CLASSES):
        raise InputError(f"The {type(results).__name__} is not fitted. Pass the results that its fit() returns.")
    if not is_instance_by_name(results.model, *_SUPPORTED_MODELS) or is_instance_by_name(
        results.model, "statsmodels.GLMGam", "statsmodels.NominalGEE", "statsmodels.OrdinalGEE"
    ):
        raise InputError(
            f"The model is a statsmodels {type(results.model).__name__}, which does not predict a label from one row "
            f"of a design matrix. {FUNCTION_HINT}"
        )


def _build_specification(results: Any) -> Specification:
    model = results.model
    design: ArrayDesign | FormulaDesign
    if hasattr(model, "formula"):
        design = FormulaDesign.from_model(model)
    else:
        design = ArrayDesign.from_model(model, len(results.params) if model.exog is None else model.exog.shape[1])
    return Specification(design, find_offset_terms(model, design), infer_response(model))
