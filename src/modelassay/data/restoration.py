"""Converting parsed records back into the form in which the user gave them."""

from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.column_names import normalize_column_name
from modelassay.data.readers.frames import convert_from_pandas, convert_series, restore_dtype
from modelassay.data.records import WEIGHT_COLUMN, Records


def restore_source(records: Records) -> Any:
    """Return one table with the label and the source's other columns; or the pair (X, y) if the source was one."""
    source_format = records.spec.source_format
    if not (source_format.is_table and isinstance(records.features, pd.DataFrame)):
        return restore_pair(records)
    labels = _build_label_frame(records)
    if labels.shape[1] > len(source_format.label_names):  # one column of lists
        labels = pd.DataFrame({source_format.label_names[0]: labels.to_numpy().tolist()})
    frame = pd.concat([records.features, labels, records.get_source_columns()], axis=1)
    if source_format.weight_name and WEIGHT_COLUMN in records.metadata:  # includes the imputed weights
        frame[source_format.weight_name] = records.metadata[WEIGHT_COLUMN]
    indices = {normalize_column_name(name): index for index, name in enumerate(source_format.column_types)}
    names = sorted(frame.columns, key=lambda name: indices.get(normalize_column_name(name), len(indices)))
    return _convert_frame(frame[names], records)


def restore_pair(records: Records) -> tuple[Any, Any]:
    """Return X and y, in the types of the source's pair or of its table's columns."""
    return _restore_features(records), _restore_labels(records)


def _restore_features(records: Records) -> Any:
    container, layout, features = records.spec.source_format.container, records.spec.layout, records.features
    if container is None or layout == "dicts" or not isinstance(features, pd.DataFrame):
        return records.to_model_input()
    if layout == "text":
        return convert_series(features.iloc[:, 0].copy(), container)
    if container == "list" and layout == "array":
        return features.to_numpy().tolist()
    if container in ("numpy", "list", "datasets"):
        return records.to_model_input()
    return _convert_frame(features, records)


def _restore_labels(records: Records) -> Any:
    source_format, frame = records.spec.source_format, _build_label_frame(records)
    container = "numpy" if source_format.label_container == "datasets" else source_format.label_container
    if frame.shape[1] == 1:
        labels = frame.iloc[:, 0].rename(next(iter(source_format.label_names), None))
        is_object_array = container == "numpy" and labels.dtype.kind == "O"
        return np.array(labels.tolist()) if is_object_array else convert_series(labels, container)
    if container == "list":
        return frame.to_numpy().tolist()
    return frame.to_numpy(copy=True) if container == "numpy" else convert_from_pandas(frame, container, {})


def _build_label_frame(records: Records) -> pd.DataFrame:
    source_format, classes = records.spec.source_format, records.spec.classes or ()
    if source_format.one_hot_classes:
        [values] = records.list_label_values()
        columns = [(values == label).astype(np.int64) for label in source_format.one_hot_classes]
    elif source_format.original_labels and classes:
        columns = [pd.Series(source_format.original_labels).to_numpy()[records.labels]]
    else:
        columns = records.list_label_values()
    names = source_format.label_names if len(source_format.label_names) == len(columns) else range(len(columns))
    return pd.DataFrame(
        {
            str(name): restore_dtype(pd.Series(values), source_format.label_dtype)
            for name, values in zip(names, columns, strict=True)
        }
    )


def _convert_frame(frame: pd.DataFrame, records: Records) -> Any:
    source_format = records.spec.source_format
    table = convert_from_pandas(frame, source_format.container or "pandas", source_format.column_types)
    index_names = [name for name in source_format.index_names if name in frame.columns]
    return table.set_index(index_names) if index_names else table
