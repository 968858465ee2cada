"""The number of reference models of an audit, by the cost of a fit."""

from modelassay.checks.membership.config import MIN_VERIFIABLE_REFERENCE_COUNT, MembershipConfig
from modelassay.checks.membership.design import get_holdout_reference_count, get_resplit_reference_count
from modelassay.checks.membership.distillation import EPOCH_FRACTION, STUDENT_COUNT, select_distillation_trainer
from modelassay.checks.membership.sample import draw_sample
from modelassay.data.splits import RESPLIT_FOLD_COUNT, Splits
from modelassay.models.base import Target

_FIDELITY_FIT_COUNT = 2


def resolve_reference_count(target: Target, config: MembershipConfig) -> MembershipConfig:
    """Return `config` with the smallest verifiable number of reference models as the default of a costly model."""
    is_costly = target.is_costly_to_train or not target.is_predictor
    if config.references is None and is_costly and not target.reference_models:
        return config.model_copy(update={"references": MIN_VERIFIABLE_REFERENCE_COUNT})
    return config


def count_membership_fits(target: Target, splits: Splits, config: MembershipConfig, seed: int) -> float:
    """Return the number of fits that the attack needs if the trainer proves faithful."""
    if target.reference_models:
        return 0
    config = resolve_reference_count(target, config)
    if members := splits.resplit_members:
        reference_count = get_resplit_reference_count(len(members.records), len(members.records), config)
        return _FIDELITY_FIT_COUNT + RESPLIT_FOLD_COUNT + reference_count
    sample = draw_sample(splits, config, seed)
    reference_count = get_holdout_reference_count(sample, splits, config)
    has_students = select_distillation_trainer(target, sample.records.spec, config) is not None
    return reference_count + (STUDENT_COUNT * EPOCH_FRACTION if has_students else 0)
