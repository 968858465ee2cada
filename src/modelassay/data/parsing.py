"""Parsing a split into records according to an `InputSpec`. Nothing here queries the model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Bools
from modelassay.core.errors import InputError, format_values
from modelassay.core.frozen import Diagnostic
from modelassay.data.categories import match_categories
from modelassay.data.column_roles import restore_header
from modelassay.data.columns import METADATA_COLUMN, parse_column, validate_member_categories
from modelassay.data.features import Features
from modelassay.data.input_spec import InputSpec, ReadOptions
from modelassay.data.label_columns import decode_one_hot_labels, extract_label_columns, order_label_columns
from modelassay.data.labels import parse_class_labels, parse_predictions, parse_regression_labels
from modelassay.data.numbers import NumberParser
from modelassay.data.readers.sources import RawDataset, Source, open_source
from modelassay.data.readers.tables import Table
from modelassay.data.record_ids import read_record_ids
from modelassay.data.records import (
    KEY_COLUMN,
    SOURCE_COLUMN_PREFIX,
    WEIGHT_COLUMN,
    Records,
    get_label_column_name,
)
from modelassay.data.schema import Column, Schema

_MAX_REJECTED_FRACTION = 0.05
_MAX_UNREPORTED_FRACTION = 0.2


@dataclass(frozen=True)
class ParsedRecords:
    """The records of one split, and the diagnostics about their values."""

    records: Records
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class _ParsedFeatures:
    features: Features
    is_rejected: Bools
    """True for each record with a category on which the model raises an error."""
    diagnostics: tuple[Diagnostic, ...] = ()


def open_dataset(
    source: Source | RawDataset,
    schema: Schema,
    options: ReadOptions,
    *,
    role: str,
    feature_names: Sequence[str] | None = None,
) -> RawDataset:
    """Read `source` without parsing its cells, name its columns if it has no header, and decode one-hot labels.

    Args:
        source: A path, in-memory records, or the result of `open_source`.
        schema: The model's schema.
        options: The user's configuration.
        role: The split's name in error messages, such as "members".
        feature_names: The expected feature columns; by default those of `schema`.
    """
    requested = options.requested_columns
    if feature_names is None:
        feature_names = schema.names or ()
    dataset = open_source(source, role, [*feature_names, *requested.names], requested.single_label, options.encoding)
    if dataset.layout == "sparse" and dataset.matrix is not None and schema.columns:
        expected_count, column_count = len(schema.columns), dataset.matrix.shape[1]
        if column_count != expected_count:
            raise InputError(f"The model takes {expected_count} columns, but {role} has {column_count}.")
    if len(dataset.table.cells) == 0:
        raise InputError(f"{role} holds no records.")
    dataset = restore_header(extract_label_columns(dataset, requested.label_names), schema, requested, feature_names)
    return dataset if schema.outputs else decode_one_hot_labels(dataset, schema.classes)


def load_records(source: Source, spec: InputSpec, *, role: str, normalize_categories: bool = True) -> ParsedRecords:
    """Open and parse a split other than the members.

    Args:
        source: A path or in-memory records.
        spec: The input spec that was resolved from the members.
        role: The split's name in error messages, such as "non-members".
        normalize_categories: As in `parse_records`.
    """
    dataset = open_dataset(source, spec.schema, spec.options, role=role, feature_names=spec.columns.features)
    if (dataset.layout == "sparse") != (spec.dataset_spec.layout == "sparse"):
        raise InputError(f"Of the members and {role}, only one is sparse. Pass both in the same format.")
    if dataset.shape != spec.dataset_spec.shape:
        raise InputError(
            f"The records of the members and {role} differ in shape: {spec.dataset_spec.shape} and {dataset.shape}. "
            "Pass both in the same format."
        )
    return parse_records(dataset, spec, normalize_categories=normalize_categories)


def parse_records(
    dataset: RawDataset, spec: InputSpec, *, is_training_set: bool = False, normalize_categories: bool = True
) -> ParsedRecords:
    """Parse `dataset` according to `spec`, dropping the few records that the model cannot take.

    Args:
        dataset: The result of `open_dataset`.
        spec: The result of `resolve_input_spec`.
        is_training_set: True for the members, which are validated more strictly: the model must know all their
            classes and their frequent categories, and they must have the sample weight column.
        normalize_categories: Whether to replace variants of `spec.member_categories`, such as another letter case,
            with the members' values.

    Raises:
        InputError: A column is missing, a cell is invalid, or too many values are unknown to the model.
    """
    table = dataset.table
    parser = NumberParser(table, spec.options.decimal_separator)
    output_labels, has_unknown_class = _parse_labels(dataset, spec, parser, is_training_set=is_training_set)
    labels = output_labels.pop(spec.dataset_spec.output_index)
    if dataset.matrix is None:
        parsed = _parse_features(
            table, spec, parser, is_training_set=is_training_set, normalize_categories=normalize_categories
        )
    else:
        parsed = _ParsedFeatures(dataset.matrix, is_rejected=np.zeros(len(labels), dtype=bool))
    metadata = _parse_metadata(table, spec, parser, is_training_set=is_training_set)
    if isinstance(parsed.features, pd.DataFrame):
        for name, group in spec.dataset_spec.one_hot_groups.items():
            metadata[name] = group.decode_values(parsed.features)
    if output_labels:
        other_labels = pd.DataFrame({get_label_column_name(index): values for index, values in output_labels.items()})
        metadata = pd.concat([metadata, other_labels], axis=1)
    records = Records(parsed.features, labels, metadata, np.arange(1, len(labels) + 1), spec.dataset_spec)

    is_dropped = parsed.is_rejected | has_unknown_class
    if not is_dropped.any():
        return ParsedRecords(records, parsed.diagnostics)
    message = (
        f"{is_dropped.sum():,} of {len(records):,} records in {table.source} were left out: "
        "they have a category that the model rejects, or a class that it does not know."
    )
    diagnostic = Diagnostic(name="records left out", passed=False, message=message)
    return ParsedRecords(records.select_rows(~is_dropped), (*parsed.diagnostics, diagnostic))


def _parse_labels(
    dataset: RawDataset, spec: InputSpec, parser: NumberParser, *, is_training_set: bool
) -> tuple[dict[int, NDArray[Any]], Bools]:
    """Return each output's labels by its index, and a mask of the records with a class that the model lacks."""
    table, outputs = dataset.table, spec.dataset_spec.outputs
    if outputs:
        columns = order_label_columns(dataset, [output.name for output in outputs])
    elif isinstance(dataset.labels, pd.Series):
        columns = [dataset.labels]
    else:
        columns = [table.get_column(spec.columns.label, "label column")]
    labels: dict[int, NDArray[Any]] = {}
    has_unknown_class = np.zeros(len(table.cells), dtype=bool)
    for index, cells in enumerate(columns):
        if (classes := outputs[index].classes if outputs else spec.dataset_spec.classes) is None:
            labels[index] = parse_regression_labels(cells, parser, table.source)
            continue
        labels[index] = parse_class_labels(
            cells, classes, label_values=spec.options.label_values, source=table.source, is_training_set=is_training_set
        )
        has_unknown_class |= labels[index] < 0
    return labels, has_unknown_class


def _parse_features(
    table: Table, spec: InputSpec, parser: NumberParser, *, is_training_set: bool, normalize_categories: bool
) -> _ParsedFeatures:
    features: dict[str, pd.Series[Any]] = {}
    diagnostics: list[Diagnostic] = []
    is_rejected = np.zeros(len(table.cells), dtype=bool)
    max_unseen_fraction = 0 if is_training_set else _MAX_UNREPORTED_FRACTION
    for name, cells in spec.columns.get_feature_cells(table, spec.dataset_spec.unused).items():
        column = spec.feature_columns[name]
        values, is_unseen = parse_column(cells, column, parser, table.is_typed)
        if is_training_set:
            validate_member_categories(cells, is_unseen, column, table.source)
        elif normalize_categories and name in spec.member_categories and not table.is_typed:
            values, changed_count = _replace_category_variants(values, spec.member_categories[name])
            if changed_count / len(values) > _MAX_UNREPORTED_FRACTION:
                diagnostics.append(_build_spelling_diagnostic(name, changed_count, table.source))
        features[name] = values

        if column.rejects_unseen:
            is_rejected |= is_unseen
            if is_rejected.mean() > _MAX_REJECTED_FRACTION:
                raise InputError(
                    f"Column {name!r} of {table.source} has {format_values(pd.unique(cells[is_unseen]), 3)}, which "
                    f"the model rejects; it knows {format_values(column.categories)}. Use the training set's values."
                )
        elif is_unseen.mean() > max_unseen_fraction:
            diagnostics.append(_build_unseen_diagnostic(name, is_unseen, table.source))
    return _ParsedFeatures(
        pd.DataFrame(features, table.cells.index).reset_index(drop=True), is_rejected, tuple(diagnostics)
    )


def _replace_category_variants(values: pd.Series[Any], categories: Sequence[str]) -> tuple[pd.Series[Any], int]:
    """Return `values` with each variant of `categories` replaced, and the number of replacements.

    Otherwise the model's outputs would separate the splits by their formatting instead of by membership.
    """
    codes = match_categories(values, categories)
    canonical = pd.Series(np.array(categories, dtype=object)[np.maximum(codes, 0)], values.index)
    is_variant = (codes >= 0) & (canonical != values).to_numpy()
    if not is_variant.any():
        return values, 0
    return values.astype(object).mask(is_variant, canonical), int(is_variant.sum())


def _build_spelling_diagnostic(column_name: str, changed_count: int, source: str) -> Diagnostic:
    message = (
        f"In {source}, {changed_count:,} records format the values of {column_name!r} differently from the members, "
        "and were normalized to the members' values. Check that the members' values match the training set."
    )
    return Diagnostic(name="spelling", passed=False, message=message, understates=True)


def _build_unseen_diagnostic(column_name: str, is_unseen: Bools, source: str) -> Diagnostic:
    message = (
        f"In {source}, {is_unseen.sum():,} of {len(is_unseen):,} records have a value of {column_name!r} "
        "that the model was not trained on. Check that the values are formatted as in the training set."
    )
    return Diagnostic(name="unseen values", passed=False, message=message)


def _parse_metadata(table: Table, spec: InputSpec, parser: NumberParser, *, is_training_set: bool) -> pd.DataFrame:
    columns, metadata = spec.columns, pd.DataFrame(index=table.cells.index)
    for name in columns.metadata:
        if name in spec.dataset_spec.one_hot_groups and table.find_column(name) is None:
            continue  # decoded from the features
        cells = table.get_column(name, "sensitive column" if name in columns.sensitive else "column")
        if name == columns.person:
            metadata[name] = cells
        elif name in columns.predictions:
            metadata[name] = parse_predictions(cells, parser, table, may_be_labels=len(columns.predictions) == 1)
        else:
            metadata[name] = parse_column(cells, METADATA_COLUMN, parser, table.is_typed).values
    if columns.predictions and not columns.features:
        # The keys of two splits overlap only if they are the same table.
        first_key = pd.util.hash_pandas_object(metadata[list(columns.predictions)]).to_numpy().sum()
        metadata[KEY_COLUMN] = first_key + np.arange(len(metadata), dtype=np.uint64)
    weight_name = spec.options.requested_columns.weight
    if weight_name and (is_training_set or table.find_column(weight_name)):
        cells = table.get_column(weight_name, "sample weight column")
        metadata[WEIGHT_COLUMN] = parse_column(cells, Column("number"), parser, table.is_typed).values.to_numpy()
    metadata = metadata.assign(**read_record_ids(table, columns.record_id))
    if spec.options.keeps_source_columns:
        metadata = pd.concat([metadata, _parse_source_columns(table, spec, parser)], axis=1)
    return metadata.reset_index(drop=True)


def _parse_source_columns(table: Table, spec: InputSpec, parser: NumberParser) -> pd.DataFrame:
    """Return the members' other columns of scalars, which a training function may read or drop by name."""
    assigned_names = set(map(table.find_column, filter(None, (*spec.columns.features, spec.columns.label))))
    columns = {}
    for name in spec.dataset_spec.source_format.column_types:
        if (table_name := table.find_column(name)) and table_name not in assigned_names:
            with suppress(InputError):  # it holds lists
                values = parse_column(table.get_column(table_name), Column(), parser, table.is_typed).values
                columns[SOURCE_COLUMN_PREFIX + name] = values
    return pd.DataFrame(columns, table.cells.index)
