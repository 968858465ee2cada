"""The declarations in a plan that the rubric reads."""

from typing import Literal, Self

from pydantic import model_validator

from modelassay.core.fields import Fraction, NonEmptyString
from modelassay.core.frozen import FrozenModel

DEFAULT_BUDGET = 2000
"""The query budget, in rows, that the rubric assumes unless the plan has an approved one."""

Architecture = Literal["classifier", "llm", "agentic"]


class ExposureConfig(FrozenModel):
    """Who can query the model or obtain its files.

    With `untrusted_queries = false` and `artifacts = "none"`, model extraction does not apply and is not run.
    """

    untrusted_queries: bool = True
    """Whether untrusted callers can query the model."""
    artifacts: Literal["unknown", "none", "obfuscated", "runtime_bound"] = "unknown"
    """The form in which the model ships to clients: `"none"` if it does not, `"obfuscated"` if it is only encrypted or
    obfuscated, `"runtime_bound"` if it cannot be used outside its runtime, or `"unknown"`."""
    evidence: NonEmptyString | None = None
    """How the model is bound to its runtime. Required with `"runtime_bound"`."""

    @model_validator(mode="after")
    def _require_binding_evidence(self) -> Self:
        if self.artifacts == "runtime_bound" and self.evidence is None:
            raise ValueError("artifacts = 'runtime_bound' needs evidence that says how the model is bound")
        return self

    @property
    def allows_extraction(self) -> bool:
        """Whether an attacker can query the model or may obtain its files."""
        return self.untrusted_queries or self.artifacts != "none"


class AssessorOverride(FrozenModel):
    """An assessor's intermediate value for one rubric dimension."""

    value: Fraction
    """It is applied only if it lies strictly between the level that the evidence supports and the next level."""
    justification: NonEmptyString
    """The reason for the value. It appears in the report."""


class AssessorConfig(FrozenModel):
    """An assessor's values between two rubric levels, each as `{ value = 0.6, justification = "..." }`."""

    inference: AssessorOverride | None = None
    """The value for the inference dimension."""
    extraction: AssessorOverride | None = None
    """The value for the extraction dimension."""


class PrivacyAxisConfig(FrozenModel):
    """The other sub-metrics of the AITBM Privacy axis. Without all three, only Pr-2's contribution is reported."""

    architecture: Architecture = "classifier"
    """The type of system, which selects the weights of Pr-1 to Pr-4."""
    pr1: Fraction | Literal["n/a"] | None = None
    """Your score for Pr-1, from 0 to 1, or `"n/a"` if it does not apply."""
    pr3: Fraction | Literal["n/a"] | None = None
    """Your score for Pr-3, from 0 to 1, or `"n/a"` if it does not apply."""
    pr4: Fraction | Literal["n/a"] | None = None
    """Your score for Pr-4, from 0 to 1, or `"n/a"` if it does not apply."""
