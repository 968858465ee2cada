"""Reading and replacing feature values, whether the records are a table, images or a sparse matrix."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from modelassay.core.arrays import Floats, Ints
from modelassay.core.errors import InputError, suggest_name
from modelassay.data.categories import match_categories
from modelassay.data.records import Records

_MIN_PIXEL_COUNT = 64
_MAX_CHANNEL_COUNT = 4


def get_column_names(records: Records) -> list[str]:
    """Return the feature names. The columns of a matrix are named by their index."""
    features = records.features
    return [str(name) for name in (features if isinstance(features, pd.DataFrame) else range(features.shape[1]))]


def get_column_indices(records: Records, names: Collection[str], *, source: str) -> list[int]:
    """Return the index of each column in `names`.

    Raises:
        InputError: A name is not a feature. The message starts with `source`, such as the plan key that lists it.
    """
    column_names = get_column_names(records)
    for name in names:
        if name not in column_names:
            raise InputError(
                f"{source} names {name!r}, which is not a feature of the model. {suggest_name(name, column_names)}"
            )
    return [column_names.index(name) for name in names]


def get_class_index(records: Records, class_name: str, *, source: str) -> int:
    """Return the index of `class_name` among the model's classes.

    Raises:
        InputError: There is no such class. The message starts with `source`, such as the plan key that names it.
    """
    classes = records.spec.classes or ()
    index = int(match_categories(pd.Series([class_name], dtype=object), classes)[0])
    if index < 0:
        raise InputError(
            f"{source} is {class_name!r}, which is not one of the model's classes. {suggest_name(class_name, classes)}"
        )
    return index


def is_numeric_column(records: Records, column: pd.Series[Any]) -> bool:
    """Return whether `column` has a numeric dtype and the model does not treat it as categorical."""
    return column.dtype.kind in "fiu" and column.name not in records.spec.categorical


def find_text_columns(records: Records) -> list[str]:
    """Return the columns that the model's schema declares as text, and undeclared ones that contain free text."""
    features, spec = records.get_used_features(), records.spec
    if not isinstance(features, pd.DataFrame):
        return []
    return [
        str(name)
        for name, column in features.items()
        if name in spec.text or (name not in spec.categorical and _is_free_text(column))
    ]


def get_numeric_features(records: Records, column_indices: Sequence[int] | Ints | None = None) -> Floats:
    """Return the columns at `column_indices` (default: all) as a dense float matrix, with NaN for missing values."""
    features: Any = records.features
    indexer: Any = slice(None) if column_indices is None else column_indices
    if isinstance(features, pd.DataFrame):
        table: Any = features.iloc[:, indexer]
        return np.asarray(table.to_numpy(dtype=np.float64, na_value=np.nan))
    matrix = features[:, indexer]
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), dtype=np.float64)


def replace_numeric_features(records: Records, column_indices: Sequence[int] | Ints, values: Floats) -> Records:
    """Return a copy of `records` with the columns at `column_indices` replaced.

    Args:
        records: The records to copy. A table's columns keep their dtype wherever it can represent the new values.
        column_indices: The columns to replace.
        values: Shape (record_count, len(column_indices)).
    """
    features: Any = records.features
    if isinstance(features, pd.DataFrame):
        names, dtypes = features.columns[column_indices], features.dtypes.to_numpy()[column_indices]
        blocks = [
            _cast_if_representable(pd.DataFrame(values[:, dtypes == dtype], columns=names[dtypes == dtype]), dtype)
            for dtype in set(dtypes)
        ]
        return replace(records, features=pd.concat([features.drop(columns=names), *blocks], axis=1)[features.columns])
    if isinstance(features, np.ndarray):
        matrix = features.copy()
        matrix[:, column_indices] = values
        return replace(records, features=matrix)
    differences = values - get_numeric_features(records, column_indices)
    rows, columns = np.nonzero(differences)
    delta = sparse.csr_matrix((differences[rows, columns], (rows, np.asarray(column_indices)[columns])), features.shape)
    return replace(records, features=sparse.csr_matrix(features + delta))


def replace_columns(records: Records, values_by_column: Mapping[str, Any]) -> Records:
    """Return a copy of a table with categorical or text columns replaced, each by a scalar or one value per row."""
    assert isinstance(records.features, pd.DataFrame)
    features = records.features.copy(deep=False)
    for name, values in values_by_column.items():
        features[name] = pd.Series(values, index=features.index, dtype=features[name].dtype)
    return replace(records, features=features)


def reject_mixed_inputs(records: Records, subject: str, fix: str) -> None:
    """Raise InputError if each row concatenates an image and other inputs, whose indices would be taken for pixels."""
    if (structure := records.spec.item_structure) and structure.is_mixed_matrix:
        raise InputError(f"{subject} does not support records with a multidimensional input and other inputs. {fix}")


def find_pixel_grid(records: Records) -> Ints | None:
    """Return each pixel's feature index, with shape (height, width, channels); None if the records are not images."""
    shape = records.spec.shape if len(records.spec.shape) > 1 else _infer_flattened_image_shape(records)
    if shape is None or len(shape) > 3:
        return None
    grid = np.atleast_3d(np.arange(np.prod(shape)).reshape(shape))
    is_channels_first = len(shape) == 3 and shape[0] <= _MAX_CHANNEL_COUNT < shape[2]
    return np.moveaxis(grid, 0, 2) if is_channels_first else grid


def _infer_flattened_image_shape(records: Records) -> tuple[int, ...] | None:
    """Detect square grayscale or RGB images: numbered columns, most of them non-binary and with the same minimum."""
    features, column_count = records.features, records.features.shape[1]
    if not isinstance(features, pd.DataFrame) or column_count < _MIN_PIXEL_COUNT or records.spec.unused:
        return None
    gray_width, rgb_width = isqrt(column_count), isqrt(column_count // 3)
    shape = (gray_width, gray_width) if gray_width**2 == column_count else (rgb_width, rgb_width, 3)
    if np.prod(shape) != column_count or not all(is_numeric_column(records, column) for _, column in features.items()):
        return None
    values = get_numeric_features(records)
    name_stems = {re.sub(r"\d+", "", name) for name in get_column_names(records)}
    minima, maxima = values.min(axis=0), values.max(axis=0)
    is_binary = ((values == minima) | (values == maxima)).all(axis=0) & (minima < maxima)
    has_common_minimum = (minima == minima.min()).mean() > 0.5
    is_image = len(name_stems) <= _MAX_CHANNEL_COUNT and has_common_minimum and is_binary.mean() < 0.5
    return shape if is_image else None


def _is_free_text(column: pd.Series[Any]) -> bool:
    if column.dtype.kind != "O" or pd.api.types.infer_dtype(column) != "string":
        return False
    distinct_values = column.dropna().drop_duplicates()
    mean_word_count = distinct_values.str.count(r"\S+").mean()
    is_mostly_unique = len(distinct_values) > column.count() / 2
    return bool((is_mostly_unique and mean_word_count > 2) or (len(distinct_values) > 50 and mean_word_count > 5))


def _cast_if_representable(block: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    if dtype.kind == "f":
        return block.astype(dtype)
    values, limits = block.to_numpy(), np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    is_lossy = (values % 1 > 0) | (values < limits.min) | (values > limits.max)
    return block if is_lossy.any() else block.astype(dtype)
