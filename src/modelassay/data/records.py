"""Labelled records, parsed for the model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Bools, Ints
from modelassay.data.features import DatasetSpec, Features, FeatureView, concatenate_frames, wrap_features

WEIGHT_COLUMN = "(sample weight)"
"""The column of `Records.metadata` that holds the user's sample weights."""
KEY_COLUMN = "(record key)"
"""The column of `Records.metadata` that distinguishes records without features, whose scores may be equal."""
ID_COLUMN = "(record id)"
"""The column of `Records.metadata` that holds the user's record identifiers, as they were written."""
SOURCE_COLUMN_PREFIX = "(source) "
"""Precedes the name of each column of `Records.metadata` that is kept only for the user's training function."""


def get_label_column_name(output_index: int) -> str:
    """Return the column of `Records.metadata` that holds the labels of an output other than the primary one."""
    return f"(label {output_index})"


@dataclass(frozen=True)
class Records:
    """Features with their labels and metadata, one row per record."""

    features: Features
    labels: NDArray[Any]
    """Indices into `spec.classes`, or a regressor's ground-truth values."""
    metadata: pd.DataFrame
    """The columns that are not features: sensitive, ID, prediction and weight columns, and other outputs' labels."""
    row_numbers: Ints
    """Each record's number in its source, from 1."""
    spec: DatasetSpec

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def feature_view(self) -> FeatureView[Any]:
        """The operations that depend on the layout of `features`."""
        return wrap_features(self.features, self.spec)

    @cached_property
    def fingerprints(self) -> NDArray[np.uint64]:
        """One hash per record, equal for records that have the same label and that the model cannot distinguish."""
        columns = [*self.feature_view.compute_row_keys(), *map(pd.Series, self.list_output_labels())]
        keys = pd.DataFrame(dict(enumerate(columns)), copy=False)
        if KEY_COLUMN in self.metadata:
            keys[KEY_COLUMN] = self.metadata[KEY_COLUMN].to_numpy()
        return np.asarray(pd.util.hash_pandas_object(keys, index=False), dtype=np.uint64)

    def select_rows(self, selection: Ints | Bools) -> Records:
        """Return the records at an array of indices, or where a mask is true."""
        indices = np.arange(len(self))[selection]
        return Records(
            features=self.feature_view.select_rows(indices),
            labels=self.labels[indices],
            metadata=self.metadata.take(indices).reset_index(drop=True),
            row_numbers=self.row_numbers[indices],
            spec=self.spec,
        )

    def list_output_labels(self) -> list[NDArray[Any]]:
        """Return the labels of every output in the model's order, each encoded like `labels`."""
        return [
            self.labels if index == self.spec.output_index else self.metadata[get_label_column_name(index)].to_numpy()
            for index in range(len(self.spec.outputs) or 1)
        ]

    def list_label_values(self) -> list[NDArray[Any]]:
        """Return `list_output_labels()` with the classes themselves instead of their indices."""
        class_lists = [output.classes for output in self.spec.outputs] or [self.spec.classes]
        return [
            labels if classes is None else np.array(classes)[labels]
            for labels, classes in zip(self.list_output_labels(), class_lists, strict=True)
        ]

    def select_output(self, output_index: int) -> Records:
        """Return the records with the output at `output_index` in `spec.outputs` as their primary output."""
        if output_index == self.spec.output_index:
            return self
        name, previous_name = get_label_column_name(output_index), get_label_column_name(self.spec.output_index)
        return replace(
            self,
            labels=self.metadata[name].to_numpy(),
            metadata=self.metadata.drop(columns=name).assign(**{previous_name: self.labels}),
            spec=replace(self.spec, output_index=output_index, classes=self.spec.outputs[output_index].classes),
        )

    def get_source_columns(self) -> pd.DataFrame:
        """Return the source's columns that are neither features nor labels, if they were kept."""
        names = [name for name in self.metadata.columns if name.startswith(SOURCE_COLUMN_PREFIX)]
        return self.metadata[names].rename(columns=lambda name: name.removeprefix(SOURCE_COLUMN_PREFIX))

    def get_column(self, name: str) -> pd.Series[Any]:
        """Return a metadata or feature column. For a one-hot encoded sensitive column, return the decoded values."""
        if isinstance(self.features, pd.DataFrame) and name not in self.metadata:
            return self.features[name]
        return self.metadata[name]

    def with_column(self, name: str, values: pd.Series[Any]) -> Records:
        """Return the records with the feature or one-hot group `name` set to `values`; unchanged if it is neither."""
        group = self.spec.one_hot_groups.get(name)
        if not isinstance(self.features, pd.DataFrame) or (name in self.metadata and not group):
            return self
        features, values = self.features.copy(deep=False), values.set_axis(self.features.index)
        columns = group.encode_values(values, features) if group else {name: values}
        for column_name, column_values in columns.items():
            features[column_name] = column_values
        return replace(self, features=features)

    def get_used_features(self) -> Features:
        """Return the features without the columns that the model ignores."""
        features: Features = self.feature_view.get_used_features()
        return features

    def list_numeric_columns(self) -> list[str]:
        """Return the numeric columns that the model uses, except declared categories and binary columns."""
        features = self.get_used_features()
        if not isinstance(features, pd.DataFrame):
            return []
        return [
            str(name)
            for name, values in features.items()
            if values.dtype.kind in "fiu" and str(name) not in self.spec.categorical and values.nunique() > 2
        ]

    def to_json_rows(self) -> list[Any]:
        """Return each record as a client would send it: an object if the columns have names, else a list or a text."""
        return self.feature_view.to_json_rows()

    def to_model_input(self) -> Any:
        """Return a copy of the features in the layout that the model takes."""
        return self.feature_view.to_model_input()

    def compute_digest(self) -> str:
        """Return a digest that identifies the records, independent of their file format and their order."""
        return hashlib.sha256(np.sort(self.fingerprints).tobytes()).hexdigest()

    def compute_exact_digest(self) -> str:
        """Return a digest that changes with any bit that could change a fit."""
        content = self.feature_view.get_digest_content()
        extras: list[Any] = [self.metadata[WEIGHT_COLUMN].to_numpy()] if WEIGHT_COLUMN in self.metadata else []
        if self.spec.outputs:
            extras += [self.list_output_labels(), repr((self.spec.outputs, self.spec.output_index, self.spec.is_joint))]
        if not (source_columns := self.get_source_columns()).empty:
            extras.append(pd.util.hash_pandas_object(source_columns, index=False).to_numpy())
        return str(joblib.hash([content, self.labels, self.spec.layout, repr(self.spec.classes), *extras]))


def concatenate_records(parts: Sequence[Records]) -> Records:
    """Return the records of all `parts`, which must have the same spec, in order."""
    first = parts[0]
    return Records(
        features=first.feature_view.append_rows([part.features for part in parts[1:]]),
        labels=np.concatenate([part.labels for part in parts]),
        metadata=concatenate_frames([part.metadata for part in parts]),
        row_numbers=np.concatenate([part.row_numbers for part in parts]),
        spec=first.spec,
    )
