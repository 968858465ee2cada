"""The experimental design: which models are trained on which records, with a holdout or with resplit members."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.queries import QuerySet, build_query_set
from modelassay.checks.membership.sample import AuditSample, build_sample, draw_sample
from modelassay.checks.membership.selection import SELECTION_FOLD_COUNT
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.data.records import Records, concatenate_records
from modelassay.data.splits import RESPLIT_FOLD_COUNT, Split, Splits
from modelassay.hardening import HardeningConfig
from modelassay.models.base import Target
from modelassay.training.base import ApproximableTrainer, Trainer
from modelassay.training.executor import Executor
from modelassay.training.references import collect_reference_outputs
from modelassay.training.sampling import build_training_masks, get_default_reference_count


@dataclass(frozen=True)
class TrainingInputs:
    """A trainer with its training pool and queries, after any preprocessing that all reference models share."""

    trainer: Trainer
    pool: Records
    queries: QuerySet


@dataclass(frozen=True, kw_only=True)
class AttackDesign:
    """The audited records, their queries, and the training set of each reference model.

    Attributes:
        target: The audited model.
        sample: The audited records.
        training_masks: Shape (reference_model_count, record_count); True where a record is in the training set.
        classifier_halves: Each record's half, for cross-fitting the attack classifier.
        selection_folds: Each record's fold, for selecting the strongest attack.
        queries: What each model is queried on.
        resplit_folds: In a resplit, each member's fold. `sample` then holds every member twice: as a member of one
            retrained model, and as a non-member of another.
    """

    target: Target
    sample: AuditSample
    training_masks: Bools
    classifier_halves: Ints
    selection_folds: Ints
    queries: QuerySet
    resplit_folds: Ints | None = None

    @cached_property
    def target_outputs(self) -> Floats:
        """The target's outputs. It is queried only once, since an endpoint's queries count against its budget."""
        return self.queries.query_model(self.target)

    def prepare_training(self, trainer: Trainer) -> TrainingInputs:
        """Fit the preprocessing once for all reference models, if that does not change their predictions."""
        pool = self.sample.training_pool
        if isinstance(trainer, ApproximableTrainer) and (stages := trainer.split_preprocessing(pool)):
            final_trainer, preprocess = stages
            return TrainingInputs(final_trainer, preprocess(pool), self.queries.apply_preprocessing(preprocess))
        return TrainingInputs(trainer, pool, self.queries)

    def train_models(self, inputs: TrainingInputs, training_masks: Bools, *, seed: int, executor: Executor) -> Floats:
        """Train one model for each row of `training_masks`, and return their stacked outputs."""
        return collect_reference_outputs(
            inputs.trainer,
            inputs.pool,
            training_masks,
            inputs.queries.query_model,
            target_outputs=self.target_outputs,
            seed=seed,
            executor=executor,
        )

    def collect_outputs(self, inputs: TrainingInputs, *, seed: int, executor: Executor) -> Floats:
        """Train the reference models, and return the outputs of the attacked model (row 0) and of each of them."""
        folds = self.resplit_folds
        if folds is None:
            reference_outputs = self.train_models(inputs, self.training_masks, seed=seed, executor=executor)
            return np.concatenate([self.target_outputs[None], reference_outputs])
        fold_masks = folds != np.arange(RESPLIT_FOLD_COUNT)[:, None]
        masks = np.concatenate([fold_masks, self.training_masks[:, : len(folds)]])
        outputs = self.train_models(inputs, masks, seed=seed, executor=executor)
        # Each record is a non-member of the model that held out its fold, and a member of the next model.
        record_indices = np.arange(len(folds))
        member_outputs = outputs[(folds + 1) % RESPLIT_FOLD_COUNT, :, record_indices].swapaxes(0, 1)
        non_member_outputs = outputs[folds, :, record_indices].swapaxes(0, 1)
        attacked_outputs = np.concatenate([member_outputs, non_member_outputs], axis=1)
        return np.concatenate([attacked_outputs[None], np.tile(outputs[RESPLIT_FOLD_COUNT:], (1, 1, 2, 1))])


def build_holdout_design(
    target: Target, splits: Splits, *, hardenings: Sequence[HardeningConfig], config: MembershipConfig, seed: int
) -> AttackDesign:
    """Return a design that attacks the target itself, on its members and the non-members."""
    sample, rng = draw_sample(splits, config, seed), create_rng(seed, "membership")
    reference_count = get_holdout_reference_count(sample, splits, config)
    training_masks = build_training_masks(sample.group_ids, sample.member_count, reference_count, rng)
    return _build_design(target, sample, training_masks, hardenings, rng)


def build_coverage_design(target: Target, splits: Splits, *, seed: int) -> AttackDesign:
    """Return a design of every distinct record, in which each of five reference models holds out one fold."""
    sample = build_sample(splits, splits.members.is_distinct, splits.non_members.is_distinct)
    rng = create_rng(seed, "membership coverage")
    training_masks = sample.assign_folds(RESPLIT_FOLD_COUNT, rng) != np.arange(RESPLIT_FOLD_COUNT)[:, None]
    return _build_design(target, sample, training_masks, [HardeningConfig()], rng)


def build_resplit_design(
    target: Target, members: Split, *, hardenings: Sequence[HardeningConfig], config: MembershipConfig, seed: int
) -> AttackDesign:
    """Return a design that attacks five retrained models, each of which holds out a different fold of the members."""
    rng = create_rng(seed, "resplit")
    is_audited = members.is_distinct.copy()
    is_audited[members.is_distinct] = sample_groups(members.group_ids[members.is_distinct], config.max_records, rng)
    records, group_ids = members.records.select_rows(is_audited), members.group_ids[is_audited]
    training_size = len(records) - len(records) // RESPLIT_FOLD_COUNT
    reference_count = get_resplit_reference_count(len(records), len(members.records), config)
    sample = AuditSample(
        records=concatenate_records([records, records]),
        is_member=np.arange(2 * len(records)) < len(records),
        group_ids=np.tile(group_ids, 2),
        training_pool=concatenate_records([records, members.records.select_rows(~is_audited)]),
        has_persons=members.has_persons,
    )
    return AttackDesign(
        target=target,
        sample=sample,
        training_masks=np.tile(build_training_masks(group_ids, training_size, reference_count, rng), 2),
        classifier_halves=np.tile(assign_group_folds(group_ids, 2, rng), 2),
        selection_folds=np.tile(assign_group_folds(group_ids, SELECTION_FOLD_COUNT, rng), 2),
        queries=build_query_set(target, records, hardenings, rng),
        resplit_folds=assign_group_folds(group_ids, RESPLIT_FOLD_COUNT, rng),
    )


def get_holdout_reference_count(sample: AuditSample, splits: Splits, config: MembershipConfig) -> int:
    """Return the plan's number of reference models, or else the default for the sizes of `sample`."""
    return config.references or get_default_reference_count(
        sample.member_count, sample.non_member_count, len(splits.members.records)
    )


def get_resplit_reference_count(audited_count: int, member_count: int, config: MembershipConfig) -> int:
    """Return at least the default number of reference models, since fewer would hold out each record too rarely."""
    held_out_count = audited_count // RESPLIT_FOLD_COUNT
    default_count = get_default_reference_count(audited_count - held_out_count, held_out_count, member_count)
    return max(config.references or 0, default_count)


def _build_design(
    target: Target,
    sample: AuditSample,
    training_masks: Bools,
    hardenings: Sequence[HardeningConfig],
    rng: np.random.Generator,
) -> AttackDesign:
    return AttackDesign(
        target=target,
        sample=sample,
        training_masks=training_masks,
        classifier_halves=sample.assign_folds(2, rng),
        selection_folds=sample.assign_folds(SELECTION_FOLD_COUNT, rng),
        queries=build_query_set(target, sample.records, hardenings, rng),
    )
