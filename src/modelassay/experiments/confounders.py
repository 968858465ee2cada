"""Confounders: problems in the design or the data that can bias a comparison."""

from typing import Literal

from modelassay.core.frozen import FrozenModel

ConfounderType = Literal[
    "condition differs",
    "version drift",
    "different cases",
    "missing cases",
    "no normal traffic",
    "fewer cases than planned",
    "development cases",
    "suite overlap",
    "builder wrote cases",
    "second look",
    "changed after a look",
    "attack in doubt",
    "side effect",
    "unused column",
]


class Confounder(FrozenModel):
    """A problem in the design or the data that can bias a comparison."""

    kind: ConfounderType
    """The type of problem. Stable across releases, unlike the message."""
    message: str
    """The problem and its suggested fix."""
    blocking: bool = True
    """Whether it rules out a recommendation: of `arm` if that is set, otherwise of any arm."""
    arm: str | None = None
    """The arm that it concerns, or null if it concerns the whole comparison."""


def describe_case_type(case_type: str) -> str:
    """Return the term that messages use for a value of the `kind` column."""
    return "benign" if case_type == "normal" else case_type


def build_no_benign_cases_confounder(*, has_benign_cases: bool = False) -> Confounder:
    """Return the confounder for a comparison that measures nothing on benign cases.

    Args:
        has_benign_cases: Whether benign cases exist, and only their outcome is undeclared.
    """
    hint = "Name their outcome with --utility." if has_benign_cases else "Add normal cases, with an outcome for them."
    message = f"No outcome is measured on benign cases, so false refusals and utility loss would go undetected. {hint}"
    return Confounder(kind="no normal traffic", message=message)


def build_column_warning(message: str) -> Confounder:
    """Return a non-blocking confounder about a column of the results table."""
    return Confounder(kind="unused column", message=message, blocking=False)


def build_sample_size_confounder(case_type: str, case_count: int, planned_count: int) -> Confounder:
    """Return the confounder for an experiment that ran fewer cases than planned."""
    message = (
        f"There are {case_count:,} {describe_case_type(case_type)} cases, but {planned_count:,} were planned. "
        "Stopping early can bias the result in an arm's favour."
    )
    return Confounder(kind="fewer cases than planned", message=message)
