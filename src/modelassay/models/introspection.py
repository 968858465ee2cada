"""Inspecting a model without importing its library."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelassay.data.schema import Column


def is_instance_by_name(model: Any, *class_names: str) -> bool:
    """Return whether the class of `model`, or one of its bases, has one of `class_names`.

    A name such as "sklearn.OneHotEncoder" matches only a class of that top-level package; a bare name matches any.
    """
    return any(
        base.__name__ in class_names or f"{base.__module__.partition('.')[0]}.{base.__name__}" in class_names
        for base in type(model).__mro__
    )


def get_library_name(model: Any) -> str:
    """Return the top-level package that defines the class of `model`."""
    return type(model).__module__.partition(".")[0]


def get_class_name(model: Any) -> str:
    """Return the name of the class of `model` with its top-level package, such as "sklearn.Pipeline"."""
    return f"{get_library_name(model)}.{type(model).__name__}"


def build_category_column(categories: Iterable[Any]) -> Column:
    """Return the column for the categories that a fitted model lists, which may include a missing value."""
    categories = list(categories)
    missing_values = [value for value in categories if pd.isna(value)]
    values = tuple(
        value.item() if isinstance(value, np.number | np.bool_) else value for value in categories if not pd.isna(value)
    )
    missing = missing_values[0] if missing_values else Column.missing_value
    return Column("category", values, missing, accepts_missing=bool(missing_values))


def build_native_category_column(categories: Iterable[Any], *, needs_category_dtype: bool = True) -> Column:
    """Return the column for categories that a gradient boosting model splits on itself, without an encoder."""
    return replace(build_category_column(categories), accepts_missing=True, needs_category_dtype=needs_category_dtype)
