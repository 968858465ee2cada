"""A fitted statsmodels model's predictions, encoded with the audited model's classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.models.outputs import convert_to_labels
from modelassay.models.statsmodels.design import ArrayDesign, FormulaDesign, OffsetTerm
from modelassay.models.statsmodels.response import Response


@dataclass(frozen=True)
class Specification:
    """How records become a model's arguments. The target and its reference models share it."""

    design: ArrayDesign | FormulaDesign
    offset_terms: tuple[OffsetTerm, ...]
    response: Response

    @property
    def schema(self) -> Schema:
        """The design's columns and the offset's, the label and the classes."""
        schema = replace(self.design.schema, label=self.response.label, classes=self.response.classes)
        if not self.offset_terms:
            return schema
        columns = dict(zip(schema.names or (), schema.columns or (), strict=True))
        columns |= {term.name: Column("number") for term in self.offset_terms if term.name not in columns}
        return replace(schema, names=tuple(columns), columns=tuple(columns.values()))

    def build_arguments(self, records: Records) -> tuple[Floats, dict[str, Floats]]:
        """Return the design matrix, and the keyword `offset` if the model has one."""
        features = records.to_model_input()
        offsets = [term.compute_values(features) for term in self.offset_terms]
        return self.design.build_matrix(features), {"offset": np.sum(offsets, axis=0)} if offsets else {}


@dataclass(frozen=True)
class StatsmodelsPredictor:
    """A results object as a predictor.

    Attributes:
        results: The result of a model's `fit`.
        specification: Converts records for it.
        projection: If set, the model was fitted on the design matrix times this matrix.
        class_indices: For a multinomial reference model, the index of each of its classes among the target's.
    """

    results: Any
    specification: Specification
    projection: Floats | None = None
    class_indices: Ints | None = None

    def predict_scores(self, records: Records) -> Floats:
        """Return class probabilities, or a regressor's values in the label's unit."""
        matrix, keywords = self.specification.build_arguments(records)
        matrix = matrix if self.projection is None else matrix @ self.projection
        if self.class_indices is None:
            outputs = np.asarray(self.results.predict(matrix, transform=False, **keywords), dtype=np.float64)
            return self.specification.response.decode_outputs(outputs)
        # MNLogit's own softmax overflows if its training set was separable.
        logits = np.insert(matrix @ self.results.params, 0, 0, axis=1)
        scores = np.zeros((len(records), len(records.spec.classes or ())))
        scores[:, self.class_indices] = softmax(logits, axis=1)
        return scores

    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return the index of the most probable class, or a regressor's values."""
        return convert_to_labels(self.predict_scores(records))


@dataclass(frozen=True)
class CoefficientWeights:
    """The `WeightSource` for a model's `coefficients`."""

    coefficients: Floats

    def iter_weight_arrays(self) -> Iterator[NDArray[Any]]:
        """Yield the coefficients."""
        yield self.coefficients

    def list_byte_markers(self) -> list[bytes]:
        """Return no markers, since the coefficients are stored in binary."""
        return []
