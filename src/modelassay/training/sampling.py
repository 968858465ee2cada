"""The number of reference models, and the training set of each."""

from math import ceil

import numpy as np

from modelassay.core.arrays import Bools, Ints, select_first_groups

LARGE_TRAINING_SIZE = 5000
"""From this number of training records, the default number of reference models is halved."""
_MIN_MODELS_PER_RECORD = 3
"""Each audited record is in the training sets of this many reference models, and absent from as many, if possible."""
_MAX_SPLIT_RATIO = 4


def compute_max_split_ratio(reference_model_count: int | None) -> float:
    """Return the maximum size ratio of the audited splits, to which the larger split is subsampled.

    Args:
        reference_model_count: None if the count is the default, which adapts to the ratio.
    """
    if reference_model_count is None:
        return _MAX_SPLIT_RATIO
    return min(_MAX_SPLIT_RATIO, max(1, reference_model_count / _MIN_MODELS_PER_RECORD - 1))


def get_default_reference_count(member_count: int, non_member_count: int, training_size: int) -> int:
    """Return 16, or 8 for a large training set, or a larger even number if unequal splits require it."""
    required_count = _MIN_MODELS_PER_RECORD * (member_count + non_member_count) / min(member_count, non_member_count)
    return max(8 if training_size >= LARGE_TRAINING_SIZE else 16, 2 * ceil(required_count / 2))


def build_training_masks(
    group_ids: Ints, training_size: int, reference_model_count: int, rng: np.random.Generator
) -> Bools:
    """Sample a training set of whole groups, with about `training_size` records, for each reference model.

    Each model takes the groups that were used least so far. The usage counts of any two records then differ by at
    most one, and if `training_size` is half of the records, the training sets form complementary pairs.

    Returns:
        Shape (reference_model_count, record_count); True where a record is in the model's training set.
    """
    _, group_indices, group_sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    usage_counts = np.zeros(len(group_sizes))
    masks = []
    for _ in range(reference_model_count):
        order = np.argsort(usage_counts + rng.random(len(group_sizes)))
        group_mask = select_first_groups(order, group_sizes, training_size)
        usage_counts += group_mask
        masks.append(group_mask[group_indices])
    return np.array(masks)
