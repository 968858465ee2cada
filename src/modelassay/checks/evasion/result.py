"""The result of the evasion check."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

AttackName = Literal["gradient", "transfer", "rays", "search"]


class EvasionResult(FrozenModel):
    """How many test records have an adversarial example within the perturbation budget."""

    attack_success: IntervalEstimate = NOT_TESTED
    """The fraction of the correctly classified test records for which some attack found an adversarial example."""
    clean_accuracy: IntervalEstimate = NOT_TESTED
    """The accuracy on the unperturbed test records."""
    robust_accuracy: IntervalEstimate = NOT_TESTED
    """The fraction of all test records that are classified correctly under every attack. It is an upper bound on the
    true robust accuracy."""
    success_after: dict[AttackName, IntervalEstimate] = {}
    """The cumulative attack success after each attack, in the order run: `gradient` (PGD), `transfer` (PGD on
    surrogate models), `rays` (RayS) and `search` (random search)."""
    by_class: dict[str, IntervalEstimate] = {}
    """The attack success for each true class."""
    budget: list[str] = []
    """A description of the perturbation budget for each type of feature."""
    unchanged_columns: list[str] = []
    """The columns that the plan fixes, or that the budget is too small to change."""
    queries: int | None = None
    """The query budget for each attacked record."""
    gradients_mislead: bool = False
    """Whether there is gradient masking: black-box attacks evaded over 5% of the attacked records after PGD failed."""
    labels_only: bool = False
    """Whether the model returns only labels, without scores."""
