"""The immutable description of how every split of an audit is parsed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from modelassay.core.files import DEFAULT_ENCODING
from modelassay.core.frozen import Diagnostic
from modelassay.data.column_roles import RequestedColumns, ResolvedColumns
from modelassay.data.features import DatasetSpec
from modelassay.data.input_summary import MAX_LISTED_NAMES, ColumnGroupSummary, InputSummary
from modelassay.data.numbers import DecimalSeparator
from modelassay.data.schema import Column, Schema


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's configuration for reading records."""

    requested_columns: RequestedColumns = field(default_factory=RequestedColumns)
    label_values: Mapping[str, Any] = field(default_factory=dict)
    """Maps a label in the records to the model's class, if the labels were recoded for training."""
    decimal_separator: DecimalSeparator | None = None
    """None detects it in each file, since two files of one audit may come from different locales."""
    encoding: str = DEFAULT_ENCODING
    keeps_source_columns: bool = False
    """Whether the columns that are neither features nor labels are kept, for the user's training function."""


class _ColumnFormat(NamedTuple):
    """The fields of `ColumnGroupSummary` by which columns are grouped."""

    type: str
    parse_mode: str | None
    decimal_separator: str | None
    date_format: str | None
    is_used: bool


@dataclass(frozen=True, kw_only=True)
class InputSpec:
    """The result of `resolve_input_spec`: all that `parse_records` needs in order to parse any split."""

    schema: Schema
    """The model's schema, from which the rest was resolved."""
    options: ReadOptions
    columns: ResolvedColumns
    """The names of the label, the features and the metadata columns."""
    dataset_spec: DatasetSpec
    """The layout, the classes and the other properties that the parsed records carry."""
    feature_columns: Mapping[str, Column]
    """The type, parse mode and date format of each feature, in the model's order."""
    member_categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The members' values in each column that looks categorical but for which the model lists no categories."""
    decimal_separators: Mapping[str, DecimalSeparator] = field(default_factory=dict)
    """The separator in the members' file, for each feature whose fractional numbers were parsed from text."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Diagnostics about the choice of columns. `parse_records` returns those about each split's values."""

    def summarize(self) -> InputSummary:
        """Return the summary for a report. It holds no cell values, and its size is bounded."""
        names_by_format: defaultdict[_ColumnFormat, list[str]] = defaultdict(list)
        for name, column in self.feature_columns.items():
            column_format = _ColumnFormat(
                type=column.value_type,
                parse_mode=column.parse_mode if column.value_type == "unknown" else None,
                decimal_separator=self.decimal_separators.get(name),
                date_format=column.date_format or None,
                is_used=column.is_used,
            )
            names_by_format[column_format].append(name)
        layout, classes = self.dataset_spec.layout, self.dataset_spec.classes or ()
        return InputSummary(
            layout=layout,
            image_shape=self.dataset_spec.shape if layout == "image" else None,
            label=self.columns.label or None,
            class_count=len(classes) or None,
            classes=tuple(map(str, classes[:MAX_LISTED_NAMES])),
            column_groups=tuple(
                ColumnGroupSummary(
                    **column_format._asdict(), column_count=len(names), columns=tuple(names[:MAX_LISTED_NAMES])
                )
                for column_format, names in names_by_format.items()
            ),
        )
