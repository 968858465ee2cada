"""Measure how much your ML model leaks, how easily it is copied, and which defence is worth its cost."""

from typing import TYPE_CHECKING

from modelassay._version import __version__
from modelassay.core.errors import IncompleteError, InputError, ModelAssayError
from modelassay.core.lazy_imports import build_lazy_getattr

if TYPE_CHECKING:
    from modelassay.auditing.api import audit
    from modelassay.auditing.result import AuditResult
    from modelassay.experiments.api import compare, run
    from modelassay.experiments.comparison.result import ComparisonResult
    from modelassay.experiments.power_analysis import size
    from modelassay.experiments.seals import seal
    from modelassay.gating.api import gate
    from modelassay.gating.result import GateResult
    from modelassay.scanner.api import scan
    from modelassay.scanner.result import ScanResult

# Imported on first access, so that importing the package loads no scientific library.
_NAMES_BY_MODULE = {
    "auditing.api": ("audit",),
    "auditing.result": ("AuditResult",),
    "experiments.api": ("compare", "run"),
    "experiments.comparison.result": ("ComparisonResult",),
    "experiments.power_analysis": ("size",),
    "experiments.seals": ("seal",),
    "gating.api": ("gate",),
    "gating.result": ("GateResult",),
    "scanner.api": ("scan",),
    "scanner.result": ("ScanResult",),
}

__all__ = [
    "AuditResult",
    "ComparisonResult",
    "GateResult",
    "IncompleteError",
    "InputError",
    "ModelAssayError",
    "ScanResult",
    "__version__",
    "audit",
    "compare",
    "gate",
    "run",
    "scan",
    "seal",
    "size",
]

__getattr__ = build_lazy_getattr(__name__, _NAMES_BY_MODULE)


def __dir__() -> list[str]:
    return list(__all__)
