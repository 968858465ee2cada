"""The outputs of all the checks on one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from modelassay.checks.base import Check, CheckOutput
from modelassay.checks.utility.result import UtilityResult
from modelassay.core.frozen import Diagnostic
from modelassay.models.base import Target

type CheckOutputs = Mapping[str, CheckOutput[Any]]


@dataclass(frozen=True, kw_only=True)
class AuditOutputs:
    """What was measured on the audited model, or on a defence arm's.

    Attributes:
        by_check: The output of each check that ran, by its name.
        utility: The model's score on the non-members.
        input_diagnostics: The diagnostics that belong to no check.
        sensitive_columns: The columns that the plan names as sensitive, whether or not they were tested.
        evaluated_target: The model that has not seen the non-members, if there is one.
    """

    by_check: CheckOutputs
    utility: UtilityResult
    input_diagnostics: Sequence[Diagnostic]
    sensitive_columns: Sequence[str]
    evaluated_target: Target | None

    @property
    def check_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics that the checks returned."""
        return [diagnostic for output in self.by_check.values() for diagnostic in output.diagnostics]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Every diagnostic, those of the inputs first."""
        return [*self.input_diagnostics, *self.check_diagnostics]

    def get_result[ResultT](self, check_type: type[Check[Any, ResultT]]) -> ResultT | None:
        """Return the result of that check, or None if it did not run."""
        return output.result if (output := self.by_check.get(check_type.name)) else None

    def with_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> Self:
        """Return a copy with further diagnostics of the inputs."""
        return replace(self, input_diagnostics=(*self.input_diagnostics, *diagnostics))
