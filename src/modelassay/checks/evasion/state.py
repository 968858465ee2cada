"""The best perturbation found so far for each record, which successive attacks improve."""

from collections.abc import Sequence

import numpy as np

from modelassay.checks.evasion.spaces.base import Perturbation, PerturbationSpace
from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records
from modelassay.models.base import Target


def compute_margins(logits: Floats, labels: Ints) -> Floats:
    """Return each record's true-class logit minus the highest logit of any other class."""
    is_true_class = np.eye(logits.shape[1], dtype=bool)[labels]
    return np.asarray(logits[is_true_class] - np.where(is_true_class, -np.inf, logits).max(axis=1))


class AttackState:
    """The progress of the attacks on one batch of correctly classified records.

    Attributes:
        target: The attacked model.
        records: The unperturbed records.
        spaces: The perturbation spaces, with the numeric one first if there is one.
        perturbations: For each space, every record's best perturbation.
        is_evaded: Whether the target itself, rather than a surrogate, has misclassified a perturbed record.
        query_counts: The number of perturbed versions of each record that were queried.
    """

    def __init__(self, target: Target, records: Records, spaces: Sequence[PerturbationSpace]) -> None:
        self.target, self.records, self.spaces = target, records, spaces
        self.perturbations = [space.create_identity(len(records)) for space in spaces]
        self.is_evaded = np.zeros(len(records), dtype=bool)
        self.query_counts = np.zeros(len(records), dtype=np.int64)
        self._best_margins = self._query_margins(records)

    @property
    def active_indices(self) -> Ints:
        """The records that have no adversarial example yet."""
        return np.flatnonzero(~self.is_evaded)

    def apply_perturbations(self, record_indices: Ints, perturbations: Sequence[Perturbation]) -> Records:
        """Return the records at `record_indices`, with one perturbation from each space applied."""
        records = self.records.select_rows(record_indices)
        for space, perturbation in zip(self.spaces, perturbations, strict=True):
            records = space.apply_perturbation(records, perturbation)
        return records

    def evaluate_candidates(self, record_indices: Ints, perturbations: Sequence[Perturbation]) -> None:
        """Query the target, and keep each record's lowest-margin candidate. Ties are accepted, to cross plateaus.

        Args:
            record_indices: The record of each candidate. A record may have several.
            perturbations: For each space, one row per candidate.
        """
        candidates = self.apply_perturbations(record_indices, perturbations)
        margins = self._query_margins(candidates)
        np.add.at(self.query_counts, record_indices, 1)
        order = np.lexsort((margins, record_indices))
        best_indices = order[np.unique(record_indices[order], return_index=True)[1]]
        accepted_indices = best_indices[margins[best_indices] <= self._best_margins[record_indices[best_indices]]]
        updated_rows = record_indices[accepted_indices]
        improved_indices = accepted_indices[margins[accepted_indices] < self._best_margins[updated_rows]]
        for best_perturbation, perturbation in zip(self.perturbations, perturbations, strict=True):
            best_perturbation[updated_rows] = perturbation[accepted_indices]
        self._best_margins[updated_rows] = margins[accepted_indices]
        if len(improved_indices):  # the model's decision threshold determines success, not the sign of the margin
            predictions = self.target.predict_labels(candidates.select_rows(improved_indices))
            self.is_evaded[record_indices[improved_indices]] = predictions != candidates.labels[improved_indices]

    def evaluate_numeric_candidates(self, record_indices: Ints, perturbation: Floats) -> None:
        """Evaluate perturbations of the numeric space, combined with the best so far from the other spaces."""
        other_perturbations = [best[record_indices] for best in self.perturbations[1:]]
        self.evaluate_candidates(record_indices, [perturbation, *other_perturbations])

    def _query_margins(self, records: Records) -> Floats:
        return compute_margins(np.log(self.target.predict_scores(records) + np.finfo(float).tiny), records.labels)
