"""Reading the input schema that a LightGBM or XGBoost `Booster` stores."""

from typing import Any

from modelassay.data.schema import Column, Schema
from modelassay.models.introspection import build_native_category_column, get_library_name

LIGHTGBM_DEFAULT_FIRST_NAME = "Column_0"
"""LightGBM's name for the first column of a training set without column names."""


def infer_booster_schema(booster: Any) -> Schema:
    """Return the names and the types of the booster's input columns."""
    if get_library_name(booster) == "lightgbm":
        names, column_count = booster.feature_name(), booster.num_feature()
        names = None if names[0] == LIGHTGBM_DEFAULT_FIRST_NAME else names
    else:
        names, column_count = booster.feature_names, booster.num_features()
    categorical_columns = find_categorical_columns(booster)
    columns = tuple(categorical_columns.get(index, Column("number")) for index in range(column_count))
    return Schema(tuple(names) if names else None, columns, layout="frame" if names else "array")


def find_categorical_columns(booster: Any) -> dict[int, Column]:
    """Return the columns that the booster treats as categorical, by index."""
    return (
        _find_lightgbm_columns(booster) if get_library_name(booster) == "lightgbm" else _find_xgboost_columns(booster)
    )


def _find_lightgbm_columns(booster: Any) -> dict[int, Column]:
    indices = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    category_lists = booster.pandas_categorical or ()
    # An ordered pandas categorical is listed too, but LightGBM does not record its column.
    if len(category_lists) > len(indices):
        return dict.fromkeys(range(booster.num_feature()), Column())
    if len(category_lists) < len(indices):
        return {}
    return dict(zip(indices, map(build_native_category_column, category_lists), strict=True))


def _find_xgboost_columns(booster: Any) -> dict[int, Column]:
    indices = [index for index, feature_type in enumerate(booster.feature_types or ()) if feature_type == "c"]
    if not indices:
        return {}
    if not hasattr(booster, "get_categories"):  # they are stored since XGBoost 3.1
        return dict.fromkeys(indices, Column(needs_category_dtype=True))
    return {
        index: build_native_category_column(categories.to_pylist())
        for index, (_, categories) in enumerate(booster.get_categories(export_to_arrow=True).to_arrow())
        if categories is not None
    }
