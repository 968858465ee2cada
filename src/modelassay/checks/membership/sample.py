"""Sampling the records on which membership inference is measured."""

from dataclasses import dataclass

import numpy as np

from modelassay.checks.membership.config import MembershipConfig
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.data.records import Records, concatenate_records
from modelassay.data.splits import MIN_RECORD_COUNT, Split, Splits
from modelassay.stats.roc import Roc
from modelassay.training.sampling import compute_max_split_ratio

_SPLIT_RATIO_TOLERANCE = 1.05
"""Keeps every record of an 80/20 split from which a few duplicates were removed."""


@dataclass(frozen=True, kw_only=True)
class AuditSample:
    """The audited members and non-members.

    Attributes:
        records: The audited members, followed by the audited non-members.
        is_member: For each of `records`, whether the attacked model was trained on it.
        group_ids: For each of `records`, its person or set of duplicates. A group is never split.
        training_pool: The distinct audited records, followed by the unaudited members, which are in the training set
            of every reference model.
        has_persons: Whether the groups are persons.
    """

    records: Records
    is_member: Bools
    group_ids: Ints
    training_pool: Records
    has_persons: bool

    @property
    def member_count(self) -> int:
        """The number of audited members."""
        return int(self.is_member.sum())

    @property
    def non_member_count(self) -> int:
        """The number of audited non-members."""
        return len(self.is_member) - self.member_count

    def assign_folds(self, fold_count: int, rng: np.random.Generator) -> Ints:
        """Return a random fold index for each record, stratified by membership."""
        masks = (self.is_member, ~self.is_member)
        return np.concatenate([assign_group_folds(self.group_ids[mask], fold_count, rng) for mask in masks])

    def build_roc(self, scores: Floats) -> Roc:
        """Return the ROC curve of `scores`, one for each record, against the true membership."""
        return Roc(scores, self.is_member, self.group_ids)


def draw_sample(splits: Splits, config: MembershipConfig, seed: int) -> AuditSample:
    """Return the records that occur in only one split, subsampled if a split is too large or the sizes too unequal."""
    rng = create_rng(seed, "membership sample")
    smaller_size = min(int(split.is_distinct.sum()) for split in (splits.members, splits.non_members))
    max_ratio = compute_max_split_ratio(config.references)
    max_size = min(config.max_records, int(smaller_size * max_ratio * _SPLIT_RATIO_TOLERANCE))
    member_mask = _sample_distinct_rows(splits.members, max_size, rng)
    non_member_mask = _sample_distinct_rows(splits.non_members, max_size, rng)
    return build_sample(splits, member_mask, non_member_mask)


def build_sample(splits: Splits, member_mask: Bools, non_member_mask: Bools) -> AuditSample:
    """Return the sample of the members and non-members that the masks select."""
    members, non_members = splits.members.select_rows(member_mask), splits.non_members.select_rows(non_member_mask)
    records = concatenate_records([members.records, non_members.records])
    return AuditSample(
        records=records,
        is_member=np.arange(len(records)) < member_mask.sum(),
        group_ids=np.concatenate([members.group_ids, non_members.group_ids]),
        training_pool=concatenate_records([records, splits.members.records.select_rows(~member_mask)]),
        has_persons=splits.members.has_persons,
    )


def _sample_distinct_rows(split: Split, max_size: int, rng: np.random.Generator) -> Bools:
    """Return a mask of about `max_size` distinct rows, or of all of them if that would leave too few groups."""
    mask = split.is_distinct.copy()
    group_ids = split.group_ids[split.is_distinct]
    is_sampled = sample_groups(group_ids, max_size, rng)
    if len(np.unique(group_ids[is_sampled])) >= MIN_RECORD_COUNT:
        mask[split.is_distinct] = is_sampled
    return mask
