"""The operations on features that depend on their layout: slicing, hashing, crossover and conversion for the model."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise
from typing import Any, override

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from modelassay.core.arrays import Ints
from modelassay.data.item_structure import ItemStructure
from modelassay.data.one_hot import OneHotGroup
from modelassay.data.readers.frames import convert_from_pandas
from modelassay.data.schema import Layout, Output
from modelassay.data.source_format import SourceFormat

type Features = pd.DataFrame | sparse.csr_matrix[Any] | NDArray[Any]
"""A table, a sparse matrix, or images with one flattened to each row."""

_TEMPORAL_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64")


@dataclass(frozen=True)
class DatasetSpec:
    """The properties that all records of one audit have in common."""

    layout: Layout
    classes: tuple[Any, ...] | None
    """None for a regressor, and empty for a language model."""
    categorical: frozenset[str] = frozenset()
    """The columns that the model declares as categories."""
    text: frozenset[str] = frozenset()
    """The columns that the model declares as free text."""
    unused: frozenset[str] = frozenset()
    """The columns that the model receives but ignores, such as identifiers."""
    one_hot_groups: Mapping[str, OneHotGroup] = field(default_factory=dict)
    """The sensitive columns that the model takes one-hot encoded. `Records.metadata` holds their decoded values."""
    shape: tuple[int, ...] = (-1,)
    """The shape of one image."""
    is_flattened: bool = False
    """Whether the model takes each image as one row."""
    item_structure: ItemStructure | None = None
    """For records from a torch dataset, how its items were flattened into rows."""
    predictions: tuple[str, ...] = ()
    """The metadata columns that hold the model's saved predictions."""
    needs_polars: bool = False
    """Whether the model takes the layout `frame` as a polars DataFrame."""
    outputs: tuple[Output, ...] = ()
    """All the outputs of a multi-output model, in its order; empty for any other model."""
    output_index: int = 0
    """The index in `outputs` of the primary output, which `classes` and `Records.labels` describe."""
    is_joint: bool = False
    """Whether all of `outputs` are audited, and not only the primary one."""
    source_format: SourceFormat = field(default_factory=SourceFormat, compare=False, repr=False)
    """The types in which the members were given."""


@dataclass(frozen=True)
class FeatureView[DataT](ABC):
    """Features with the operations of their layout. Create one with `wrap_features`."""

    data: DataT
    spec: DatasetSpec

    @abstractmethod
    def select_rows(self, indices: Ints) -> DataT:
        """Return the rows at `indices`."""

    @abstractmethod
    def append_rows(self, parts: Sequence[DataT]) -> DataT:
        """Return these rows followed by those of `parts`."""

    @abstractmethod
    def combine_rows(self, other: DataT, rng: np.random.Generator, keep_probability: float) -> DataT:
        """Uniform crossover of each row with the same row of `other`; an element stays with `keep_probability`."""

    @abstractmethod
    def to_model_input(self) -> Any:
        """Return the features as the model takes them. It is a copy, since some pipeline steps modify their input."""

    @abstractmethod
    def to_json_rows(self) -> list[Any]:
        """Return one JSON value per row, as a client would send it."""

    @abstractmethod
    def compute_row_keys(self) -> list[pd.Series[Any]]:
        """Return columns whose values are all equal for two rows if the model cannot distinguish them."""

    @abstractmethod
    def get_digest_content(self) -> list[Any]:
        """Return values that change with any bit of the features."""

    def get_used_features(self) -> DataT:
        """Return the features without the columns that the model ignores."""
        return self.data


class TableFeatures(FeatureView[pd.DataFrame]):
    """A table that the model takes as a DataFrame."""

    @override
    def select_rows(self, indices: Ints) -> pd.DataFrame:
        return self.data.take(indices).reset_index(drop=True)

    @override
    def append_rows(self, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return concatenate_frames([self.data, *parts])

    @override
    def combine_rows(self, other: pd.DataFrame, rng: np.random.Generator, keep_probability: float) -> pd.DataFrame:
        columns: dict[Any, pd.Series[Any]] = {}
        for name, values in self.data.items():
            if name in self.spec.text:
                pairs = zip(values, other[name], strict=True)
                texts = [_combine_words(first, second, rng, keep_probability) for first, second in pairs]
                columns[name] = pd.Series(texts, dtype=values.dtype)
            else:
                columns[name] = values.where(rng.random(len(values)) < keep_probability, other[name])
        return pd.DataFrame(columns)

    @override
    def to_model_input(self) -> Any:
        if not self.spec.needs_polars:
            return self.data.copy()
        source_format = self.spec.source_format
        column_types = source_format.column_types if source_format.container == "polars" else {}
        return convert_from_pandas(self.data, "polars", column_types)

    @override
    def to_json_rows(self) -> list[Any]:
        return _to_json_values(self.data).to_dict("records")

    @override
    def compute_row_keys(self) -> list[pd.Series[Any]]:
        return [_normalize_precision(values) for _, values in self.get_used_features().items()]

    @override
    def get_digest_content(self) -> list[Any]:
        row_hashes = pd.util.hash_pandas_object(self.data, index=False).to_numpy()
        return [row_hashes, str(self.data.dtypes.to_dict())]

    @override
    def get_used_features(self) -> pd.DataFrame:
        return self.data.drop(columns=list(self.spec.unused)) if self.spec.unused else self.data


class ArrayFeatures(TableFeatures):
    """A table that the model takes as a two-dimensional array."""

    @override
    def to_model_input(self) -> Any:
        return self.data.to_numpy(copy=True)

    @override
    def to_json_rows(self) -> list[Any]:
        return list(_to_json_values(self.data).to_numpy().tolist())


class DictFeatures(TableFeatures):
    """A table that the model takes as one dict per record, without the missing values."""

    @override
    def to_model_input(self) -> Any:
        rows = self.data.to_dict("records")
        return [{name: value for name, value in row.items() if not pd.isna(value)} for row in rows]


class TextFeatures(TableFeatures):
    """A single column that the model takes as a sequence of strings."""

    @override
    def to_model_input(self) -> Any:
        return self.data.iloc[:, 0].copy()

    @override
    def to_json_rows(self) -> list[Any]:
        return list(_to_json_values(self.data).iloc[:, 0])


class ImageFeatures(FeatureView[NDArray[Any]]):
    """Images or other multidimensional records, with one flattened to each row."""

    @override
    def select_rows(self, indices: Ints) -> NDArray[Any]:
        return np.asarray(self.data[indices])

    @override
    def append_rows(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([self.data, *parts])

    @override
    def combine_rows(self, other: NDArray[Any], rng: np.random.Generator, keep_probability: float) -> NDArray[Any]:
        """Blend the images, with `keep_probability` as the weight of the first."""
        blend = keep_probability * self.data + (1 - keep_probability) * other
        if (structure := self.spec.item_structure) and (is_categorical := structure.build_categorical_mask()).any():
            crossover = np.where(rng.random(self.data.shape) < keep_probability, self.data, other)
            blend = np.where(is_categorical, crossover, blend)  # token IDs and masks cannot be interpolated
        return np.asarray(blend, dtype=self.data.dtype)

    @override
    def to_model_input(self) -> Any:
        images = self.data if self.spec.is_flattened else self.data.reshape(len(self.data), *self.spec.shape)
        return images.copy()

    @override
    def to_json_rows(self) -> list[Any]:
        return list(self.to_model_input().tolist())

    @override
    def compute_row_keys(self) -> list[pd.Series[Any]]:
        # Adding 0 turns -0.0 into 0.0.
        return [pd.Series([hashlib.sha1(row.astype(np.float32) + 0).hexdigest() for row in self.data])]

    @override
    def get_digest_content(self) -> list[Any]:
        return [self.data, self.spec.shape]


class SparseFeatures(FeatureView[Any]):
    """A CSR matrix."""

    @override
    def select_rows(self, indices: Ints) -> Any:
        return self.data[indices]

    @override
    def append_rows(self, parts: Sequence[Any]) -> Any:
        return sparse.vstack([self.data, *parts], format="csr")

    @override
    def combine_rows(self, other: Any, rng: np.random.Generator, keep_probability: float) -> Any:
        keep_mask = sparse.csr_matrix((self.data != 0) + (other != 0))
        keep_mask.data = rng.random(keep_mask.nnz) < keep_probability
        return sparse.csr_matrix(self.data.multiply(keep_mask) + other - other.multiply(keep_mask))

    @override
    def to_model_input(self) -> Any:
        return self.data.copy()

    @override
    def to_json_rows(self) -> list[Any]:
        return ArrayFeatures(pd.DataFrame(self.data.toarray()), self.spec).to_json_rows()

    @override
    def compute_row_keys(self) -> list[pd.Series[Any]]:
        indices, values = self.data.indices.astype(np.int64), self.data.data.astype(np.float64)
        rows = (slice(start, stop) for start, stop in pairwise(self.data.indptr))
        return [pd.Series([(indices[row].tobytes() + values[row].tobytes()).hex() for row in rows])]

    @override
    def get_digest_content(self) -> list[Any]:
        return [self.data.data, self.data.indices, self.data.indptr, self.data.shape]


_TABLE_VIEWS: dict[Layout, type[TableFeatures]] = {"frame": TableFeatures, "dicts": DictFeatures, "text": TextFeatures}


def wrap_features(features: Features, spec: DatasetSpec) -> FeatureView[Any]:
    """Return the view that implements the operations on `features`."""
    if isinstance(features, pd.DataFrame):
        return _TABLE_VIEWS.get(spec.layout, ArrayFeatures)(features, spec)
    return ImageFeatures(features, spec) if isinstance(features, np.ndarray) else SparseFeatures(features, spec)


def concatenate_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, keeping the `category` dtype that pandas drops if their categories differ."""
    frame = pd.concat(frames, ignore_index=True)
    names = frames[0].select_dtypes("category").columns.difference(frame.select_dtypes("category").columns)
    return frame.astype(dict.fromkeys(names, "category")) if len(names) else frame


def _combine_words(first: str, second: str, rng: np.random.Generator, keep_probability: float) -> str:
    first_words = first.split()
    words = [*first_words, *second.split()]
    probabilities = np.where(np.arange(len(words)) < len(first_words), keep_probability, 1 - keep_probability)
    is_kept = rng.random(len(words)) < probabilities
    return " ".join(compress(words, is_kept))


def _to_json_values(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert dates and times to strings, and missing values to None."""
    temporal_columns = {
        str(name): values.astype(str)
        for name, values in frame.items()
        if pd.api.types.infer_dtype(values) in _TEMPORAL_TYPES
    }
    return frame.assign(**temporal_columns).astype(object).where(frame.notna(), None)


def _normalize_precision(values: pd.Series[Any]) -> pd.Series[Any]:
    """Round fractional numbers to single precision, so that a record keeps its key after a round trip through text."""
    if not pd.api.types.is_numeric_dtype(values):
        return values.astype(object)
    with np.errstate(over="ignore"):
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return pd.Series(np.where(numbers == np.round(numbers), numbers, numbers.astype(np.float32)) + 0.0)
