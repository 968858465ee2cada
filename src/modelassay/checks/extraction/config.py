"""The `[extraction]` section of a plan."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from modelassay.core.fields import Fraction, NonEmptyString, SmallFraction
from modelassay.core.frozen import FrozenModel
from modelassay.rubric.config import DEFAULT_BUDGET

_SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "month": 2_592_000}


def _parse_duration(duration: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(second|minute|hour|day|week|month)s?", duration.casefold())
    if match is None or float(match[1]) == 0:
        raise ValueError('must be a positive duration such as "24 hours" or "30 days"')
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def _validate_duration(duration: str) -> str:
    _parse_duration(duration)
    return duration


class ExtractionConfig(FrozenModel):
    """The attacker's query budget, and the benign traffic that extraction campaigns run among."""

    budget: int = Field(default=DEFAULT_BUDGET, ge=20, le=1_000_000)
    """The number of rows (for a language model, prompts) that one attacker may query. `--budget` sets it, and
    withdraws the approval of any other value."""
    window: Annotated[NonEmptyString, AfterValidator(_validate_duration)] = "24 hours"
    """The period that the budget applies to: a number of seconds, minutes, hours, days, weeks or months."""
    approved: bool = False
    """Whether the system's owner has approved the budget. If not, the report describes it as assumed."""
    baseline_labels: int | None = Field(default=None, ge=2)
    """The number of ground-truth labels that an attacker can obtain without the model. By default, the budget."""
    max_benign_refusals: SmallFraction = 0.01
    """The highest acceptable false positive rate: a control that rejects more benign requests earns no credit."""
    customer_rows: int = Field(default=2000, ge=100, le=1_000_000)
    """The number of rows that all benign clients together request in one window, during a campaign."""
    new_customer_share: Fraction = 0.05
    """The fraction of benign clients whose accounts are not yet established."""

    @property
    def window_seconds(self) -> float:
        """`window` in seconds."""
        return _parse_duration(self.window)
