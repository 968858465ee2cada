"""The `conditions` of an audit report: what was audited, and how."""

from datetime import datetime
from typing import Any

from pydantic import Field

from modelassay.checks.attribute.config import AttributeConfig
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.property.config import PropertyConfig
from modelassay.core.frozen import FrozenModel
from modelassay.data.input_summary import InputSummary
from modelassay.models.capabilities import OutputType
from modelassay.models.huggingface.config import DistillationConfig
from modelassay.rubric.config import ExposureConfig
from modelassay.rubric.controls import Control


class ModelMetadata(FrozenModel):
    """The audited model."""

    description: str
    """Its type."""
    output: OutputType
    """What it returns. "margins" are logits."""
    file: str | None
    """The name of its file or directory, or its hub name."""
    file_digest: str | None
    """The SHA-256 digest of its file, of its directory's file names and contents, or of a language model's weights."""
    recipe_digest: str | None
    """A digest of its training recipe; null if it cannot be retrained."""
    answers_digest: str
    """A digest of its outputs on the first members, which tells two fits of one recipe apart."""


class RecordsMetadata(FrozenModel):
    """The members, the non-members or the population."""

    file: str | None
    """The name of their file."""
    records: int
    """Their number."""
    digest: str
    """A digest of the records as the model reads them, whatever the file format or row order."""
    source_digest: str | None = None
    """A digest of the file or DataFrame as it was given, whichever columns the model uses."""


class LanguageMetadata(FrozenModel):
    """How a language model was queried."""

    prompt: str | None
    """The column of prompts."""
    max_tokens: int | None
    """The length to which records were truncated."""
    chat_template: bool
    """Whether prompts were put in the tokenizer's chat template."""
    references: dict[str, str]
    """The reference models that the plan supplied, by the name of their attack."""
    new_tokens: int
    """The maximum length of a response."""
    distillation: DistillationConfig
    """How the extraction attacker trained its students."""


class RunMetadata(FrozenModel):
    """What was audited, and with which settings."""

    date: datetime
    """When the audit started, in UTC."""
    method_version: int = 1
    """Increases when a release can give another result for the same model and records."""
    seed: int
    """The random seed."""
    checks: tuple[str, ...]
    """The checks that ran."""
    model: ModelMetadata
    """The audited model."""
    label: str | None
    """The label column; for a multi-output model, the audited outputs, with the primary one first."""
    person: str | None
    """The subject ID column."""
    sample_weight: str | None = None
    """The column of sample weights, or "balanced"."""
    features_digest: str | None = None
    """A digest of the names of the model's input columns."""
    input_spec: InputSummary | None = Field(default=None, exclude_if=lambda summary: summary is None)
    """How the records were read."""
    members: RecordsMetadata
    """The training set."""
    non_members: RecordsMetadata | None
    """The test set."""
    population: RecordsMetadata | None
    """The further records that were given for the attacker."""
    attacker_records: int
    """The number of records that the attacker had."""
    set_aside: bool
    """Whether the attacker's records were taken from the non-members."""
    membership: MembershipConfig
    """The plan's section of that name, as are the next five."""
    attribute: AttributeConfig
    property: PropertyConfig = PropertyConfig()
    extraction: ExtractionConfig
    poisoning: PoisoningConfig = PoisoningConfig()
    evasion: EvasionConfig = EvasionConfig()
    check_settings: dict[str, dict[str, Any]] = Field(default={}, exclude_if=lambda settings: not settings)
    """The settings of each check under the report's `checks`."""
    guard: dict[str, Any] | None
    """The simulated guard's budgets, hardening and block duration."""
    exposure: ExposureConfig
    """Who can query the model or obtain its files, as declared."""
    controls: dict[Control, str]
    """The declared controls, with their evidence."""
    artifacts: tuple[str, ...] = ()
    """The names of the files and directories that were scanned."""
    data_sources: tuple[str, ...] = ()
    """The declared sources of the training data."""
    versions: dict[str, str]
    """The versions of modelassay, Python and the libraries that were used."""
    language: LanguageMetadata | None = None
    """Null unless the model is a language model."""

    def get_check_settings(self, check_name: str) -> dict[str, Any]:
        """Return the recorded settings of that check, as JSON values."""
        if check_name in self.check_settings:
            return dict(self.check_settings[check_name])
        section = getattr(self, check_name, None)
        return section.model_dump(mode="json") if isinstance(section, FrozenModel) else {}
