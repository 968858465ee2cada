"""Converting records to numeric matrices without the model, as an attacker would."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer

from modelassay.core.arrays import Floats
from modelassay.data.records import Records

_MAX_CATEGORIES = 200  # a histogram booster takes at most 255
_MAX_VOCABULARY_SIZE = 5000
_MAX_ORDINAL_SPARSE_COLUMNS = 100
_MAX_DENSE_COLUMNS = 1000
_PCA_COMPONENT_COUNT = 100
_MAX_PCA_IMAGES = 2000
_LABEL_COLUMN = "\0label"
_MISSING_CATEGORY = "\0missing"
_MISSING_ORDINAL_VALUE = -1e6


class CategoryCodes(NamedTuple):
    """One categorical column as indices into its categories, with -1 for an unknown category."""

    indices: Any
    category_count: int


@dataclass(frozen=True)
class FeatureMatrix:
    """Featurized records, from which the two matrices that learners take are built on demand."""

    numeric_values: Floats
    """The standardised numeric columns and pixels, with NaN for a missing value."""
    missing_value_columns: list[int]
    """The indices of the numeric columns that get a missing-value indicator in `one_hot_matrix`."""
    category_codes: list[CategoryCodes]
    sparse_values: Any
    """A CSR matrix of TF-IDF weights, or the records' sparse features."""
    densest_columns: Any
    """The indices of the sparse columns that `ordinal_matrix` includes."""

    @cached_property
    def one_hot_matrix(self) -> Any:
        """Numeric columns, one-hot categories and sparse columns; a CSR matrix if there are many, else an array."""
        missing_indicators = np.isnan(self.numeric_values[:, self.missing_value_columns])
        dense_block = np.hstack([np.nan_to_num(self.numeric_values), missing_indicators])
        sparse_block = sparse.hstack([*map(_encode_one_hot, self.category_codes), self.sparse_values], format="csr")
        if sparse_block.shape[1] > _MAX_DENSE_COLUMNS:
            return sparse.hstack([sparse.csr_matrix(dense_block), sparse_block], format="csr")
        return np.hstack([dense_block, sparse_block.toarray()])

    @cached_property
    def ordinal_matrix(self) -> Floats:
        """One column per feature, the categorical ones first, for histogram boosters."""
        categories = [np.where(indices < 0, category_count, indices) for indices, category_count in self.category_codes]
        numeric_values = np.nan_to_num(self.numeric_values, nan=_MISSING_ORDINAL_VALUE)
        return np.column_stack([*categories, numeric_values, self.sparse_values[:, self.densest_columns].toarray()])

    @property
    def categorical_mask(self) -> list[bool]:
        """A mask of the categorical columns of `ordinal_matrix`."""
        return [index < len(self.category_codes) for index in range(self.ordinal_matrix.shape[1])]


class Featurizer:
    """Fits scales, categories and vocabularies to records. Call it on any records to get their `FeatureMatrix`.

    Args:
        records: The records to fit.
        excluded_column: A column or one-hot group to exclude, such as the target of attribute inference.
        with_label: Whether to include the label as a feature.
    """

    def __init__(self, records: Records, *, excluded_column: str | None = None, with_label: bool = False) -> None:
        self._excluded_column, self._with_label = excluded_column, with_label
        frame = self._build_frame(records)
        text_names = [name for name in frame.columns if name in records.spec.text]
        self._numeric_names = [
            name
            for name, dtype in zip(frame.columns, frame.dtypes, strict=True)
            if dtype.kind in "fiubM" and name not in records.spec.categorical
        ]
        self._categories = {
            name: _fill_missing_category(frame[name]).value_counts().index[:_MAX_CATEGORIES]
            for name in frame.columns.difference([*self._numeric_names, *text_names], sort=False)
        }
        self._pca = _fit_image_pca(records)

        numeric_frame = pd.DataFrame(self._extract_numeric_values(records, frame))
        self._means = numeric_frame.mean().fillna(0).to_numpy()
        scales = numeric_frame.std()
        if records.spec.layout == "image":  # one scale for all pixels, so that nearly constant ones are not amplified
            first_pixel = len(self._numeric_names)
            scales[first_pixel:] = scales[first_pixel:].max() / 2
        self._scales = scales.replace(0, 1).fillna(1).to_numpy()
        self._missing_value_columns = np.flatnonzero(numeric_frame.isna().any()).tolist()

        # The extra document keeps the vocabulary from being empty.
        self._vectorizers = {
            name: TfidfVectorizer(max_features=_MAX_VOCABULARY_SIZE).fit([*frame[name], "word"]) for name in text_names
        }
        nonzero_counts = self._extract_sparse_values(records, frame).getnnz(axis=0)
        self._densest_columns = np.argsort(-nonzero_counts, kind="stable")[:_MAX_ORDINAL_SPARSE_COLUMNS]

    def __call__(self, records: Records) -> FeatureMatrix:
        frame = self._build_frame(records)
        codes = []
        for name, categories in self._categories.items():
            values = pd.Index(_fill_missing_category(frame[name]), dtype=object)
            codes.append(CategoryCodes(categories.get_indexer(values), len(categories)))
        return FeatureMatrix(
            numeric_values=(self._extract_numeric_values(records, frame) - self._means) / self._scales,
            missing_value_columns=self._missing_value_columns,
            category_codes=codes,
            sparse_values=self._extract_sparse_values(records, frame),
            densest_columns=self._densest_columns,
        )

    def _build_frame(self, records: Records) -> pd.DataFrame:
        """Return the tabular columns to featurize; for images and sparse features, at most the label."""
        features = records.get_used_features()
        frame = features if isinstance(features, pd.DataFrame) else pd.DataFrame(index=range(len(records)))
        group = records.spec.one_hot_groups.get(self._excluded_column or "")
        frame = frame.drop(columns=[self._excluded_column, *(group.columns if group else ())], errors="ignore")
        if self._with_label:
            frame = frame.assign(**{_LABEL_COLUMN: records.labels.astype(object if records.spec.classes else float)})
        return frame

    def _extract_numeric_values(self, records: Records, frame: pd.DataFrame) -> Floats:
        numeric_frame = frame[self._numeric_names]
        for name in numeric_frame.select_dtypes(["datetime", "datetimetz"]).columns:
            seconds = numeric_frame[name].dt.as_unit("s").astype("int64")
            numeric_frame = numeric_frame.assign(**{name: seconds.where(numeric_frame[name].notna())})
        values = numeric_frame.to_numpy(dtype=np.float64, na_value=np.nan)
        if isinstance(pixels := records.features, np.ndarray):
            values = np.hstack([values, self._pca.transform(pixels) if self._pca else pixels])
        return np.where(np.isfinite(values), values, np.nan)

    def _extract_sparse_values(self, records: Records, frame: pd.DataFrame) -> Any:
        blocks = [vectorizer.transform(frame[name]) for name, vectorizer in self._vectorizers.items()]
        if sparse.issparse(records.features):
            blocks.append(records.features.astype(np.float64))
        matrix = sparse.csr_matrix(sparse.hstack([sparse.csr_matrix((len(records), 0)), *blocks]))
        matrix.data = np.nan_to_num(matrix.data)
        return matrix


def _fit_image_pca(records: Records) -> Any:
    """Return a PCA of the images if they have too many pixels for a dense matrix, otherwise None."""
    if not isinstance(records.features, np.ndarray) or records.features.shape[1] <= _MAX_DENSE_COLUMNS:
        return None
    images = records.features[:: len(records) // _MAX_PCA_IMAGES + 1].astype(np.float32)
    return PCA(min(_PCA_COMPONENT_COUNT, len(images)), iterated_power=2, random_state=0).fit(images)


def _fill_missing_category(values: pd.Series[Any]) -> pd.Series[Any]:
    return values.astype(object).where(values.notna(), _MISSING_CATEGORY)


def _encode_one_hot(codes: CategoryCodes) -> Any:
    rows = np.flatnonzero(codes.indices >= 0)
    shape = len(codes.indices), codes.category_count
    return sparse.csr_matrix((np.ones(len(rows)), (rows, codes.indices[rows])), shape=shape)
