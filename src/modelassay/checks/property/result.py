"""The result of property inference."""

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


class PropertyResult(FrozenModel):
    """How well an attacker can infer which fraction of the training set belongs to a group."""

    column: str | None = None
    """The column that defines the group."""
    group: str | None = None
    """The group's value in `column`."""
    accuracy: IntervalEstimate = NOT_TESTED
    """The attack's accuracy in predicting whether the group was the majority, on held-out reference models."""
    baseline: float = 0.5
    """The accuracy of random guessing: the group is the majority in half of the reference models."""
    advantage: IntervalEstimate = NOT_TESTED
    """2 * accuracy - 1, from 0 for random guessing to 1 for a perfect attack."""
    inferred_share: IntervalEstimate = NOT_TESTED
    """The group's fraction of the audited model's training set, as inferred from its predictions alone, with a
    prediction interval."""
    true_share: float | None = None
    """The group's true fraction of the members, to two decimals."""
    reference_records: int = 0
    """The size of each reference model's training set."""
