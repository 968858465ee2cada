"""The gate's report.json."""

from typing import Literal

from modelassay.auditing.history import GatedRun
from modelassay.core.frozen import FrozenModel, JsonReport


class RuleResult(FrozenModel):
    """The outcome of one of the gate's tests."""

    name: str
    """What was tested, as a dotted path in the audit report, such as `membership.auc`."""
    rule: Literal["threshold", "regression", "finding", "coverage"]
    """The type of test. "threshold": an absolute limit. "regression": a comparison with the baseline report.
    "finding": a check's verdict or a failed diagnostic. "coverage": something that should have been tested was not."""
    passed: bool
    """Whether the test passed."""
    detail: str
    """The evidence."""


class GateReport(JsonReport):
    """The result of `modelassay gate`."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    kind: Literal["gate"] = "gate"
    """The type of this document."""
    passed: bool
    """Whether every test passed."""
    model: str
    """The audited model's file name or type."""
    score: float
    """The audit's Pr-2 score."""
    outcomes: list[RuleResult]
    """The outcome of each test."""
    flags: list[str]
    """Warnings that do not fail the gate."""
    history: list[GatedRun]
    """The comparable runs in the history file, including this one, oldest first. Empty without `--history`."""
