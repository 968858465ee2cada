"""Inferring the input schema from a fitted estimator's attributes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelassay.data.schema import Column, Layout, Schema
from modelassay.models.boosters.schema import LIGHTGBM_DEFAULT_FIRST_NAME, find_categorical_columns
from modelassay.models.catboost.schema import get_catboost_feature_names, list_catboost_columns
from modelassay.models.introspection import (
    build_category_column,
    build_native_category_column,
    get_library_name,
    is_instance_by_name,
)
from modelassay.models.outputs import Classes
from modelassay.models.sklearn.composition import KNOWN_LIBRARIES, list_subestimators, unwrap_estimator

_VECTORIZERS = ("sklearn.CountVectorizer", "sklearn.HashingVectorizer")
_ENCODERS = ("sklearn.OneHotEncoder", "sklearn.OrdinalEncoder", "sklearn.TargetEncoder")
_UNTYPED_ESTIMATORS = (
    "sklearn.FunctionTransformer",
    "sklearn.DummyClassifier",
    "sklearn.DummyRegressor",
    "sklearn.DictVectorizer",
)
_IDENTITY_STEPS = (None, "passthrough")
_TYPE_PRECEDENCE = ("category", "text", "number", "unknown")


def infer_schema(model: Any, classes: Classes) -> Schema:
    """Return what the fitted `model` reveals about its input: layout, column names, types and categories."""
    names, columns = _find_feature_names(model), _infer_input_columns(model, None)
    hints = dict(_iter_column_hints(model))
    if names:
        named_columns = zip(names, columns or [Column()] * len(names), strict=True)
        columns = [hints.get(name, column) if column == Column() else column for name, column in named_columns]
    first_estimator = next(_iter_input_estimators(model))
    layout: Layout | None = None
    if is_instance_by_name(first_estimator, *_VECTORIZERS):
        layout = "text"
    elif is_instance_by_name(first_estimator, "sklearn.DictVectorizer"):
        layout = "dicts"
    elif names:
        layout = "frame"
    elif columns:
        layout = "array"
    return Schema(names, tuple(columns) if columns else None, tuple(hints.items()), layout=layout, classes=classes)


def _iter_input_estimators(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that receive the input of `estimator` unchanged, the innermost first."""
    estimator = unwrap_estimator(estimator)
    if is_instance_by_name(estimator, "sklearn.Pipeline"):
        yield from _iter_input_estimators(next(step for _, step in estimator.steps if step not in _IDENTITY_STEPS))
    for _, subestimator in list_subestimators(estimator):
        yield from _iter_input_estimators(subestimator)
    yield estimator


def _find_feature_names(model: Any) -> tuple[str, ...] | None:
    for estimator in _iter_input_estimators(model):
        if is_instance_by_name(estimator, "catboost.CatBoost"):
            return get_catboost_feature_names(estimator)
        names = getattr(estimator, "feature_names_in_", None)
        # category_encoders names the columns of an array by integers.
        if names is not None and isinstance(names[0], str) and names[0] != LIGHTGBM_DEFAULT_FIRST_NAME:
            return tuple(map(str, names))
    return None


def _infer_input_columns(step: Any, output_columns: list[Column] | None) -> list[Column] | None:
    """Return the input columns of `step`, given its output columns as the next step reveals them. None is unknown."""
    step = unwrap_estimator(step)
    if is_instance_by_name(step, "sklearn.Pipeline"):
        columns = output_columns
        for _, inner_step in reversed(step.steps):
            columns = _infer_input_columns(inner_step, columns)
        return columns
    if step in _IDENTITY_STEPS or hasattr(step, "fit_resample"):
        return output_columns
    if subestimators := list_subestimators(step):
        column_lists = filter(None, (_infer_input_columns(estimator, None) for _, estimator in subestimators))
        return [_merge_columns(variants) for variants in zip(*column_lists, strict=True)] or None
    if is_instance_by_name(step, "sklearn.ColumnTransformer"):
        return _infer_routed_columns(step, output_columns)
    if is_instance_by_name(step, *_VECTORIZERS):
        return [Column("text")]
    if is_instance_by_name(step, *_ENCODERS):
        is_strict = getattr(step, "handle_unknown", None) == "error"
        return [replace(build_category_column(values), rejects_unseen=is_strict) for values in step.categories_]
    if is_instance_by_name(step, "sklearn.SimpleImputer"):
        return _infer_imputed_columns(step, output_columns)
    if is_instance_by_name(step, "sklearn.FunctionTransformer") and step.func is None and output_columns:
        return output_columns
    if is_instance_by_name(step, "catboost.CatBoost"):
        return list_catboost_columns(step)
    column_count = getattr(step, "n_features_in_", None)
    if column_count is None:
        return None
    if (
        get_library_name(step) not in KNOWN_LIBRARIES
        or is_instance_by_name(step, *_UNTYPED_ESTIMATORS)
        or is_instance_by_name(getattr(step, "estimator", None), "sklearn.Pipeline")
    ):
        return [Column()] * column_count
    categorical_columns = _find_native_categorical_columns(step)
    return [categorical_columns.get(index, Column("number")) for index in range(column_count)]


def _merge_columns(variants: Iterable[Column]) -> Column:
    """Combine what several transformers or estimators reveal about the same input column."""
    variants = list(variants)
    preferred = min(variants, key=lambda column: (not column.is_used, _TYPE_PRECEDENCE.index(column.value_type)))
    categories = dict.fromkeys(value for column in variants for value in column.categories)
    knows_missing = any(column.accepts_missing for column in variants)
    return replace(preferred, categories=tuple(categories), accepts_missing=knows_missing)


def _infer_routed_columns(column_transformer: Any, output_columns: list[Column] | None) -> list[Column]:
    variants = [[Column(is_used=False)] for _ in range(column_transformer.n_features_in_)]
    for name, transformer, selection in column_transformer.transformers_:
        indices = _resolve_selection(column_transformer, selection)
        if transformer == "drop" or len(indices) == 0:
            continue
        outputs = output_columns and output_columns[column_transformer.output_indices_[name]]
        columns = _infer_input_columns(transformer, outputs)
        if columns is None or len(columns) != len(indices):
            columns = [Column()] * len(indices)
        for index, column in zip(indices, columns, strict=True):
            variants[index].append(column)
    return [_merge_columns(column_variants) for column_variants in variants]


def _resolve_selection(column_transformer: Any, selection: Any) -> np.ndarray:
    """Return the column indices for a name, an index, a slice, a mask or a list."""
    names = list(getattr(column_transformer, "feature_names_in_", ()))
    indices = pd.Series(range(column_transformer.n_features_in_), index=names or None)
    keys = [selection.start or selection.stop] if isinstance(selection, slice) else np.atleast_1d(selection)
    selector: Any = selection if isinstance(selection, slice | str | int) else list(selection)
    is_by_name = any(isinstance(key, str) for key in keys)
    return np.asarray(indices.loc[selector] if is_by_name else indices.iloc[selector]).reshape(-1)


def _infer_imputed_columns(imputer: Any, output_columns: list[Column] | None) -> list[Column]:
    remaining_outputs = iter(output_columns or ())
    missing = Column.missing_value if imputer.missing_values is pd.NA else imputer.missing_values
    columns = []
    for statistic in imputer.statistics_:
        is_dropped = not imputer.keep_empty_features and pd.isna(statistic)
        column = Column() if is_dropped else next(remaining_outputs, Column())
        if imputer.strategy in ("mean", "median"):
            column = Column("number")
        columns.append(replace(column, missing_value=missing, accepts_missing=True))
    return columns


def _find_native_categorical_columns(estimator: Any) -> dict[int, Column]:
    """Return the columns that a gradient boosting estimator treats as categorical, by index."""
    if get_library_name(estimator) == "lightgbm":
        return find_categorical_columns(estimator.booster_)
    if get_library_name(estimator) == "xgboost":
        return find_categorical_columns(estimator.get_booster())
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    indices = np.flatnonzero(estimator.is_categorical_).tolist()
    category_lists = estimator._preprocessor.named_transformers_["encoder"].categories_
    selects_by_dtype = isinstance(estimator.categorical_features, str)
    return {
        index: build_native_category_column(categories, needs_category_dtype=selects_by_dtype)
        for index, categories in zip(indices, category_lists, strict=True)
    }


def _iter_column_hints(model: Any) -> Iterator[tuple[str, Column]]:
    """Yield the categories that later steps list, by column name. An earlier opaque step may have changed the rest."""
    model = unwrap_estimator(model)
    for _, subestimator in list_subestimators(model):
        yield from _iter_column_hints(subestimator)
    if not is_instance_by_name(model, "sklearn.Pipeline"):
        return
    for _, step in reversed(model.steps):
        if is_instance_by_name(step, "sklearn.DictVectorizer"):
            features = pd.Series(step.feature_names_).str.partition(step.separator)
            features.columns = pd.Index(["name", "separator", "category"])
            for name, categories in features[features["separator"] != ""].groupby("name")["category"]:
                yield str(name), Column("category", tuple(categories), accepts_missing=True)
        elif step not in _IDENTITY_STEPS and (names := _find_feature_names(step)):
            for name, column in zip(names, _infer_input_columns(step, None) or (), strict=False):
                if column.value_type == "category":
                    yield name, Column(categories=column.categories)
