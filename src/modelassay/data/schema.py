"""What a model declares about its input. The schema takes precedence over anything inferred from the records."""

from dataclasses import dataclass, field
from typing import Any, Literal

Layout = Literal["frame", "array", "sparse", "image", "text", "dicts"]
"""The form in which a model takes a batch of records."""

type ParseMode = Literal["inferred", "literal", "normalized", "matched", "conservative", "datetime", "iso_date"]
"""How the cells of a column of unknown type are parsed from delimited text or a workbook.

- `inferred`: numbers, booleans or stripped strings, with the missing values of `pandas.read_csv`.
- `literal`: the cells unchanged; only an empty cell is missing.
- `normalized`: each string replaced by its most frequent variant in the column.
- `matched`: each cell replaced by the matching entry of `Column.categories`.
- `conservative`: like `inferred`, but codes with a leading zero stay strings, as do words such as `NA` among strings.
- `datetime`, `iso_date`: dates in `Column.date_format`, as timestamps or as ISO 8601 strings.
"""


@dataclass(frozen=True)
class Column:
    """The type of one input column, and how its cells are parsed."""

    value_type: Literal["number", "category", "text", "unknown"] = "unknown"
    categories: tuple[Any, ...] = ()
    """The training set's values. In a column of unknown type, strings that are neither numbers nor missing values."""
    missing_value: Any = field(default=float("nan"), compare=False)  # NaN would make equal columns compare unequal
    """The value with which the model expects a missing value to be represented."""
    accepts_missing: bool = False
    """Whether the training set had missing values in this categorical column."""
    rejects_unseen: bool = False
    """Whether the model raises an error on a category that it was not trained on."""
    needs_category_dtype: bool = False
    """Whether the model requires pandas' `category` dtype."""
    is_used: bool = True
    """False if the model receives the column but ignores it."""
    parse_mode: ParseMode = "inferred"
    date_format: str = ""
    """The members' date format, for the parse modes `datetime` and `iso_date`."""


@dataclass(frozen=True)
class Output:
    """One of the labels that a multi-output model predicts."""

    name: str
    """The name of its label column, or its index if the labels have no names."""
    classes: tuple[Any, ...] | None
    """None for a regression output."""


@dataclass(frozen=True)
class Schema:
    """The columns, the layout and the classes that a model declares."""

    names: tuple[str, ...] | None = None
    """The column names in the model's order, if it was trained on named columns."""
    columns: tuple[Column, ...] | None = None
    """One entry per column, if the model declares their number."""
    named_columns: tuple[tuple[str, Column], ...] = ()
    """The columns that later pipeline steps declare by name, if an earlier step hides the full list."""
    default_column: Column = Column()
    """The default for a column that the model does not describe."""
    layout: Layout | None = None
    """None if the model takes the layout of the source."""
    classes: tuple[Any, ...] | None = None
    """None for a regressor."""
    label: str | None = None
    """The name of the label column, if the model stores it. It applies unless the user names one."""
    outputs: tuple[Output, ...] = ()
    """For a multi-output model, its outputs in order. The audit replaces their names with the label columns'."""
    needs_polars: bool = False
    """Whether the layout `frame` is a polars DataFrame."""
