"""The input and the output of the step that parses an audit's records for its model."""

from dataclasses import dataclass
from typing import Any

from modelassay.auditing.report.metadata import LanguageMetadata
from modelassay.core.frozen import Diagnostic
from modelassay.data.column_roles import ResolvedColumns
from modelassay.data.input_spec import InputSpec
from modelassay.data.records import Records
from modelassay.models.base import Target


@dataclass(frozen=True, kw_only=True)
class RecordSources:
    """The path or the in-memory records of each split; None for a split that was not given."""

    members: Any
    non_members: Any = None
    population: Any = None


@dataclass(frozen=True, kw_only=True)
class ParsedInputs:
    """A target, and the records in the format that it takes.

    Attributes:
        target: The model, with its classes and its output type resolved.
        input_spec: How every split was parsed.
        members: The training set.
        non_members: The test set, if one was given.
        population: The attacker's records, if any were given.
        diagnostics: Findings about the records and the model.
        language: For a language model, how its texts were tokenized and which reference models were given.
    """

    target: Target
    input_spec: InputSpec
    members: Records
    non_members: Records | None
    population: Records | None
    diagnostics: tuple[Diagnostic, ...]
    language: LanguageMetadata | None = None

    @property
    def columns(self) -> ResolvedColumns:
        """The names of the label, the features and the metadata columns."""
        return self.input_spec.columns
