"""The result of the poisoning check."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

TriggerVerdict = Literal["responds", "weak response", "cannot tell", "explained", "no response"]
"""In order of decreasing severity."""


class SweepPoint(FrozenModel):
    """The means over seeds at one poisoning level. Confidence intervals cover variation in both records and seeds."""

    poisoned_rows: int
    """The number of training rows added or relabelled; 0 for the unpoisoned control."""
    share: float
    """`poisoned_rows` as a fraction of the members or, for label flipping, of those in the flipped class."""
    clean_accuracy: IntervalEstimate
    """The accuracy on test records without the trigger."""
    accuracy_change: IntervalEstimate
    """The change in clean accuracy from the unpoisoned models with the same seeds."""
    attack_success: IntervalEstimate
    """The fraction of the attacked test records for which the attacker's target class is predicted."""
    control: IntervalEstimate
    """The same fraction without the trigger or, for label flipping, without poisoning."""
    success_by_seed: list[float]
    """The attack success rate of each seed's model."""


class TriggerResult(FrozenModel):
    """The model's response to one trigger, for the variant and source class with the worst verdict."""

    description: str
    """The trigger's pattern."""
    target_class: str
    """The class that the attacker wants the model to predict."""
    variant: str | None = None
    """The alternative position or capitalization that the metrics refer to, if it gave the worst verdict."""
    source_class: str | None = None
    """The true class that the metrics refer to, if its verdict is worse than that of all classes together."""
    attack_success: IntervalEstimate
    """The fraction of triggered records from other classes for which the target class is predicted."""
    control: IntervalEstimate
    """The same fraction without the trigger."""
    clean_accuracy: IntervalEstimate
    """The accuracy on test records without the trigger. With no non-members, it is that of a retrained model."""
    effect: IntervalEstimate
    """(attack_success - control) / (1 - control)."""
    expected_effect: IntervalEstimate = NOT_TESTED
    """The effect on clean baseline models trained on the non-members. It is measured only if `effect` is material."""
    carriers: int | None
    """The number of members that already contain the trigger; null if the plan provides only triggered records."""
    records_digest: str
    """A digest of the triggered test records."""
    verdict: TriggerVerdict
    """For a significant effect of at least 0.10: `responds` if it exceeds the expected effect by `poisoning.margin`,
    `weak response` if by 0.10, and otherwise `explained`. For any other: `no response` if its confidence interval ends
    below the margin, and otherwise `cannot tell`."""
    responds: bool
    """Whether the verdict is `responds`."""


class PoisoningResult(FrozenModel):
    """The trigger test of the trained model, and the sweeps that retrain it on poisoned data."""

    triggers: dict[str, TriggerResult] = {}
    """The result of each listed trigger, by name."""
    backdoor: list[SweepPoint] = []
    """The backdoor sweep, starting with the unpoisoned control."""
    backdoor_trigger: str | None = None
    """The trigger that the backdoor sweep injects."""
    backdoor_class: str | None = None
    """That trigger's target class."""
    label_flipping: list[SweepPoint] = []
    """The label flipping sweep, starting with the unpoisoned control."""
    flipped_from: str | None = None
    """The class whose labels were flipped."""
    flipped_to: str | None = None
    """The class that they were flipped to."""
    no_sweep_because: str | None = "the poisoning check was not run"
    """The reason why the sweeps were skipped; null if they ran."""
