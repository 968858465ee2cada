"""Detecting a holdout whose distribution differs from the members', and correcting it by reweighting."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.checks.boosters import build_booster
from modelassay.checks.membership.diagnostics import is_above_chance, is_different_from_chance
from modelassay.checks.membership.sample import AuditSample
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.core.frozen import Diagnostic
from modelassay.data.featurization import Featurizer
from modelassay.data.oversampling import find_synthetic_records
from modelassay.data.records import Records, concatenate_records
from modelassay.data.splits import MIN_RECORD_COUNT, Split, Splits
from modelassay.stats.roc import Roc
from modelassay.training.base import Trainer
from modelassay.training.search import TrainerSearch

RESPLIT_NOTE = (
    "Membership was therefore measured on models that were retrained on random 80% subsets of the members. "
    "That measures the training recipe on these records."
)
PROXY_RESPLIT_NOTE = (
    "The model's trainer is unknown, so both this finding and the metrics come from proxy models, and misread inputs "
    "can cause the same. Check their scale, and pass a recipe or --train."
)
TRAINED_HOLDOUT_DIAGNOSTIC = Diagnostic(
    id="holdout_trained_on",
    name="holdout",
    passed=False,
    understates=True,
    message=(
        "The model's predictions on non-members resemble those on training records. It was probably trained on some "
        "or all of them, as after a final refit on all data, or on many records that are not among the members. "
        f"{RESPLIT_NOTE} Pass every training record as --members, and omit --non-members if no other record remains."
    ),
)
SUSPECT_HOLDOUT_DIAGNOSTIC = Diagnostic(
    id="holdout_suspect",
    name="holdout",
    passed=False,
    understates=True,
    message=(
        "The model's predictions on many non-members resemble those on training records. Either it was trained on "
        "some of them, or the recipe differs from the model's. Check both."
    ),
)
UNTESTED_BASE_DIAGNOSTIC = Diagnostic(
    name="base model",
    passed=False,
    understates=True,
    message=(
        "The retrained models all start from the same base model, so whatever it learned from the members is not "
        "measured. A random test set (--non-members) would test the model itself."
    ),
)

_MIN_LABEL_EFFECT = 0.03
_MAX_SHIFT_RECORDS = 10_000
_MAX_PROPENSITY_RECORDS = 50_000
_PROPENSITY_FOLD_COUNT = 3
_MIN_MEMBER_COVERAGE = 0.85
_MIN_EFFECTIVE_SIZE = 5 * MIN_RECORD_COUNT
_MAX_DISTANCE_FRACTION = 0.85
_MATERIAL_DUPLICATE_FRACTION = 0.1


@dataclass(frozen=True, kw_only=True)
class ShiftTest:
    """A classifier two-sample test: whether members differ from non-members without any access to the model.

    The classifier is trained on the records whose entry in `halves` is 0, and evaluated on the others.
    """

    records: Records
    is_member: Bools
    group_ids: Ints
    halves: Ints

    def classify_splits(self, *, with_label: bool) -> Roc:
        """Return the classifier's ROC curve. With `with_label`, the label is one of its features."""
        is_training, is_test = self.halves == 0, self.halves == 1
        features = Featurizer(self.records, with_label=with_label)(self.records)
        model = build_booster(20, 0.3, categorical=features.categorical_mask)
        model.fit(features.ordinal_matrix[is_training], self.is_member[is_training])
        scores = model.decision_function(features.ordinal_matrix[is_test])
        return Roc(scores, self.is_member[is_test], self.group_ids[is_test])

    def check_shift(self) -> Diagnostic:
        """Fail if the classifier distinguishes the splits."""
        roc = self.classify_splits(with_label=True)
        is_shifted, auc = is_above_chance(roc), roc.compute_auc()
        message = f"Without the model, members cannot be distinguished from non-members (AUC {auc:.2f})."
        if is_shifted:
            message = (
                f"The members and non-members differ even without the model (AUC {auc:.2f}), as after a split by time "
                "or source, so comparing them would confound that distribution shift with leakage."
            )
        return Diagnostic(name="shift", passed=not is_shifted, message=message)


class OversamplingRemoval(NamedTuple):
    """The members without the records that oversampling added, and the diagnostic that reports it."""

    members: Split
    diagnostic: Diagnostic


def check_holdout_shift(sample: AuditSample, seed: int) -> Diagnostic:
    """Fail if the distributions of the sample's members and non-members differ."""
    return _build_shift_test(sample, seed).check_shift()


def check_label_leakage(sample: AuditSample, target_outputs: Floats, seed: int) -> list[Diagnostic]:
    """Return a failure if the shift is in how well the features predict the label, which a resplit would hide.

    Args:
        sample: Members and non-members that failed the shift test.
        target_outputs: For each record, the probability of its true class or the residual, in column 0.
        seed: The plan's seed.
    """
    records, outputs = sample.records, target_outputs[:, 0]
    scores = pd.Series(outputs).groupby(records.labels).rank(pct=True) if records.spec.classes else -np.abs(outputs)
    loss_roc = sample.build_roc(np.asarray(scores, dtype=np.float64))
    loss_auc = loss_roc.compute_auc()
    if loss_auc < 0.5 + _MIN_LABEL_EFFECT or not is_different_from_chance(loss_roc):
        return []
    shift_test = _build_shift_test(sample, seed)
    labelled_roc = shift_test.classify_splits(with_label=True)
    unlabelled_roc = shift_test.classify_splits(with_label=False)
    label_effect = labelled_roc.compute_auc() - unlabelled_roc.compute_auc()
    if label_effect < max(_MIN_LABEL_EFFECT, 2 * labelled_roc.compute_auc_standard_error(unlabelled_roc)):
        return []
    message = (
        f"The features predict the label better for the members than for the non-members (AUC {loss_auc:.2f} from the "
        "loss alone). Unless that is concept drift, a step outside the model, such as target encoding, was fitted on "
        "the members' labels, and the metrics omit its leakage. Pass the raw records, and move that step into the "
        "model's Pipeline or into --train."
    )
    return [Diagnostic(id="label_leakage", name="preprocessing", passed=False, message=message, understates=True)]


def remove_oversampling(members: Split, *, has_holdout: bool) -> OversamplingRemoval | None:
    """Remove the synthetic members or, with a holdout, the duplicates that balance the classes; None if none exist."""
    records = members.records
    if not records.spec.classes:
        return None
    if (is_synthetic := find_synthetic_records(records)).any():
        message = (
            f"{is_synthetic.sum():,} members are synthetic: each interpolates two records of its class, as in SMOTE. "
            "They were excluded, but some may remain and hide the leakage of the real records. Pass the records before "
            "oversampling as --members, and move the oversampling into the model's Pipeline or into --train."
        )
        return OversamplingRemoval(
            members.select_rows(~is_synthetic),
            Diagnostic(id="synthetic_members", name="oversampling", passed=False, message=message, understates=True),
        )
    is_duplicate = np.ones(len(records), dtype=bool)
    is_duplicate[np.unique(records.fingerprints, return_index=True)[1]] = False
    class_counts = np.bincount(records.labels)
    is_present = class_counts > 0
    duplicate_fractions = np.bincount(records.labels, is_duplicate)[is_present] / class_counts[is_present]
    is_balanced = class_counts[is_present].min() > 0.95 * class_counts.max()
    if not (has_holdout and is_balanced and np.ptp(duplicate_fractions) > _MATERIAL_DUPLICATE_FRACTION):
        return None
    message = (
        f"{is_duplicate.sum():,} members are duplicates of other members, as after random oversampling. Each record "
        "was audited once."
    )
    return OversamplingRemoval(
        members.select_rows(~is_duplicate),
        Diagnostic(id="repeated_members", name="oversampling", passed=False, message=message),
    )


def is_holdout_trained_on(search: TrainerSearch, trainer: Trainer, splits: Splits) -> bool:
    """Return whether a refit on both splits is much closer to the target on the non-members than one on the members."""

    def measure_refit_distance(training_set: Records) -> float:
        return search.measure_distance(search.refit_trainer(trainer, training_set), mask=~search.is_member)

    distance_with_holdout = measure_refit_distance(concatenate_records([search.members, splits.non_members.records]))
    return distance_with_holdout < _MAX_DISTANCE_FRACTION * measure_refit_distance(search.members)


def reweight_splits(splits: Splits, seed: int) -> Splits | None:
    """Resample the non-members by their cross-fitted propensity odds; None if the splits overlap too little.

    Rejection sampling applies the weights, so the reference models train on the corrected records too. The few
    members whose odds exceed the cap are subsampled in proportion, which makes both distributions equal.
    """
    rng = create_rng(seed, "reweighting")
    records = concatenate_records([splits.members.records, splits.non_members.records])
    group_ids = np.concatenate([splits.members.group_ids, splits.non_members.group_ids])
    is_member = np.arange(len(records)) < len(splits.members.records)
    odds = _estimate_propensity_odds(records, is_member, group_ids, rng)
    candidate_caps = np.quantile(odds[is_member], np.linspace(0.05, 1, 20))
    cap = next(cap for cap in candidate_caps if np.minimum(1, cap / odds[is_member]).mean() >= _MIN_MEMBER_COVERAGE)
    is_accepted: Bools = rng.random(group_ids.max() + 1)[group_ids] < np.where(is_member, cap / odds, odds / cap)
    members = replace(splits.members, is_distinct=splits.members.is_distinct & is_accepted[is_member])
    non_members = splits.non_members.select_rows(is_accepted[~is_member])
    if len(np.unique(non_members.group_ids[non_members.is_distinct])) < _MIN_EFFECTIVE_SIZE:
        return None
    return replace(splits, members=members, non_members=non_members)


def _estimate_propensity_odds(records: Records, is_member: Bools, group_ids: Ints, rng: np.random.Generator) -> Floats:
    """Return each record's odds of being a member, from a classifier that was trained on the other folds."""
    features = Featurizer(records, with_label=True)(records)
    folds = assign_group_folds(group_ids, _PROPENSITY_FOLD_COUNT, rng)
    is_sampled = sample_groups(group_ids, _MAX_PROPENSITY_RECORDS, rng)
    log_odds = np.empty(len(records))
    for fold in range(_PROPENSITY_FOLD_COUNT):
        is_training = (folds != fold) & is_sampled
        model = build_booster(60, 0.1, max_leaf_count=6, categorical=features.categorical_mask)
        model.fit(features.ordinal_matrix[is_training], is_member[is_training])
        log_odds[folds == fold] = model.decision_function(features.ordinal_matrix[folds == fold])
    return np.exp(log_odds.clip(-20, 20))


def _build_shift_test(sample: AuditSample, seed: int) -> ShiftTest:
    rng = create_rng(seed, "shift")
    halves = sample.assign_folds(2, rng)
    mask = sample_groups(sample.group_ids, _MAX_SHIFT_RECORDS, rng)
    return ShiftTest(
        records=sample.records.select_rows(mask),
        is_member=sample.is_member[mask],
        group_ids=sample.group_ids[mask],
        halves=halves[mask],
    )
