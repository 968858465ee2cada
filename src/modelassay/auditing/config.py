"""The settings of an audit, as a plan file or keyword arguments give them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from modelassay.checks.artifacts.config import ArtifactsConfig
from modelassay.checks.attribute.config import AttributeConfig
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.inversion.config import InversionConfig
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.property.config import PropertyConfig
from modelassay.checks.registry import load_check, load_checks
from modelassay.checks.utility.result import UtilityMetric
from modelassay.core.config_loading import validate_config
from modelassay.core.errors import InputError
from modelassay.core.fields import Names, NonEmptyString
from modelassay.core.files import DEFAULT_ENCODING, validate_encoding
from modelassay.core.frozen import FrozenModel
from modelassay.defences.config import BASELINE, ArmConfig, ComparisonConfig
from modelassay.models.http.config import PredictionEndpointConfig
from modelassay.models.huggingface.config import LanguageConfig
from modelassay.rubric.config import AssessorConfig, ExposureConfig, PrivacyAxisConfig
from modelassay.rubric.controls import Control
from modelassay.training.config import RecipeConfig

BALANCED = "balanced"


def _split_check_names(value: Any) -> Any:
    return [name.strip().lower() for name in value.split(",")] if isinstance(value, str) else value


def _normalize_metric_name(name: Any) -> Any:
    return re.sub(r"[\s-]+", "_", name.strip().lower()) if isinstance(name, str) else name


def _normalize_label(value: Any) -> Any:
    """Return one name as a string, and several as a tuple."""
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, str | Mapping) or not hasattr(value, "__iter__"):
        return value
    names = tuple(map(str, value))
    return names if len(names) > 1 else next(iter(names), None)


def _wrap_single_path(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _wrap_single_model(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class AuditConfig(FrozenModel):
    """An audit's plan. Paths in a plan file are relative to that file."""

    model: Path | None = None
    """The model: a file, a directory, a hub name, or `FILE.py:NAME` for an object or function in a Python file."""
    architecture: Any = None
    """For a file of weights only: a function that builds the untrained torch module, or its `FILE.py:NAME`."""
    model_output: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The one output of a multi-output model to audit. By default all of them are audited jointly."""
    reference_model: Annotated[tuple[Any, ...], BeforeValidator(_wrap_single_model)] = ()
    """Models that were trained like the audited one, on other records. They replace retraining in membership."""
    members: Path | None = None
    """The training set."""
    non_members: Path | None = None
    """A test set from the same distribution. Without it, models retrained on 80% of the members are audited."""
    population: Path | None = None
    """Further records from that distribution, for the attacker. By default half of the non-members serve."""
    label: Annotated[str | tuple[str, ...] | None, BeforeValidator(_normalize_label)] = None
    """The label column, where the model's schema does not identify it. Several are one-hot, or one for each output."""
    sensitive: Names = ()
    """Columns to test for attribute inference, and by which to break down membership inference."""
    person: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The subject ID column. One subject's records stay in one split, and the attacker combines them."""
    id: str | None = Field(default=None, coerce_numbers_to_str=True)
    """A column that identifies each record. It is copied into record_risk.csv, and into no report."""
    sample_weight: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The weights that the model was fitted with: a column, or `"balanced"`."""
    metric: Annotated[UtilityMetric | None, BeforeValidator(_normalize_metric_name)] = None
    """The utility metric. By default, one that suits the task and the class balance."""
    features: Names = ()
    """The model's input columns in order, where the model does not name them."""
    preprocessing: Any = None
    """For a directory of images: a function from a PIL image to the model's input, or its `FILE.py:NAME`."""
    label_values: dict[Annotated[str, BeforeValidator(str)], Any] = {}
    """The model's class for each label in the files, where the two differ, such as `{ yes = 1, no = 0 }`."""
    predictions: Names = ()
    """Columns of saved predictions, one for each class, in place of a model."""
    task: Literal["classification", "regression"] | None = None
    """The task of a model that does not declare it. By default it is inferred from the labels and the outputs."""
    classes: list[Any] | None = Field(default=None, min_length=2)
    """The classes in the order of the model's outputs, where the model does not list them. By default, sorted."""
    recipe: RecipeConfig | None = None
    """How the model was trained, where the model does not store that."""
    language: LanguageConfig | None = None
    """The settings for a language model."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator in text files. It is required only where the numbers are ambiguous."""
    encoding: Annotated[str, AfterValidator(validate_encoding)] = DEFAULT_ENCODING
    """The encoding of text files."""
    only: Annotated[tuple[str, ...] | None, BeforeValidator(_split_check_names), Field(min_length=1)] = None
    """The checks to run. By default membership, extraction and each check that another setting implies."""
    seed: int = Field(default=0, ge=0)
    """The random seed. The same seed gives the same metrics, with any `jobs`."""
    jobs: int | None = Field(default=None, ge=1)
    """The number of CPU cores to use. By default all of them."""
    out: Path | None = None
    """The output directory for the report and the cache."""
    membership: MembershipConfig = MembershipConfig()
    """The settings of the membership inference check."""
    attribute: AttributeConfig = AttributeConfig()
    """The settings of the attribute inference check, which runs if `sensitive` names a column."""
    inversion: bool = False
    """Whether to run the model inversion check."""
    property_inference: PropertyConfig = Field(default=PropertyConfig(), alias="property")
    """The settings of the property inference check, which runs if the plan has this section."""
    extraction: ExtractionConfig = ExtractionConfig()
    """The settings of the model extraction check."""
    poisoning: PoisoningConfig = PoisoningConfig()
    """The settings of the poisoning check, which runs if they list a trigger or set `sweep`."""
    evasion: EvasionConfig | None = None
    """The settings of the evasion check, which runs if the plan has this section."""
    artifacts: Annotated[tuple[Path, ...], BeforeValidator(_wrap_single_path)] = ()
    """Files and directories that are distributed to clients. The artifacts check scans them for models."""
    allowed_models: dict[str, NonEmptyString] = {}
    """Models among the artifacts that are public on purpose: the reason, by the model's SHA-256 digest."""
    checks: dict[str, Any] = {}
    """Checks from other packages: `[checks.NAME]` runs the check `NAME` with the settings in that section."""
    arms: dict[NonEmptyString, ArmConfig] = Field(default={}, max_length=50)
    """Defences to compare with the model as it is, by name."""
    comparison: ComparisonConfig = ComparisonConfig()
    """How the arms are compared."""
    suggest: bool = False
    """Whether to search for hyperparameters that leak less, and confirm the best on held-out records."""
    history: Path | None = None
    """The file in which `modelassay gate --history` records runs. Level 1.00 requires a history."""
    data_sources: Names = ()
    """The sources of the training data. The gate flags one that the baseline report lacks."""
    scheduler: str | None = None
    """The address of a Dask scheduler on which to train reference models."""
    guard: Path | dict[str, Any] | None = None
    """A guard's settings file, or those settings as a section. Extraction campaigns run against that guard."""
    endpoint: PredictionEndpointConfig | None = None
    """A prediction API to audit, or to run extraction campaigns against."""
    exposure: ExposureConfig = ExposureConfig()
    """Who can query the model or obtain its files."""
    controls: dict[Control, NonEmptyString] = {}
    """The controls that are in place, each with its evidence. A declaration never overrides a measurement."""
    assessor: AssessorConfig = AssessorConfig()
    """An assessor's values between two rubric levels."""
    privacy_axis: PrivacyAxisConfig = PrivacyAxisConfig()
    """The other sub-metrics of the AITBM Privacy axis."""

    @property
    def check_names(self) -> tuple[str, ...]:
        """The checks that the plan asks for, in the order in which they are reported."""
        return tuple(check.name for check in load_checks(self.only or self._list_implied_checks()))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The label columns: none, one or several."""
        return self.label if isinstance(self.label, tuple) else tuple(filter(None, [self.label]))

    def get_check_config(self, name: str) -> FrozenModel:
        """Return the settings of the check `name`: from its top-level keys if it has any, else from `checks`."""
        if config := self._build_top_level_configs().get(name):
            return config
        config_type: type[FrozenModel] = load_check(name).config_type
        try:
            return validate_config(config_type, self.checks.get(name, {}))
        except InputError as error:
            raise InputError(f"In [checks.{name}]: {error}") from None

    def _build_top_level_configs(self) -> dict[str, FrozenModel]:
        sweep = bool(self.only) if self.poisoning.sweep is None else self.poisoning.sweep
        return {
            "membership": self.membership,
            "attribute": self.attribute,
            "inversion": InversionConfig(budget=self.extraction.budget),
            "property": self.property_inference,
            "extraction": self.extraction,
            "artifacts": ArtifactsConfig(paths=self.artifacts, allowed_models=self.allowed_models),
            "poisoning": self.poisoning.model_copy(update={"sweep": sweep}),
            "evasion": self.evasion or EvasionConfig(),
        }

    def _list_implied_checks(self) -> list[str]:
        can_query = not self.predictions
        is_implied = {
            "membership": True,
            "attribute": can_query and self.sensitive,
            "inversion": can_query and self.inversion,
            "property": can_query and "property_inference" in self.model_fields_set,
            "extraction": can_query and self.exposure.allows_extraction,
            "artifacts": self.artifacts,
            "poisoning": self.poisoning.triggers or self.poisoning.sweep,
            "evasion": self.evasion is not None,
        }
        return [*filter(is_implied.get, is_implied), *self.checks]

    @field_validator("checks", mode="before")
    @classmethod
    def _require_sections(cls, checks: Any) -> Any:
        if not isinstance(checks, Mapping) or not all(
            isinstance(item, Mapping | FrozenModel) for item in checks.values()
        ):
            raise ValueError("must hold one section for each check, such as [checks.NAME]; to select checks, use only")
        return checks

    @model_validator(mode="after")
    def _validate_check_configs(self) -> Self:
        if misplaced := sorted(self.checks.keys() & self._build_top_level_configs().keys()):
            raise ValueError(f"the {misplaced[0]} check has top-level settings; remove [checks.{misplaced[0]}]")
        try:
            for name in {*self.check_names, *self.checks}:
                self.get_check_config(name)
        except InputError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        return self

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        check_names = self.check_names
        if self.sensitive and self.attribute.none_because:
            raise ValueError("attribute.none_because says that no column is sensitive, but sensitive lists some")
        if self.predictions and (self.model or self.endpoint):
            raise ValueError("give saved predictions or a model, not both")
        if self.predictions and {*(self.only or self.checks)} - {"membership", "artifacts"}:
            raise ValueError("saved predictions cover no new queries, so they can be tested for membership only")
        if self.guard is not None and self.endpoint:
            raise ValueError("give a guard to simulate or an endpoint to test, not both")
        if "attribute" in check_names and not self.sensitive:
            raise ValueError("the attribute check needs a sensitive column; name one with --sensitive")
        if "property" in check_names and not (self.property_inference.column or self.sensitive):
            raise ValueError("the property check needs a column; name one with --sensitive or property.column")
        if (column := self.property_inference.column) and column not in self.sensitive:
            raise ValueError(f"list property.column, {column!r}, among the sensitive columns")
        if "artifacts" in check_names and not self.artifacts:
            raise ValueError("the artifacts check needs the distributed files; name them with --artifact")
        return self

    @model_validator(mode="after")
    def _validate_reference_models(self) -> Self:
        if self.reference_model and (self.arms or self.suggest):
            raise ValueError("arms and suggest retrain the model, so they cannot use reference_model")
        if self.reference_model and self.predictions:
            raise ValueError("reference_model needs the audited model itself, not saved predictions")
        if self.reference_model and self.membership.references is not None:
            raise ValueError("give reference_model or membership.references, not both")
        return self

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        if BASELINE in map(str.casefold, self.arms):
            raise ValueError(f"the arm {BASELINE!r} is the model as it is; give the defence another name")
        if (self.arms or self.suggest) and (self.endpoint or self.predictions):
            raise ValueError("arms and suggest need the model itself, not an endpoint or saved predictions")
        if self.suggest and "membership" not in self.check_names:
            raise ValueError("suggest compares settings on membership, so that check must run")
        if self.arms and (effect := self.comparison.effect) not in (*self.check_names, "backdoor"):
            raise ValueError(f"the arms are compared on {effect} (comparison.effect), so that check must run")
        return self
