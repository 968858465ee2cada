"""Labels in several columns: the one-hot encoding of one label, or one column for each of a model's outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import match_categories
from modelassay.data.readers.sources import RawDataset

_IS_FROM_TAGS = "is_from_tags"
_LIST_TYPES = (list, tuple, np.ndarray)


def extract_label_columns(dataset: RawDataset, label_names: Sequence[str]) -> RawDataset:
    """Move several label columns, or one column of lists, from the table to `labels`. Otherwise change nothing.

    Raises:
        InputError: A column is missing, or the lists differ in length.
    """
    table = dataset.table
    if dataset.labels is not None or not label_names:
        return dataset
    if len(label_names) > 1:
        labels = pd.concat([table.get_column(name, "label column") for name in label_names], axis=1)
        names = list(labels.columns)
        if len(set(names)) < len(names):
            raise InputError(f"label lists a column twice: {format_values(label_names)}. List each column once.")
    elif (name := table.find_column(label_names[0])) and isinstance(table.cells[name].iloc[0], _LIST_TYPES):
        names, labels = [name], _expand_lists(table.cells[name], table.source)
    else:
        return dataset
    return replace(
        dataset,
        table=replace(table, cells=table.cells.drop(columns=names), header=()),
        labels=labels if labels.shape[1] > 1 else labels.iloc[:, 0],
        source_format=replace(dataset.source_format, label_names=tuple(names)),
    )


def is_one_hot(labels: pd.DataFrame) -> bool:
    """Return whether every row of `labels` has exactly one 1, and 0 in the other columns."""
    return not len(_find_invalid_rows(_match_indicators(labels)))


def decode_one_hot_labels(dataset: RawDataset, classes: Sequence[Any] | None) -> RawDataset:
    """Replace several label columns by the class that they encode.

    A column stands for the one of `classes` that it is named after, as by `pandas.get_dummies`; otherwise for the class
    at its index. If the numbers of columns and classes differ, the class is that index itself.

    Raises:
        InputError: A row is not one-hot.
    """
    labels = dataset.labels
    if not isinstance(labels, pd.DataFrame):
        return dataset
    indicators = _match_indicators(labels)
    if len(invalid_rows := _find_invalid_rows(indicators)):
        raise InputError(
            f"{dataset.table.source} has {labels.shape[1]} label columns, which row {labels.index[invalid_rows[0]]} "
            "shows are not one-hot, but the model predicts one label. Pass one label per record, or columns of 0 and "
            "1 with exactly one 1 in each row."
        )
    column_classes = _match_column_classes(list(labels.columns), classes or ())
    values = pd.Series(column_classes).take(indicators.argmax(axis=1)).set_axis(labels.index).rename("y")
    return replace(dataset, labels=values, source_format=replace(dataset.source_format, one_hot_classes=column_classes))


def order_label_columns(dataset: RawDataset, output_names: Sequence[str]) -> list[pd.Series[Any]]:
    """Return the label column for each of `output_names`: by name if all names match, otherwise by index.

    Raises:
        InputError: The number of label columns differs.
    """
    labels = dataset.labels
    if isinstance(labels, pd.DataFrame) and labels.attrs.get(_IS_FROM_TAGS) and set(labels) & set(output_names):
        labels = labels.reindex(columns=list(output_names), fill_value=0)  # a split may lack some tags
    column_count = labels.shape[1] if isinstance(labels, pd.DataFrame) else 1
    if not isinstance(labels, pd.DataFrame) or column_count != len(output_names):
        raise InputError(
            f"{dataset.table.source} has {column_count} label columns, but the model has {len(output_names)} outputs. "
            "Pass one label column for each output."
        )
    if set(labels.columns) == set(output_names):
        labels = labels[list(output_names)]
    return [cells for _, cells in labels.items()]


def _expand_lists(cells: pd.Series[Any], source: str) -> pd.DataFrame:
    lengths = cells.map(lambda cell: len(cell) if isinstance(cell, _LIST_TYPES) else 0)
    tags = cells.reset_index(drop=True).explode().dropna()
    if lengths.nunique() > 1 and pd.api.types.infer_dtype(tags) == "string":  # sorted, as by MultiLabelBinarizer
        indicators = pd.get_dummies(tags, dtype=int).groupby(level=0).max()
        indicators = indicators.reindex(range(len(cells)), fill_value=0).set_axis(cells.index)
        indicators.attrs[_IS_FROM_TAGS] = True
        return indicators
    if lengths.nunique() > 1 or lengths.iloc[0] == 0:
        raise InputError(
            f"The label column {cells.name!r} of {source} holds lists that are empty or differ in length. "
            "Put one value for each of the model's outputs in every list, such as [0, 1, 1] from "
            "MultiLabelBinarizer.transform, or make each a list of tag names."
        )
    return pd.DataFrame(cells.tolist(), cells.index).rename(columns=str)


def _match_indicators(labels: pd.DataFrame) -> np.ndarray:
    """Return 0 or 1 for each cell, and a negative number for any other value."""
    return np.column_stack([match_categories(cells, (0, 1)) for _, cells in labels.items()])


def _find_invalid_rows(indicators: np.ndarray) -> np.ndarray:
    return np.flatnonzero((indicators < 0).any(axis=1) | (indicators.sum(axis=1) != 1))


def _match_column_classes(names: list[str], classes: Sequence[Any]) -> tuple[Any, ...]:
    if len(names) != len(classes):
        return tuple(range(len(names)))
    # The longest match is taken, since the class `b` is also a suffix of the column for the class `a_b`.
    by_length = sorted(classes, key=lambda label: -len(str(label)))
    matches = [next((label for label in by_length if f"_{name}".endswith(f"_{label}")), None) for name in names]
    has_default_names = names == list(map(str, range(len(names))))
    return tuple(matches if set(matches) == set(classes) and not has_default_names else classes)
