"""Resolving which columns of a table are the features, the label and the metadata."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.core.frozen import Diagnostic
from modelassay.data.categories import match_categories
from modelassay.data.column_index import find_column_name
from modelassay.data.numbers import is_missing, try_parse_number
from modelassay.data.one_hot import find_one_hot_columns
from modelassay.data.readers.sources import RawDataset
from modelassay.data.readers.tables import Table
from modelassay.data.schema import Schema

_SAVED_INDEX_NAME = re.compile(r"|Unnamed: \d+")
_PERSON_COLUMN_NAME = re.compile(
    r"(patient|person|customer|cust|user|subject|client|member|employee|student|participant|account)"
    r"[\W_]*(id|nbr|no|num|number|key|uuid)",
    re.IGNORECASE,
)
_MIN_PERSON_COUNT = 20
_MIN_RECORDS_PER_PERSON = 1.1


@dataclass(frozen=True)
class RequestedColumns:
    """The column names in the user's configuration."""

    label: str | tuple[str, ...] | None = None
    """A tuple has several columns."""
    sensitive: Sequence[str] = ()
    person: str | None = None
    """The subject ID column."""
    features: Sequence[str] = ()
    predictions: Sequence[str] = ()
    weight: str | None = None
    """The sample weight column."""
    record_id: str | None = None
    """The column that identifies each record."""

    @property
    def label_names(self) -> tuple[str, ...]:
        """The label columns: none, one or several."""
        return self.label if isinstance(self.label, tuple) else tuple(filter(None, [self.label]))

    @property
    def single_label(self) -> str | None:
        """The label column, unless there are several."""
        return None if isinstance(self.label, tuple) else self.label

    @property
    def names(self) -> list[str]:
        """Every requested name."""
        names = [*self.label_names, self.person, self.weight, self.record_id]
        return [name for name in (*names, *self.sensitive, *self.features, *self.predictions) if name]


@dataclass(frozen=True)
class ResolvedColumns:
    """The column names that the records use: the model's for its inputs, otherwise those of the members' table."""

    features: tuple[str, ...]
    label: str
    """Empty if the labels are a separate array."""
    sensitive: tuple[str, ...]
    person: str | None
    predictions: tuple[str, ...] = ()
    record_id: str | None = None

    @property
    def metadata(self) -> list[str]:
        """The sensitive, subject ID and prediction columns that are not features."""
        names = dict.fromkeys([*self.sensitive, self.person, *self.predictions])
        return [name for name in names if name is not None and name not in self.features]

    def get_feature_cells(self, table: Table, unused_names: Collection[str]) -> dict[str, pd.Series[Any]]:
        """Return each feature's cells.

        Args:
            table: Any split's table.
            unused_names: The features that the model ignores. One that is absent is filled with zeros, unless it is
                a sensitive or subject ID column.

        Raises:
            InputError: `table` lacks a required feature.
        """
        optional_names = set(unused_names) - {*self.sensitive, self.person}
        table_names = {name: table.find_column(name) for name in self.features}
        missing_names = [name for name in self.features if table_names[name] is None and name not in optional_names]
        if missing_names:
            assigned_names = {*table_names.values(), self.label}
            extra_names = [name for name in table.cells.columns if name not in assigned_names]
            hint = f"It has {format_values(extra_names)}: rename or add columns." if extra_names else "Add the column."
            raise InputError(f"{table.source} lacks the model's column {format_values(missing_names)}. {hint}")
        cells = {}
        for name, table_name in table_names.items():
            if table_name is None:
                cells[name] = pd.Series(0, table.cells.index)
            else:  # `get_column` validates the cells, which an ignored column does not need
                cells[name] = table.cells[table_name] if name in optional_names else table.get_column(table_name)
        return cells


def resolve_columns(members: RawDataset, schema: Schema, requested: RequestedColumns) -> ResolvedColumns:
    """Match the model's and the user's column names to the members' table.

    Raises:
        InputError: A column is missing or ambiguous, or the label is also a feature or a sensitive column.
    """
    table = members.table
    label = resolve_label_column(table, schema, requested) if members.labels is None else ""
    features: tuple[str, ...] = ()
    if members.matrix is None:
        features = schema.names or _select_feature_columns(table, schema, requested, label)
    if label and find_column_name(label, features, "The model"):
        raise InputError(f"{label!r} is one of the model's inputs, not its label. Name the column that it predicts.")

    def resolve_name(name: str, role: str) -> str:
        table_name = str(table.get_column(name, role).name)
        return find_column_name(table_name, features, "The model") or table_name

    def resolve_sensitive_name(name: str) -> str:
        is_one_hot_prefix = not table.find_column(name) and find_one_hot_columns(name, features)
        return name if is_one_hot_prefix else resolve_name(name, "sensitive column")

    sensitive = tuple(dict.fromkeys(map(resolve_sensitive_name, requested.sensitive)))
    if label and label in sensitive:
        raise InputError(
            f"The sensitive column {label!r} is the label, which the attacker is assumed to know. "
            "Remove it from `sensitive`: the results by class cover it."
        )
    return ResolvedColumns(
        features=features,
        label=label,
        sensitive=sensitive,
        person=resolve_name(requested.person, "person column") if requested.person else None,
        predictions=tuple(resolve_name(name, "prediction column") for name in requested.predictions),
        record_id=resolve_name(requested.record_id, "id column") if requested.record_id else None,
    )


def restore_header(
    dataset: RawDataset, schema: Schema, requested: RequestedColumns, feature_names: Sequence[str]
) -> RawDataset:
    """Name the columns of an array, or of a file without a header, by `feature_names`, which may be empty."""
    table, width = dataset.table, dataset.table.cells.shape[1]
    if not schema.names and set(feature_names) == set(table.cells.columns):
        return dataset  # the plan's `features` selects an array's columns by their indices, in any order
    if dataset.layout in ("array", "text") and feature_names and width == len(feature_names):
        return replace(dataset, table=replace(table, cells=table.cells.set_axis(list(feature_names), axis=1)))
    if dataset.layout == "dicts" and feature_names:
        return replace(dataset, table=replace(table, cells=table.cells.reindex(columns=list(feature_names))))

    # A file has no header if it has one extra column, none of the expected names, and classes in its first or last one.
    names = list(feature_names or map(str, range(len(schema.columns or ()))))
    if not table.header or not schema.classes or width != len(names) + 1:
        return dataset
    if any(table.find_column(name) for name in [*feature_names, *requested.names] if not name.isdigit()):
        return dataset
    headerless = table.convert_header_to_record()
    label_indices = [
        index for index in (0, width - 1) if _contains_only_classes(headerless.cells.iloc[:, index], schema.classes)
    ]
    if len(label_indices) != 1 or list(table.cells.columns) == list(map(str, range(width))):
        return dataset
    names.insert(label_indices[0], requested.single_label or "label")
    return replace(dataset, table=replace(headerless, cells=headerless.cells.set_axis(names, axis=1)))


def resolve_label_column(table: Table, schema: Schema, requested: RequestedColumns) -> str:
    """Return the name of the label column: the requested one, or else the only column that can be the label.

    Raises:
        InputError: The table has no header, does not match the model, or has no unambiguous label column.
    """
    if schema.names and not any(map(table.find_column, schema.names)):
        raise InputError(
            f"{table.source} has none of the model's columns ({format_values(schema.names)}). "
            "Check that the file belongs to this model and has a header row."
        )
    label = requested.single_label
    has_requested_label = label and table.find_column(label)
    if not has_requested_label and not schema.names and _is_record(table.header):
        raise InputError(
            f"The first row of {table.source} looks like a record. Add a header row that names the columns."
        )
    if label:
        return str(table.get_column(label, "label column").name)
    candidates = list_unassigned_columns(table, schema, requested)
    if schema.label and (declared_label := table.find_column(schema.label)) in candidates:
        return str(declared_label)
    if len(candidates) > 1 and schema.classes:
        class_columns = [name for name in candidates if _contains_only_classes(table.cells[name], schema.classes)]
        candidates = class_columns or candidates
    if len(candidates) != 1:
        hint = f" It could be {format_values(candidates)}." if candidates else ""
        raise InputError(f"Cannot tell which column of {table.source} is the label. Name it with --label.{hint}")
    return candidates[0]


def list_unassigned_columns(table: Table, schema: Schema, requested: RequestedColumns) -> list[str]:
    """Return the columns that neither the model nor the user names, and that may therefore be labels."""
    assigned_names = {table.find_column(name) for name in [*(schema.names or ()), *requested.names]}
    return [name for name in _list_named_columns(table) if name not in assigned_names]


def check_person_column(table: Table) -> list[Diagnostic]:
    """Return a failed diagnostic if a column is named like a subject ID and its values repeat."""
    for name, cells in table.cells.items():
        if not _PERSON_COLUMN_NAME.fullmatch(str(name).strip()):
            continue
        person_count = cells.astype(str).nunique()
        if _MIN_PERSON_COUNT <= person_count <= len(cells) / _MIN_RECORDS_PER_PERSON:
            message = (
                f"The column {name!r} has {person_count:,} values in {len(cells):,} members, so one person seems to "
                "have several records, perhaps among the non-members too. An attacker who combines them learns more "
                "than the per-record metrics show. Name the column with --person."
            )
            return [Diagnostic(id="unnamed_persons", name="persons", passed=False, message=message, understates=True)]
    return []


def _select_feature_columns(table: Table, schema: Schema, requested: RequestedColumns, label: str) -> tuple[str, ...]:
    """Return the features of a model without column names: the first candidate list of the model's width."""
    excluded_names = {label, *map(table.find_column, requested.predictions)}
    available_names = [name for name in _list_named_columns(table) if name not in excluded_names]
    if requested.features:
        for name in requested.features:
            if table.find_column(name) is None:
                raise InputError(f"{table.source} has no column {name!r}. {suggest_name(name, available_names)}")
        candidates = [list(requested.features)]  # the plan's names, since a prediction function declares none
    else:
        exclusions = _list_metadata_exclusions(table, requested)
        candidates = [[name for name in available_names if name not in exclusion] for exclusion in exclusions]
    for names in candidates:
        if schema.columns is None or len(names) == len(schema.columns):
            return tuple(names)
    raise InputError(
        f"The model takes {len(schema.columns or ())} columns, but {table.source} has {len(candidates[0])}: "
        f"{format_values(candidates[0])}. Pass its training columns, or list them as features in the plan."
    )


def _list_metadata_exclusions(table: Table, requested: RequestedColumns) -> list[set[str | None]]:
    """Return the sets of metadata columns that may not be features, the most plausible first."""
    person = table.find_column(requested.person) if requested.person else None
    exclusions = [{person}, {person, *map(table.find_column, requested.sensitive)}]
    if not (requested.predictions and person):
        exclusions.insert(0, set())
    for name in filter(None, (requested.weight, requested.record_id)):
        exclusions = [exclusion | {table.find_column(name)} for exclusion in exclusions] + exclusions
    return exclusions


def _contains_only_classes(cells: pd.Series[Any], classes: Sequence[Any]) -> bool:
    return bool((match_categories(cells, classes) >= 0).all())


def _is_record(header: Sequence[object]) -> bool:
    """Return whether `header` holds several numbers that are not ascending column numbers."""
    numbers = [number for cell in header if not is_missing(cell) and (number := try_parse_number(cell)) is not None]
    return len(numbers) > 1 and numbers != sorted(set(numbers))


def _list_named_columns(table: Table) -> list[str]:
    return [name for name in table.cells.columns if not _SAVED_INDEX_NAME.fullmatch(name)]
