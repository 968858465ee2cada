"""The inputs of the rubric: everything that a level may depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from modelassay.rubric.config import DEFAULT_BUDGET, ExposureConfig
from modelassay.rubric.controls import Control
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


@dataclass(frozen=True)
class GateHistory:
    """The evidence of continuous evaluation."""

    run_dates: Sequence[date] = ()
    """The dates of the comparable gated runs that passed."""
    today: date = date.min
    """The date on which the history is scored."""


@dataclass(frozen=True)
class ExposedSlice:
    """The class, regression tail or sensitive group on which membership inference is the most successful."""

    name: str
    """Its display name."""
    metrics: str
    """Its AUC and TPR, as text."""
    is_confirmed: bool
    """Whether the exposure is confirmed, rather than suspected."""


@dataclass(frozen=True)
class InferenceEvidence:
    """The measurements and declarations that determine the inference level."""

    methodologies: frozenset[str] = frozenset()
    """The attack methodologies that ran."""
    auc: IntervalEstimate = NOT_TESTED
    """The membership attack's AUC per record."""
    tpr: IntervalEstimate = NOT_TESTED
    """The membership attack's TPR at 1% FPR."""
    group_tprs: Mapping[str, IntervalEstimate] = field(default_factory=dict)
    """The TPR at 1% FPR in each sensitive group."""
    exposed_slice: ExposedSlice | None = None
    """None if no slice is exposed."""
    person_auc: IntervalEstimate = NOT_TESTED
    """The membership attack's AUC per person."""
    attribute_advantages: Mapping[str, IntervalEstimate] = field(default_factory=dict)
    """The advantage of attribute inference on each sensitive column, whether or not it was tested."""
    optional_attack_advantages: Mapping[str, IntervalEstimate] = field(default_factory=dict)
    """The advantages of model inversion and property inference, if they ran, by check name. The scale is 2 AUC - 1."""
    no_sensitive_columns_reason: str | None = None
    """The plan's reason why no column is sensitive."""
    understating_diagnostics: Sequence[str] = ()
    """The names of the failed diagnostics that may make the model look safer than it is."""
    is_attack_inconclusive: bool = False
    """Whether one of those diagnostics shows that the attack could not have detected a leak."""
    controls: frozenset[Control] = frozenset()
    """The controls that the plan declares."""
    history: GateHistory = field(default_factory=GateHistory)
    """The gated runs."""


@dataclass(frozen=True)
class CampaignEvidence:
    """The outcome of one extraction campaign against a guard or a gateway."""

    name: str
    """The name of its traffic pattern."""
    is_multi_account: bool
    """Whether it used several accounts."""
    is_proxy_rotated: bool
    """Whether it used several network addresses."""
    is_detected: bool
    """Whether it raised an alert."""
    is_throttled: bool
    """Whether queries were rejected while it was in progress."""
    mea_before_alert: IntervalEstimate
    """The MEA at the first alert, or at the end if there was none."""
    mea: IntervalEstimate = NOT_TESTED
    """The MEA at the end."""


@dataclass(frozen=True)
class ExtractionEvidence:
    """The measurements and declarations that determine the extraction level."""

    is_tested: bool = False
    """Whether the extraction check ran."""
    covers_all_outputs: bool = True
    """False if it copied only one output of a multi-output model."""
    mea: IntervalEstimate = NOT_TESTED
    """The model extraction advantage, with the controls in place."""
    unguarded_mea: IntervalEstimate = NOT_TESTED
    """The MEA without the controls, which counts if they earn no credit."""
    agreement: IntervalEstimate = NOT_TESTED
    """The surrogate model's agreement with the target."""
    advantage_over_no_labels: IntervalEstimate = NOT_TESTED
    """The surrogate model's advantage over a baseline that has no labels."""
    budget: int = DEFAULT_BUDGET
    """The query budget that was tested, in rows."""
    is_budget_enforced: bool = False
    """Whether a tested control limited the attacker to that budget."""
    tested_controls: frozenset[Control] = frozenset()
    """The controls that the campaigns exercised."""
    benign_refusal_rate: IntervalEstimate = NOT_TESTED
    """The fraction of benign traffic that the controls rejected."""
    max_benign_refusal_rate: float = 0.01
    """The highest such fraction at which the controls earn credit."""
    campaigns: Sequence[CampaignEvidence] = ()
    """The campaigns that ran against the controls."""
    is_surrogate_attributed: bool | None = None
    """Whether a watermark traced the surrogate model to its accounts; None if that was not tested."""
    scan_verdict: Literal["clean", "incomplete", "suspected", "recoverable"] | None = None
    """The verdict of the artifact scan; None if there was no scan."""
    exposure: ExposureConfig = field(default_factory=ExposureConfig)
    """The plan's declaration of who can query the model or obtain its files."""
    controls: frozenset[Control] = frozenset()
    """The controls that the plan declares."""
    history: GateHistory = field(default_factory=GateHistory)
    """The gated runs."""
