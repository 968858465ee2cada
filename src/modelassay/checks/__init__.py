"""The checks: one package each, with its configuration, attack, result and report section.

The names here are all that a check in another package needs. docs/contributing.md shows a complete one.
"""

from typing import TYPE_CHECKING

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext, Verdict
from modelassay.core.frozen import Diagnostic, FrozenModel
from modelassay.core.lazy_imports import build_lazy_getattr
from modelassay.reporting.sections import Finding, ReportSection
from modelassay.stats.interval import IntervalEstimate

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext
    from modelassay.core.arrays import create_rng
    from modelassay.stats.rates import estimate_rate

_NAMES_BY_MODULE = {
    "checks.context": ("AuditContext",),
    "core.arrays": ("create_rng",),
    "stats.rates": ("estimate_rate",),
}

__all__ = [
    "AuditContext",
    "Check",
    "CheckOutput",
    "Diagnostic",
    "Finding",
    "FrozenModel",
    "IntervalEstimate",
    "Metric",
    "ReportSection",
    "SectionContext",
    "Verdict",
    "create_rng",
    "estimate_rate",
]

__getattr__ = build_lazy_getattr(__name__, _NAMES_BY_MODULE)
