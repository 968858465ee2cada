"""Array types, reproducible random generators, and sampling that keeps groups of records together."""

from typing import Annotated
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

_ARRAY_VALIDATOR = PlainValidator(lambda values: np.asarray(values))

Floats = Annotated[NDArray[np.float64], _ARRAY_VALIDATOR]
Ints = Annotated[NDArray[np.int64], _ARRAY_VALIDATOR]
Bools = Annotated[NDArray[np.bool_], _ARRAY_VALIDATOR]


def create_rng(seed: int, label: str) -> np.random.Generator:
    """Return an independent generator for each `label`, so that one step's draws never affect another's.

    The label is part of the seed: changing it changes the results.
    """
    return np.random.default_rng([seed, crc32(label.encode())])


def assign_group_folds(group_ids: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return a random fold index for each record, which is the same for all records of a group."""
    unique_ids, group_indices = np.unique(group_ids, return_inverse=True)
    return rng.permutation(len(unique_ids))[group_indices] % fold_count


def sample_groups(group_ids: Ints, record_count: int, rng: np.random.Generator) -> Bools:
    """Return a mask of the records in a random sample of whole groups, with about `record_count` records in total."""
    unique_ids, group_indices, group_sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    return select_first_groups(rng.permutation(len(unique_ids)), group_sizes, record_count)[group_indices]


def select_first_groups(order: Ints, group_sizes: Ints, record_count: int) -> Bools:
    """Return a mask of the groups that come first in `order` and contain about `record_count` records in total."""
    mask = np.zeros(len(group_sizes), dtype=bool)
    mask[order] = np.cumsum(group_sizes[order]) - group_sizes[order] / 2 < record_count
    return mask
