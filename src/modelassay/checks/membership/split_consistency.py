"""A fast test that the model was trained on the members, for audits in which the membership check does not run."""

from functools import partial

import numpy as np

from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.diagnostics import check_swapped_splits, validate_member_fit
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.sample import draw_sample
from modelassay.checks.membership.statistics import collect_outputs, compute_attack_statistics
from modelassay.core.arrays import create_rng
from modelassay.core.frozen import Diagnostic
from modelassay.data.splits import Splits
from modelassay.models.base import Target
from modelassay.training.executor import Executor
from modelassay.training.proxies import ProxyTrainer
from modelassay.training.references import collect_reference_outputs
from modelassay.training.sampling import build_training_masks

_SAMPLE_CONFIG = MembershipConfig(references=4, max_records=2000)
_REFERENCE_MODEL_COUNT = 2


def check_split_consistency(target: Target, splits: Splits, seed: int, executor: Executor) -> Diagnostic:
    """Compare the target with one complementary pair of reference models, trained on a sample of the records.

    Raises:
        InputError: The splits are swapped, or the target does not fit its members.
    """
    sample = draw_sample(splits, _SAMPLE_CONFIG, seed)
    records, rng = sample.records, create_rng(seed, "fit")
    training_masks = build_training_masks(sample.group_ids, len(records) // 2, _REFERENCE_MODEL_COUNT, rng)
    query_model = partial(collect_outputs, [records])
    target_outputs = query_model(target)
    trainer = target.trainer or ProxyTrainer("linear")
    reference_outputs = collect_reference_outputs(
        trainer, records, training_masks, query_model, target_outputs=target_outputs, seed=seed, executor=executor
    )
    statistics = compute_attack_statistics(np.concatenate([target_outputs[None], reference_outputs]), records)
    if target.trainer:
        validate_member_fit(statistics, training_masks, sample)
    base_scores = compare_target(statistics, training_masks).compute_base_scores()
    return check_swapped_splits(sample.build_roc(statistics.log_likelihood[0]), sample.build_roc(base_scores))
