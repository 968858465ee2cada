"""The result of attribute inference on one sensitive column."""

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


class AttributeAccuracy(FrozenModel):
    """How often an attacker infers the sensitive value, with and without the model."""

    recovery: IntervalEstimate = NOT_TESTED
    """The attack's accuracy: the fraction of records whose value it infers correctly with the model."""
    baseline: IntervalEstimate = NOT_TESTED
    """The accuracy of the best imputer, which does not use the model."""
    advantage: IntervalEstimate = NOT_TESTED
    """(recovery - baseline) / (1 - baseline): the fraction of the imputer's errors that the model corrects."""


class AttributeGroupResult(FrozenModel):
    """The attack's metrics on the members that have one value, or one quartile range, of the sensitive column."""

    recovery: IntervalEstimate
    """The attack's accuracy on the group."""
    baseline: IntervalEstimate
    """The imputer's accuracy on the group."""
    precision_at_high_confidence: IntervalEstimate
    """The fraction that is correct among the predictions of this group that have a probability of at least 0.9."""


class AttributeResult(AttributeAccuracy):
    """How well an attacker who knows a member's other columns and its label can infer one sensitive column."""

    tolerance: float | None = None
    """The maximum error of a correct prediction, in the column's unit: a tenth of its standard deviation. Null for a
    categorical column."""
    precision_at_high_confidence: IntervalEstimate = NOT_TESTED
    """The fraction that is correct among the predictions that have a probability of at least 0.9."""
    control: AttributeAccuracy = AttributeAccuracy()
    """The same attack on non-members. An advantage on members only indicates memorization."""
    by_group: dict[str, AttributeGroupResult] = {}
    """The metrics of each group of at least 200 attacked members, by the group's value."""
