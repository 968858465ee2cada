"""Refitting a linear, generalized linear or multinomial statsmodels model. This module imports statsmodels."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import statsmodels
from numpy.typing import NDArray
from statsmodels.discrete.discrete_model import Logit, MNLogit, Poisson, Probit
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.statsmodels.predictor import Specification, StatsmodelsPredictor
from modelassay.training.base import ConstantClassifier, Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.resources import Resources
from modelassay.training.weighting import Weighting

_EQUIVALENT_FAMILIES = {
    Logit: families.Binomial(),
    Probit: families.Binomial(families.links.Probit()),
    Poisson: families.Poisson(),
}
"""These GLMs have the same estimates as the models, whose own solver fails on a subset that a column separates."""
_MIN_SINGULAR_VALUE_RATIO = 1e-12


@dataclass(frozen=True)
class StatsmodelsTrainer:
    """Fits the target's model on other records.

    Attributes:
        specification: Converts records into the model's arguments.
        model_class: `WLS`, `GLM` or `MNLogit`.
        family: A GLM's family; otherwise None.
        target_digest: Identifies the target, and so its design and family.
        stored_weights: The weights of the target's training rows, by row hash; None if they are equal or unknown.
        weighting: From `sample_weight`, which replaces `stored_weights`.
    """

    specification: Specification
    model_class: Any
    family: Any
    target_digest: str
    stored_weights: pd.Series[float] | None
    weighting: Weighting = field(default_factory=Weighting)
    resources = Resources(seconds_per_cell=1e-6)

    @property
    def digest(self) -> str:
        """A digest of the target and the weighting."""
        return compute_digest("statsmodels", statsmodels.__version__, self.target_digest, repr(self.weighting))

    def with_sample_weights(self, weighting: Weighting) -> Self:
        """Return a copy that applies `weighting`; raise InputError for `MNLogit`."""
        if self.model_class is MNLogit:
            raise InputError("sample_weight is set, but MNLogit takes no weights. Remove it.")
        return replace(self, weighting=weighting)

    def fit(self, records: Records, seed: int) -> Predictor:
        """Return the model that is fitted on `records`."""
        class_indices, consecutive_labels = np.unique(records.labels, return_inverse=True)
        if records.spec.classes and len(class_indices) == 1:
            return ConstantClassifier(int(class_indices[0]))
        matrix, keywords = self.specification.build_arguments(records)
        projection = _compute_whitening_projection(matrix)
        if self.model_class is MNLogit:
            model = MNLogit(consecutive_labels, matrix @ projection)
            results = model.fit(method="bfgs", maxiter=1000, disp=False, skip_hessian=True)
            return StatsmodelsPredictor(results, self.specification, projection, class_indices)
        response = self.specification.response.encode_labels(records.labels)
        weights = self._get_weights(records, matrix, response, seed)
        if self.model_class is GLM:
            model = GLM(response, matrix @ projection, self.family, var_weights=weights, **keywords)
        else:
            model = WLS(response, matrix @ projection, weights)
        return StatsmodelsPredictor(model.fit(), self.specification, projection)

    def _get_weights(self, records: Records, matrix: Floats, response: Floats, seed: int) -> Floats:
        _, weights = self.weighting.apply_to_records(records, seed)
        if weights is not None or self.stored_weights is None:
            return np.ones(len(records)) if weights is None else weights
        # A record that the target was not trained on gets the weight of a training row, selected by its hash.
        row_hashes = _hash_rows(matrix, response)
        indices = self.stored_weights.index.get_indexer(pd.Index(row_hashes))
        fallback_indices = (row_hashes % len(self.stored_weights)).astype(np.int64)
        return np.asarray(self.stored_weights, np.float64)[np.where(indices >= 0, indices, fallback_indices)]


def build_trainer(results: Any, specification: Specification) -> StatsmodelsTrainer | None:
    """Return the trainer for `results`; None for another model, or a penalized fit, whose penalty is not stored."""
    model = results.model
    if type(results).__name__.startswith(("Regularized", "L1")):
        return None
    if type(model) in (OLS, WLS):
        model_class, family = WLS, None
    elif type(model) is MNLogit:
        model_class, family = MNLogit, None
    elif type(model) is GLM or type(model) in _EQUIVALENT_FAMILIES:
        model_class, family = GLM, copy(_EQUIVALENT_FAMILIES.get(type(model)) or model.family)
        family.n = 1  # a binomial family stores the number of trials of each training row
    else:
        return None
    description = repr((type(model).__name__, getattr(model, "formula", None), specification.schema))
    target_digest = compute_digest(description, np.asarray(results.params).tobytes())
    return StatsmodelsTrainer(specification, model_class, family, target_digest, _read_stored_weights(model))


def _read_stored_weights(model: Any) -> pd.Series[float] | None:
    if model.exog is None or type(model) not in (WLS, GLM):
        return None
    weights = model.weights if type(model) is WLS else model.freq_weights * model.var_weights
    if np.ptp(weights) == 0:
        return None
    return pd.Series(np.asarray(weights, dtype=np.float64)).groupby(_hash_rows(model.exog, model.endog)).mean()


def _hash_rows(matrix: Floats, response: Floats) -> NDArray[np.uint64]:
    """Single precision keeps a row's hash after a round trip through text."""
    rows = pd.DataFrame(np.column_stack([matrix, response]).astype(np.float32))
    return np.asarray(pd.util.hash_pandas_object(rows, index=False), np.uint64)


def _compute_whitening_projection(matrix: Floats) -> Floats:
    """Return the map to an orthogonal basis of the columns, some of which are dependent if a category is absent."""
    _, singular_values, directions = np.linalg.svd(matrix, full_matrices=False)
    is_significant = singular_values > _MIN_SINGULAR_VALUE_RATIO * singular_values[0]
    return np.asarray(directions[is_significant].T * np.sqrt(len(matrix)) / singular_values[is_significant])
