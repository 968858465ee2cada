"""The part of an `InputSpec` that a report records. This module imports neither pandas nor NumPy."""

from modelassay.core.frozen import FrozenModel

MAX_LISTED_NAMES = 50
"""The number of classes, and of column names in each group, that a summary lists."""


class ColumnGroupSummary(FrozenModel):
    """Feature columns that were parsed in the same way."""

    type: str
    """`number`, `category`, `text`, or `unknown` if the model does not declare the type and it is not numeric."""
    parse_mode: str | None
    """How an `unknown` column in a CSV file or a workbook was parsed; null for the other types.

    `inferred` (as pandas would), `conservative` (the same, but codes and words such as `NA` stay text), `literal`
    (unchanged), `normalized` (variants of a value merged), `matched` (to the model's categories), `datetime` or
    `iso_date`.
    """
    decimal_separator: str | None
    """The decimal separator in the members' file; null unless fractional numbers were parsed from text."""
    date_format: str | None
    """The `strftime` format of the members' dates, or `ISO8601`; null unless dates were parsed from text."""
    is_used: bool
    """False for columns that the model receives but ignores, such as identifiers."""
    column_count: int
    """The number of columns in the group."""
    columns: tuple[str, ...]
    """The names of the group's first 50 columns, in the model's order."""


class InputSummary(FrozenModel):
    """How the records were read. It holds column names and classes, and no other value from the records."""

    layout: str
    """The form in which the model received the records: `frame`, `array`, `sparse`, `image`, `text` or `dicts`."""
    image_shape: tuple[int, ...] | None
    """The shape of one record if the layout is `image`, otherwise null."""
    label: str | None
    """The label column, or a language model's text column; null if the labels were a separate array."""
    class_count: int | None
    """The number of classes; null for a regressor or a language model."""
    classes: tuple[str, ...]
    """The first 50 classes as text, in the order of the model's outputs."""
    column_groups: tuple[ColumnGroupSummary, ...]
    """The feature columns, grouped by how they were parsed; empty for images and sparse matrices."""
