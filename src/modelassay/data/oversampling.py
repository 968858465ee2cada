"""Oversampling of minority classes, and detection of the synthetic records that SMOTE leaves in a training set."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.data.records import Records, concatenate_records

_SMOTE_NEIGHBOR_COUNT = 5
_SEARCHED_NEIGHBOR_COUNT = 40
_MIN_DIMENSIONS, _MAX_DIMENSIONS = 3, 200
_MAX_COSINE = -0.9995
_MAX_SCREENED_RECORDS = 300
_MIN_SYNTHETIC_FRACTION, _MIN_RATIO_TO_OTHER_CLASSES = 0.15, 5


def oversample_records(records: Records, rng: np.random.Generator, *, interpolate: bool) -> Records:
    """Fill every class up to the size of the largest: with duplicates or, if `interpolate`, by SMOTE."""
    counts, parts = np.bincount(records.labels), [records]
    for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
        originals = records.select_rows(records.labels == label)
        indices = rng.integers(len(originals), size=counts.max() - counts[label])
        can_interpolate = interpolate and len(originals) > 1
        parts.append(
            _interpolate_records(originals, indices, rng) if can_interpolate else originals.select_rows(indices)
        )
    return concatenate_records(parts)


def find_synthetic_records(records: Records) -> Bools:
    """Mark the records that lie on a line between two records of their class, if one class has many such records."""
    mask = np.zeros(len(records), dtype=bool)
    counts = np.bincount(records.labels) if records.spec.classes else np.zeros(0)
    labels = np.flatnonzero(counts > _SEARCHED_NEIGHBOR_COUNT)
    if len(labels) < 2 or not isinstance(records.features, pd.DataFrame):
        return mask
    matrix = _get_numeric_matrix(records)
    if not _MIN_DIMENSIONS <= matrix.shape[1] <= _MAX_DIMENSIONS:
        return mask
    scales = np.where(matrix.std(axis=0) > 0, matrix.std(axis=0), 1)
    points_by_label = {label: matrix[records.labels == label] for label in labels}
    fractions = {
        label: _find_interior_points(points, scales, len(points) // _MAX_SCREENED_RECORDS + 1).mean()
        for label, points in points_by_label.items()
    }
    # Real records on an integer grid are collinear too, but at a similar rate in every class.
    threshold = max(_MIN_SYNTHETIC_FRACTION, _MIN_RATIO_TO_OTHER_CLASSES * min(fractions.values()))
    for label in labels:
        if fractions[label] > threshold:
            mask[records.labels == label] = _find_interior_points(points_by_label[label], scales, 1)
    return mask


def _find_interior_points(points: Floats, scales: Floats, step: int) -> Bools:
    """For every `step`-th point, return whether two of its neighbors lie in opposite directions from it."""
    queries = points[::step]
    is_interior = np.zeros(len(queries), dtype=bool)
    for divisor in (np.ones_like(scales), scales):  # SMOTE may have run before or after standardisation
        neighbors = NearestNeighbors(n_neighbors=_SEARCHED_NEIGHBOR_COUNT).fit(points / divisor)
        for batch in np.array_split(np.arange(len(queries)), len(queries) // 1000 + 1):
            indices = neighbors.kneighbors(queries[batch] / divisor, return_distance=False)
            directions = (points[indices] - queries[batch, None]) / scales
            directions /= np.maximum(np.linalg.norm(directions, axis=2, keepdims=True), 1e-12)
            is_interior[batch] |= (directions @ directions.transpose(0, 2, 1)).min(axis=(1, 2)) < _MAX_COSINE
    return is_interior


def _interpolate_records(records: Records, indices: Ints, rng: np.random.Generator) -> Records:
    """SMOTE (Chawla et al., 2002): move each of `indices` a random fraction of the way to a near neighbor."""
    matrix, copies = _get_numeric_matrix(records), records.select_rows(indices)
    if matrix.shape[1] == 0:
        return copies
    neighbor_count = min(_SMOTE_NEIGHBOR_COUNT, len(records) - 1)
    neighbors = NearestNeighbors(n_neighbors=neighbor_count).fit(matrix).kneighbors(return_distance=False)
    neighbor_indices = neighbors[indices, rng.integers(neighbor_count, size=len(indices))]
    values = matrix[indices] + rng.random((len(indices), 1)) * (matrix[neighbor_indices] - matrix[indices])
    if isinstance(copies.features, np.ndarray):
        return replace(copies, features=values.astype(copies.features.dtype))
    assert isinstance(copies.features, pd.DataFrame)
    columns = dict(zip(_list_numeric_columns(records), values.T, strict=True))
    return replace(copies, features=copies.features.assign(**columns))


def _list_numeric_columns(records: Records) -> list[str]:
    features = records.get_used_features()
    dtypes = features.dtypes.items() if isinstance(features, pd.DataFrame) else ()
    return [str(name) for name, dtype in dtypes if dtype.kind in "fiu" and name not in records.spec.categorical]


def _get_numeric_matrix(records: Records) -> Floats:
    if isinstance(records.features, np.ndarray):
        return np.nan_to_num(records.features.astype(np.float64))
    if not isinstance(records.features, pd.DataFrame):
        return np.empty((len(records), 0))
    return records.features[_list_numeric_columns(records)].to_numpy(np.float64, na_value=0)
