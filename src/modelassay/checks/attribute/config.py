"""The `[attribute]` section of a plan."""

from pydantic import Field

from modelassay.core.fields import NonEmptyString
from modelassay.core.frozen import FrozenModel


class AttributeConfig(FrozenModel):
    """Configures attribute inference, which runs once for each of the plan's `sensitive` columns."""

    max_records: int = Field(default=10_000, ge=100)
    """The maximum number of members that are attacked for each column. Fewer are used if they would need over 150,000
    queries."""
    none_because: NonEmptyString | None = None
    """Why no column is sensitive. The rubric accepts this statement instead of a test of attribute inference."""
