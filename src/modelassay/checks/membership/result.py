"""The result of membership inference."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

HIGH_CONFIDENCE_FPR = 0.01
STRICT_FPR = 0.001
MIN_SLICE_SIZE = 20
"""The minimum number of members, and of non-members, in a reported slice or group."""

RECORD_RISK, SELECTED_SCORES = "record_risk", "selected_scores"
"""Keys of `CheckOutput.record_scores`."""

SUPPLIED_REFERENCES_ID = "supplied_references"
"""The ID of the diagnostic of an attack with `reference_model`."""

Methodology = Literal["threshold", "reference model", "label-only"]
Basis = Literal["holdout", "resplit", "reweighted"]
Exposure = Literal["confirmed", "suspected", "not found"]
"""In descending order of severity."""


class AttackResult(FrozenModel):
    """The metrics of one membership inference attack."""

    methodology: Methodology
    """What the attack uses: a threshold on the model's output, reference models, or predicted labels only."""
    auc: IntervalEstimate
    """The area under the attack's ROC curve: 0.5 is random guessing, and 1 is a perfect attack."""
    tpr_at_1pct_fpr: IntervalEstimate
    """The true positive rate (the fraction of members identified) at a false positive rate of 1%."""
    tpr_at_0_1pct_fpr: IntervalEstimate
    """The true positive rate at a false positive rate of 0.1%."""
    roc: list[tuple[float, float]]
    """The ROC curve, as (false positive rate, true positive rate) points."""


class GroupResult(FrozenModel):
    """The selected attack's metrics within one class or sensitive group, at the threshold of all records."""

    members: int
    """The number of audited members in the group."""
    non_members: int
    """The number of audited non-members in the group."""
    auc: IntervalEstimate
    """The attack's AUC within the group."""
    tpr_at_1pct_fpr: IntervalEstimate
    """The group's true positive rate at the threshold that gives a false positive rate of 1% over all records."""
    fpr: IntervalEstimate
    """The group's false positive rate at that threshold."""


class SliceResult(FrozenModel):
    """The metrics of the strongest attack within one class, regression tail or sensitive group."""

    name: str
    """The slice, such as "class 1" or "sex = F"."""
    members: int
    """The number of audited members in the slice."""
    non_members: int
    """The number of audited non-members in the slice."""
    auc: IntervalEstimate
    """The attack's AUC within the slice."""
    tpr_at_1pct_fpr: IntervalEstimate
    """The true positive rate at the threshold that gives a false positive rate of 1% within the slice."""
    exposure: Exposure
    """Is "suspected" if a metric reaches its limit and is significantly above chance, and "confirmed" if its lower
    confidence bound, adjusted for the number of slices, reaches the limit too."""


class PersonResult(FrozenModel):
    """The metrics of an attack that combines all the records of each person. It requires the plan's `person` column."""

    members: int = 0
    """The number of audited persons in the training set."""
    non_members: int = 0
    """The number of audited persons outside the training set."""
    auc: IntervalEstimate = NOT_TESTED
    """The AUC over persons."""
    tpr_at_1pct_fpr: IntervalEstimate = NOT_TESTED
    """The true positive rate over persons at a false positive rate of 1%."""


class MembershipResult(FrozenModel):
    """How well an attacker can tell the model's training records (members) from other records (non-members)."""

    auc: IntervalEstimate = NOT_TESTED
    """The area under the selected attack's ROC curve: 0.5 is random guessing, and 1 is a perfect attack."""
    tpr_at_1pct_fpr: IntervalEstimate = NOT_TESTED
    """The true positive rate (the fraction of members identified) at a false positive rate of 1%."""
    tpr_at_0_1pct_fpr: IntervalEstimate = NOT_TESTED
    """The true positive rate at a false positive rate of 0.1%. It requires 2,000 non-members."""
    precision_at_high_confidence: IntervalEstimate = NOT_TESTED
    """The fraction of true members among the records flagged at 1% FPR, if half of all candidates are members."""
    governing_attack: str | None = None
    """The selected attack: the key in `attacks` that cross-validation selected most often by AUC."""
    basis: Basis = "holdout"
    """What was attacked: the model with its non-members ("holdout"), models that were retrained on random 80% subsets
    of the members ("resplit"), or the model with non-members reweighted to match the members ("reweighted")."""
    members: int = 0
    """The number of audited members."""
    non_members: int = 0
    """The number of audited non-members. With the basis "reweighted", their effective sample size."""
    references: int = 0
    """The number of reference models."""
    trainer: str | None = None
    """How the reference models were trained."""
    stand_in: str | None = None
    """The model family of the proxy reference models, if the model's trainer is unknown or does not reproduce it."""
    light_references: bool = False
    """Whether the reference models were reduced ensembles (fewer trees), which sufficed to determine the level."""
    retraining_spread: dict[str, float] = {}
    """The standard deviation of each metric across the reference models. The gate uses it as retraining noise."""
    attacks: dict[str, AttackResult] = {}
    """The metrics of each attack, by its name."""
    by_class: dict[str, GroupResult] = {}
    """The metrics of each class that has at least 20 members and 20 non-members."""
    by_group: dict[str, dict[str, GroupResult]] = {}
    """The metrics of each such group, by sensitive column and then by value."""
    worst_slice: SliceResult | None = None
    """The first item of `slices`; null if no slice is large enough to measure."""
    slices: list[SliceResult] = []
    """The metrics of each class, regression tail and sensitive group, in descending order of exposure."""
    per_person: PersonResult = PersonResult()
    """The metrics of an attack that combines all the records of each person."""
    auc_influence: list[float] = []
    """The AUC's error terms over fixed blocks of records, by which the gate pairs two audits of the same records."""
