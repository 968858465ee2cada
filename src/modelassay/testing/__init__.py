"""Assertions for pytest or any other test runner: the release gate, and the contracts of checks and adapters."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from modelassay.core.lazy_imports import build_lazy_getattr
from modelassay.gating.api import ReportSource, gate
from modelassay.testing.checks import assert_check_contract

if TYPE_CHECKING:
    from modelassay.testing.adapters import assert_adapter_contract

__all__ = ["assert_adapter_contract", "assert_check_contract", "assert_gate"]

# The adapter contract imports the loading and training code, which `assert_gate` does not need.
__getattr__ = build_lazy_getattr(__name__, {"testing.adapters": ("assert_adapter_contract",)})


def assert_gate(
    report: ReportSource,
    against: ReportSource | None = None,
    *,
    min_score: float | None = None,
    min_inference: float | None = None,
    min_extraction: float | None = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    history: str | Path | None = None,
) -> None:
    """Run `modelassay.gate`, which documents the parameters.

    Raises:
        AssertionError: The gate failed. The message is the gate's explanation.
    """
    __tracebackhide__ = True
    levels = {"min_score": min_score, "min_inference": min_inference, "min_extraction": min_extraction}
    if not (result := gate(report, against, at_most=at_most, at_least=at_least, history=history, **levels)):
        raise AssertionError(str(result))
