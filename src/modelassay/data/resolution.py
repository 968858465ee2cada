"""Resolving the `InputSpec` from the model's schema, the members and, where those are ambiguous, model queries."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
import pandas as pd

from modelassay.data.categories import match_categories
from modelassay.data.column_roles import check_person_column, resolve_columns
from modelassay.data.features import DatasetSpec
from modelassay.data.input_spec import InputSpec, ReadOptions
from modelassay.data.labels import parse_class_labels, parse_untyped_labels
from modelassay.data.numbers import DecimalSeparator, NumberParser
from modelassay.data.one_hot import find_one_hot_group, find_unprefixed_group
from modelassay.data.parsing import parse_records
from modelassay.data.readers.huggingface_datasets import list_class_names
from modelassay.data.readers.sources import RawDataset
from modelassay.data.readers.tables import Table
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.data.source_format import SourceFormat
from modelassay.data.type_inference import select_parse_modes, validate_letter_case

_MAX_QUERIED_RECORDS = 2000
_MAX_MEMBER_CATEGORIES = 1000

type FitScorer = Callable[[Records], float]
"""Queries the model and returns how well it fits the records: higher is better, and -inf if it rejects them."""


def resolve_input_spec(
    members: RawDataset, schema: Schema, options: ReadOptions, *, score_fit: FitScorer | None = None
) -> InputSpec:
    """Decide once how every split is parsed. The members decide whatever the model's schema does not declare.

    Args:
        members: The training set, from `open_dataset`.
        schema: What the model declares about its input.
        options: The user's configuration.
        score_fit: Selects among the parse modes of an ambiguous column. With None, the model is not queried.

    Raises:
        InputError: The members do not match the model.
    """
    table, spec = members.table, _build_declared_spec(members, schema, options)
    if members.matrix is None:
        spec = _resolve_table_columns(members, spec, None if table.is_typed else score_fit)
    if options.requested_columns.person:
        return spec
    return replace(spec, diagnostics=tuple(check_person_column(table)))


def _build_declared_spec(members: RawDataset, schema: Schema, options: ReadOptions) -> InputSpec:
    """Return the spec that follows from the schema and the header alone."""
    columns = resolve_columns(members, schema, options.requested_columns)
    if not options.label_values:
        options = replace(options, label_values=_map_class_names(members, columns.label, schema))
    layout = members.layout if members.matrix is not None else schema.layout or members.layout
    if layout == "text":
        declared = [Column("text")] * len(columns.features)
    else:
        hints = dict(schema.named_columns)
        declared = list(schema.columns or (hints.get(name, schema.default_column) for name in columns.features))
    feature_columns = dict(zip(columns.features, declared, strict=False))  # a matrix has no feature names
    categorical = {name for name, column in feature_columns.items() if column.value_type == "category"}
    if members.item_structure:
        categorical |= feature_columns.keys() & members.item_structure.list_categorical_columns()
    dataset_spec = DatasetSpec(
        layout,
        schema.classes,
        categorical=frozenset(categorical),
        text=frozenset(name for name, column in feature_columns.items() if column.value_type == "text"),
        unused=frozenset(name for name, column in feature_columns.items() if not column.is_used),
        shape=members.shape,
        item_structure=members.item_structure,
        is_flattened=len(schema.columns or ()) == prod(members.shape),
        predictions=columns.predictions,
        needs_polars=schema.needs_polars,
        outputs=schema.outputs,
        source_format=_describe_source(members, columns.label, schema, options),
    )
    return InputSpec(
        schema=schema, options=options, columns=columns, dataset_spec=dataset_spec, feature_columns=feature_columns
    )


def _map_class_names(members: RawDataset, label: str, schema: Schema) -> dict[str, Any]:
    """Return `label_values` for a `ClassLabel` column, if the model's classes are its names and not its integers."""
    names = list_class_names(members.source_format.column_types.get(label))
    if not (names and schema.classes):
        return {}
    has_indices, has_names = (
        (match_categories(pd.Series(values), schema.classes) >= 0).all() for values in (range(len(names)), names)
    )
    return {str(index): name for index, name in enumerate(names)} if has_names and not has_indices else {}


def _describe_source(members: RawDataset, label: str, schema: Schema, options: ReadOptions) -> SourceFormat:
    """Add the label's name, dtype and original values, and the weight column, to the members' source format."""
    table, source_format, weight = members.table, members.source_format, options.requested_columns.weight
    source_format = replace(source_format, weight_name=weight and table.find_column(weight))
    cells = table.get_column(label, "label column") if members.labels is None else members.labels
    if label:
        source_format = replace(
            source_format, label_names=(label,), label_dtype=cells.dtype if table.is_typed else None
        )
    if not (options.label_values and schema.classes and isinstance(cells, pd.Series)):
        return source_format
    class_indices = parse_class_labels(
        cells, schema.classes, label_values=options.label_values, source=table.source, is_training_set=True
    )
    values = parse_untyped_labels(cells, NumberParser(table, options.decimal_separator), table.is_typed)
    originals = dict(enumerate(schema.classes)) | values.groupby(class_indices).first().to_dict()
    return replace(source_format, original_labels=tuple(originals.values()))


def _resolve_table_columns(members: RawDataset, spec: InputSpec, score_fit: FitScorer | None) -> InputSpec:
    """Add to `spec` the parse modes, inferred types, categories and one-hot groups of the members' columns."""
    table, records = members.table, _parse_without_one_hot_columns(members, spec)
    if score_fit:
        selected_columns = select_parse_modes(
            spec.columns.get_feature_cells(table, spec.dataset_spec.unused),
            spec.feature_columns,
            NumberParser(table, spec.options.decimal_separator),
            partial(_score_replaced_columns, score_fit, records),
        )
        if selected_columns:
            spec = replace(spec, feature_columns={**spec.feature_columns, **selected_columns})
            records = _parse_without_one_hot_columns(members, spec)

    features = _get_frame(records)
    member_categories = {
        name: categories
        for name, column in spec.feature_columns.items()
        if (categories := _find_member_categories(column, features[name]))
    }
    if score_fit and member_categories:
        sample = _sample_records(records)
        sample_values = {name: sample.get_column(name) for name in member_categories}
        validate_letter_case(sample_values, partial(_score_replaced_columns, score_fit, sample), table.source)
    one_hot_groups = {
        name: group
        for name in spec.columns.sensitive
        if (group := find_one_hot_group(name, features) or find_unprefixed_group(name, features))
    }
    spec = replace(
        spec,
        dataset_spec=replace(spec.dataset_spec, one_hot_groups=one_hot_groups),
        feature_columns={name: _infer_column(column, features[name]) for name, column in spec.feature_columns.items()},
        member_categories=member_categories,
    )
    return replace(spec, decimal_separators=_detect_decimal_separators(table, spec, features))


def _parse_without_one_hot_columns(members: RawDataset, spec: InputSpec) -> Records:
    """Parse the members without the sensitive columns that must be decoded from still unresolved one-hot groups."""
    sensitive = tuple(name for name in spec.columns.sensitive if members.table.find_column(name))
    spec = replace(spec, columns=replace(spec.columns, sensitive=sensitive))
    return parse_records(members, spec, is_training_set=True).records


def _infer_column(column: Column, member_values: pd.Series[Any]) -> Column:
    """Make an untyped column parse as numbers or as strings in every split, as it did in the members."""
    if column.value_type != "unknown" or column.parse_mode != "inferred" or not column.is_used:
        return column
    if member_values.dtype.kind in "fiu" and member_values.notna().any():
        return replace(column, value_type="number")
    if member_values.dtype.kind == "O":
        return replace(column, categories=(*column.categories, *member_values.dropna().unique().tolist()))
    return column


def _find_member_categories(column: Column, member_values: pd.Series[Any]) -> tuple[str, ...]:
    """Return the distinct values of an untyped column if they are strings that repeat, otherwise ()."""
    if (
        column.value_type != "unknown"
        or not column.is_used
        or column.needs_category_dtype
        or member_values.dtype.kind != "O"
    ):
        return ()
    distinct = tuple(member_values.dropna().unique().tolist())
    is_categorical = len(distinct) <= min(_MAX_MEMBER_CATEGORIES, len(member_values) / 2)
    return distinct if is_categorical and all(isinstance(value, str) for value in distinct) else ()


def _detect_decimal_separators(table: Table, spec: InputSpec, features: pd.DataFrame) -> dict[str, DecimalSeparator]:
    if table.is_typed or table.separator is None:
        return {}
    parser = NumberParser(table, spec.options.decimal_separator)
    return {
        name: parser.detect_separator(table.get_column(name))
        for name, column in spec.feature_columns.items()
        if column.value_type == "number" and features[name].dtype.kind == "f"
    }


def _score_replaced_columns(score_fit: FitScorer, records: Records, columns: Mapping[str, pd.Series[Any]]) -> float:
    features = _get_frame(records)
    features = features.assign(**{name: values.set_axis(features.index) for name, values in columns.items()})
    return score_fit(_sample_records(replace(records, features=features)))


def _sample_records(records: Records) -> Records:
    return records.select_rows(np.arange(0, len(records), ceil(len(records) / _MAX_QUERIED_RECORDS)))


def _get_frame(records: Records) -> pd.DataFrame:
    assert isinstance(records.features, pd.DataFrame)
    return records.features
