"""Rejecting a black-box target whose predictions are unrelated to the label."""

import numpy as np

from modelassay.core.arrays import Floats, assign_group_folds, create_rng
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.base import Target
from modelassay.stats.roc import compute_macro_auc
from modelassay.training.proxies import ProxyTrainer

_MAX_RECORD_COUNT = 2000
_MAX_CHANCE_SKILL = 0.2
_MIN_PROXY_SKILL, _MIN_SKILL_FRACTION = 0.25, 0.25
_MAX_SCALE_RATIO = 3


def validate_target_skill(target: Target, members: Records, seed: int) -> None:
    """Raise InputError if the target is at chance on its members while proxy models learn their labels."""
    rng = create_rng(seed, "target skill")
    records = members.select_rows(np.sort(rng.permutation(len(members))[:_MAX_RECORD_COUNT]))
    if (skill := _compute_skill(target.predict_scores(records), records)) > _MAX_CHANCE_SKILL:
        return
    group_ids = np.unique(records.fingerprints, return_inverse=True)[1]
    is_test = assign_group_folds(group_ids, 3, rng) == 0
    training_set, test_set = records.select_rows(~is_test), records.select_rows(is_test)
    proxy_skill = 0.0
    for family in ("linear", "forest"):
        scores = ProxyTrainer(family).fit(training_set, seed).predict_scores(test_set)
        if target.output_type == "labels":
            scores = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        proxy_skill = max(proxy_skill, _compute_skill(scores, test_set))
    if proxy_skill > max(_MIN_PROXY_SKILL, 4 / np.sqrt(len(test_set))) and skill < _MIN_SKILL_FRACTION * proxy_skill:
        raise InputError(
            f"The model does not fit the members: its skill score on them is {skill:.2f} (0 is random guessing, 1 is "
            f"perfect), while simple models reach {proxy_skill:.2f} on held-out records. Check that it returns one "
            "score for each class in sorted order, or values in the label's unit, and that it receives the columns "
            "that it was trained on."
        )


def _compute_skill(scores: Floats, records: Records) -> float:
    """Return the skill score: 2 AUC - 1 for a classifier; for a regressor the correlation, or 0 for a wrong unit."""
    if records.spec.classes:
        return 2 * compute_macro_auc(scores, records.labels) - 1
    if scores.std() == 0 or records.labels.std() == 0:
        return 0.0
    is_worse_than_constant = np.square(scores - records.labels).mean() > 1.1 * records.labels.var()
    if is_worse_than_constant and abs(np.log(scores.std() / records.labels.std())) > np.log(_MAX_SCALE_RATIO):
        return 0.0
    return float(np.corrcoef(scores, records.labels)[0, 1])
