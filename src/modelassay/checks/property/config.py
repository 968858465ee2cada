"""The `[property]` section of a plan."""

from pydantic import Field

from modelassay.core.frozen import FrozenModel


class PropertyConfig(FrozenModel):
    """Configures property inference. The section's presence in a plan enables that check."""

    column: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The sensitive column that defines the group. By default the first one."""
    value: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The group's value in `column`, ignoring case. By default the second most frequent value. The group needs at least
    200 records."""
    references: int = Field(default=48, ge=16, le=256, multiple_of=8)
    """The number of reference models, a multiple of 8. More narrow the confidence interval."""
