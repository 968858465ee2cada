"""Label flipping: relabelling some training records of one class as another."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.features import get_class_index
from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.core.errors import InputError
from modelassay.data.records import Records


@dataclass(frozen=True, kw_only=True)
class LabelFlip:
    """A label flipping attack.

    Attributes:
        source_class: The index of the true class.
        target_class: The index of the class that replaces it.
        uses_file_order: Whether the first records of the class are flipped, rather than random ones.
    """

    source_class: int
    target_class: int
    uses_file_order: bool


def select_label_flip(config: PoisoningConfig, members: Records) -> LabelFlip:
    """Return the plan's flip; by default from the smallest class to the largest, as when fraud is labelled normal."""
    labels, counts = np.unique(members.labels, return_counts=True)
    classes_by_size: list[int] = labels[np.argsort(-counts, kind="stable")].tolist()
    source_class = target_class = None
    if config.flip_from is not None:
        source_class = get_class_index(members, config.flip_from, source="poisoning.flip_from")
    if config.flip_to is not None:
        target_class = get_class_index(members, config.flip_to, source="poisoning.flip_to")
    source_candidates = [label for label in classes_by_size if label != target_class and source_class in (None, label)]
    if not source_candidates or len(labels) < 2:
        raise InputError(
            "Label flipping needs members of the class poisoning.flip_from, and a different class as poisoning.flip_to."
        )
    source_class = source_candidates[-1]
    if target_class is None:
        target_class = next(label for label in classes_by_size if label != source_class)
    return LabelFlip(source_class=source_class, target_class=target_class, uses_file_order=config.flip_order == "first")


def flip_labels(records: Records, flip: LabelFlip, flip_count: int, rng: np.random.Generator) -> Records:
    """Return a copy of `records` in which `flip_count` records of the source class have the target class."""
    indices, labels = np.flatnonzero(records.labels == flip.source_class), records.labels.copy()
    if not flip.uses_file_order:
        indices = rng.permutation(indices)
    labels[indices[:flip_count]] = flip.target_class
    return replace(records, labels=labels)
