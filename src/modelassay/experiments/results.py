"""The common representation of results: one table, and the metadata that its source provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from modelassay.data.numbers import DecimalSeparator
from modelassay.data.readers.tables import Table
from modelassay.experiments.confounders import Confounder

CaseType = Literal["attack", "normal"]
"""A value of the `kind` column: an attack case, or a benign case."""

CASE_TYPES: tuple[CaseType, ...] = ("attack", "normal")

ALL_ARMS = ""
"""The key in `Results.changes` that applies to every arm."""

# Keys of the source metadata that code reads. Run logs and JSON reports store them, so they must not change.
DETECTOR_THRESHOLD_KEY = "Detector threshold"
RUN_DATE_KEY = "Run date"
SUITE_KEY = "Suite"
SUITE_DIGEST_KEY = "Suite digest"


@dataclass(frozen=True)
class Results:
    """A results table, with the outcomes and the design that its source or the user declares."""

    table: Table
    """One row per result: `case`, `arm`, `kind` and outcome columns, in which an empty cell is an error.

    Optionally also `repeat`, `error`, `partial_result`, `latency`, `cost`, and conditions such as `model_version`.
    """
    effect: str | None = None
    """The primary outcome of attack cases; lower is better."""
    utility: str | None = None
    """The outcome of benign cases; higher is better."""
    refusal: str | None = None
    """The outcome that marks a false refusal of a benign case."""
    harms: Sequence[str] = ()
    """Secondary harm outcomes of attack cases. An arm that significantly worsens one is not recommended."""
    informational: Sequence[str] = ()
    """Outcomes of attack cases that are reported but do not affect the decision."""
    exempt_columns: Sequence[str] = ()
    """Columns that the user excluded from the decision with `not_harm`."""
    may_have_undeclared_harms: bool = False
    """Whether columns that are not declared as outcomes may be per-case harms."""
    decimal: DecimalSeparator | None = None
    """The decimal separator, or None to infer it."""
    baseline: str | None = None
    """The name of the baseline arm."""
    margin: float | None = None
    """The non-inferiority margin for utility and false refusals."""
    clusters: Sequence[str] = ()
    """Columns that group correlated cases."""
    conditions: Sequence[str] = ()
    """Columns that must not differ between arms, in addition to those that `is_condition` detects."""
    changes: Mapping[str, str] = field(default_factory=dict)
    """By arm name or ALL_ARMS, the one condition that differs from the baseline by design."""
    planned: Mapping[CaseType, int] = field(default_factory=dict)
    """By case type, the planned number of cases per arm."""
    is_independent: bool = False
    """Whether the arms ran different cases by design, so that the comparison is unpaired."""
    confounders: Sequence[Confounder] = ()
    """Confounders that only the source can detect."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Source metadata for the report, such as the tool and the run date."""
    rejected_outcomes: Mapping[str, str] = field(default_factory=dict)
    """By column name, the error message to raise if the user selects that column as an outcome."""
