"""Describing a model by its predictions on probe records. It fits a group better the more of it it was trained on."""

from dataclasses import dataclass

import numpy as np

from modelassay.core.arrays import Bools, Floats
from modelassay.data.records import Records
from modelassay.hardening import HardeningConfig, harden_batch
from modelassay.training.base import Predictor


@dataclass(frozen=True, kw_only=True)
class ProbeSet:
    """Records that no reference model is trained on.

    Attributes:
        records: The probes.
        counterfactuals: The same records, with the column changed to move each one into or out of the group.
        strata: Masks of the records by group membership and label, within which the statistics are averaged.
        hardening: The output transforms that apply to every model.
    """

    records: Records
    counterfactuals: Records
    strata: list[Bools]
    hardening: HardeningConfig

    def compute_model_features(self, model: Predictor) -> Floats:
        """Return one vector: each stratum's mean statistics, and their mean change on the counterfactuals."""
        statistics = self._compute_statistics(model, self.records)
        changes = self._compute_statistics(model, self.counterfactuals) - statistics
        features = np.hstack([statistics, changes, np.abs(changes)[:, :1]])
        return np.concatenate([features[mask].mean(axis=0) for mask in self.strata])

    def _compute_statistics(self, model: Predictor, records: Records) -> Floats:
        scores, labels = harden_batch(model.predict_scores(records), self.hardening), self.records.labels
        if scores.ndim == 1:
            return np.column_stack([scores, np.abs(scores - labels), np.square(scores - labels.mean())])
        true_class, top_class = scores[np.arange(len(scores)), labels], scores.max(axis=1)
        return np.column_stack([true_class, np.log(true_class + 0.01), top_class, np.log(1.01 - top_class)])


def build_probe_set(records: Records, is_in_group: Bools, *, column: str, hardening: HardeningConfig) -> ProbeSet:
    """Return the probes for the group that `column` defines. `is_in_group` has one entry for each of `records`."""
    donor_indices = np.where(is_in_group, (~is_in_group).argmax(), is_in_group.argmax())
    labels = records.labels
    label_mask = labels == np.bincount(labels).argmax() if records.spec.classes else labels > np.median(labels)
    strata = []
    for group_mask in (is_in_group, ~is_in_group):
        strata += [group_mask & label_mask, group_mask & ~label_mask, group_mask]
    return ProbeSet(
        records=records,
        counterfactuals=records.with_column(column, records.get_column(column).take(donor_indices)),
        strata=[mask for mask in strata if mask.any()],
        hardening=hardening,
    )
