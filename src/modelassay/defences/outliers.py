"""Outlier filtering: removing the training records that are least typical of their class, as poison tends to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from modelassay.core.arrays import Bools, Floats
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records
from modelassay.training.base import Predictor, Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.resources import Resources

_ITERATION_COUNT = 5
_VARIANCE_SMOOTHING = 0.05
"""This fraction of the mean variance is added to each column's, so that a rare category or word is no outlier."""


@dataclass(frozen=True)
class OutlierFilteringTrainer:
    """Removes `outlier_fraction` of each class from the training set, then calls `trainer`."""

    trainer: Trainer
    outlier_fraction: float

    @property
    def digest(self) -> str:
        """The cache key, from the wrapped trainer's and the fraction."""
        return compute_digest("without outliers", self.trainer.digest, str(self.outlier_fraction))

    @property
    def resources(self) -> Resources:
        """Those of the wrapped trainer."""
        return self.trainer.resources

    def fit(self, records: Records, seed: int) -> Predictor:
        """Train a model on `records` without their outliers."""
        return self.trainer.fit(records.select_rows(~find_outliers(records, self.outlier_fraction)), seed)


def find_outliers(records: Records, fraction: float) -> Bools:
    """Return a mask of the `fraction` of each class that is farthest from the class's robust centroid.

    The centroid is that of the nearest 60% of the class, found iteratively. For regression, all records form one
    class, and the label counts as a feature.
    """
    matrix = Featurizer(records, with_label=not records.spec.classes)(records).one_hot_matrix
    labels = records.labels if records.spec.classes else np.zeros(len(records))
    is_outlier = np.zeros(len(records), dtype=bool)
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        class_matrix, inlier_count = matrix[indices], len(indices) * 3 // 5 + 1
        order = np.argsort(_compute_distances(class_matrix, class_matrix), kind="stable")
        for _ in range(_ITERATION_COUNT):
            order = np.argsort(_compute_distances(class_matrix, class_matrix[order[:inlier_count]]), kind="stable")
        is_outlier[indices[order[len(indices) - int(fraction * len(indices)) :]]] = True
    return is_outlier


def _compute_distances(matrix: Any, inliers: Any) -> Floats:
    """Return each row's squared standardized distance from the centroid of `inliers`, up to an additive constant."""
    scaler = StandardScaler(with_mean=False).fit(inliers)
    weights = 1 / (scaler.var_ + _VARIANCE_SMOOTHING * scaler.var_.mean() + 1e-12)
    squares = matrix.multiply(matrix) if sparse.issparse(matrix) else np.square(matrix)
    return np.asarray(squares @ weights - 2 * (matrix @ (weights * scaler.mean_)))
