"""Searching for hyperparameters that leak less on half of the records, and confirming the best on the other half."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.auditing.arms.comparison import score_arm
from modelassay.auditing.arms.runner import ArmRunner
from modelassay.auditing.check_runner import CheckRunner
from modelassay.auditing.outputs import AuditOutputs, CheckOutputs
from modelassay.auditing.report.defences import Candidate, Suggestion
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.utility.metrics import compute_utility_values
from modelassay.core.arrays import Ints, assign_group_folds, create_rng
from modelassay.core.errors import InputError
from modelassay.data.splits import MIN_RECORD_COUNT, Split, Splits
from modelassay.defences.arms import describe_arm
from modelassay.defences.candidates import Hyperparameters, list_candidates
from modelassay.defences.config import BASELINE, ArmConfig
from modelassay.hardening import HardeningConfig
from modelassay.models.base import Target
from modelassay.stats.limits import DIFFICULT_AUC

SUGGESTED_ARM = "suggested"
DEFAULT_MARGIN = 0.01

_SEARCH_CONFIG = MembershipConfig(references=6, max_records=5000)
_MAX_FULL_AUDITS = 2
_MIN_SPLIT_SIZE = 5 * MIN_RECORD_COUNT
_MIN_PREDICTION_FRACTION = 0.25
"""The fraction of the audited model's predictions of each class that a candidate must keep."""


def require_candidates(runner: CheckRunner) -> list[Hyperparameters]:
    """Return the hyperparameters to try; raise InputError if there are none, or too few records to halve."""
    target, splits = runner.inputs.target, runner.splits
    if not (candidates := list_candidates(target.trainer)):
        raise InputError(
            f"--suggest knows no settings to try for this model ({target.description}). It needs a common "
            "scikit-learn, XGBoost or LightGBM estimator, or a torch module with a declared recipe. Try [arms] instead."
        )
    if (size := min(split.is_distinct.sum() for split in (splits.members, splits.non_members))) < _MIN_SPLIT_SIZE:
        raise InputError(
            f"--suggest halves the records, so it needs at least {_MIN_SPLIT_SIZE} audited members and as many "
            f"non-members; the smaller split has {size}."
        )
    return candidates


def suggest_hyperparameters(arm_runner: ArmRunner, baseline: AuditOutputs, shared_outputs: CheckOutputs) -> Suggestion:
    """Propose the hyperparameters with the highest Pr-2 score, if they leak less and do not lower that score.

    Args:
        arm_runner: The model, its records and its plan.
        baseline: The outputs of the checks on the audited model.
        shared_outputs: Those of them that are not repeated for a candidate.
    """
    runner, config = arm_runner.runner, arm_runner.runner.config
    margin = DEFAULT_MARGIN if config.comparison.margin is None else config.comparison.margin
    development, held_out = _split_in_halves(runner.splits, config.seed)
    search = _Search(arm_runner, baseline, shared_outputs, margin)
    candidates = [search.evaluate_candidate(params, development) for params in require_candidates(runner)]
    current = score_arm(config, None, baseline)
    ranked = sorted((candidate for candidate in candidates if candidate.auc), key=search.rank_candidate, reverse=True)
    for candidate in ranked[:_MAX_FULL_AUDITS]:
        arm = ArmConfig(params=candidate.params)
        # This is the audit that the retrained model will get, so the predicted level is the one that it gets.
        predicted = score_arm(config, None, search.run_checks(runner, arm_runner.train_arm(SUGGESTED_ARM, arm)))
        if predicted.tested_score < current.tested_score:
            reason = f"it lowers the Pr-2 score from {current.tested_score:.2f} to {predicted.tested_score:.2f}"
            candidates[candidates.index(candidate)] = candidate.model_copy(update={"rejected_because": reason})
            continue
        comparison = config.comparison.model_copy(update={"margin": margin, "effect": "membership"})
        confirmation_config = config.model_copy(update={"arms": {SUGGESTED_ARM: arm}, "comparison": comparison})
        confirming = replace(arm_runner, runner=replace(runner, config=confirmation_config, splits=held_out))
        _, confirmation = confirming.compare_arms(shared_outputs, {BASELINE: current, SUGGESTED_ARM: predicted})
        return Suggestion(margin=margin, tried=candidates, params=candidate.params, confirmation=confirmation)
    return Suggestion(margin=margin, tried=candidates)


@dataclass(frozen=True)
class _Search:
    arm_runner: ArmRunner
    baseline: AuditOutputs
    shared_outputs: CheckOutputs
    margin: float

    def run_checks(self, runner: CheckRunner, target: Target) -> AuditOutputs:
        serving = self.arm_runner.build_serving(BASELINE, HardeningConfig())
        return runner.run_checks(target, [serving], self.shared_outputs)[0]

    def evaluate_candidate(self, params: Hyperparameters, splits: Splits) -> Candidate:
        """A candidate that costs too much utility is not attacked."""
        arm, runner = ArmConfig(params=params), self.arm_runner.runner
        with runner.executor.progress(f"Evaluating {describe_arm(arm)}", 1):
            target = self.arm_runner.train_arm(describe_arm(arm), arm)
            baseline, evaluated = self.baseline.evaluated_target, runner.get_evaluated_target(target)
            assert baseline and evaluated
            baseline_utility, utility = (
                compute_utility_values(runner.utility_metric, model, splits.non_members.records).mean()
                for model in (baseline, evaluated)
            )
        loss = float(baseline_utility - utility)
        if loss > self.margin:
            return Candidate(params=params, loss=loss, rejected_because="it costs more utility than the margin")
        if (label := _find_dropped_class(baseline, evaluated, runner.splits)) is not None:
            return Candidate(
                params=params, loss=loss, rejected_because=f"it hardly predicts the class {label} any more"
            )
        search_config = runner.config.model_copy(update={"membership": _SEARCH_CONFIG})
        outputs = self.run_checks(replace(runner, config=search_config, splits=splits), target)
        rubric, auc = score_arm(runner.config, None, outputs), outputs.by_check["membership"].result.auc
        return Candidate(
            params=params, loss=loss, auc=auc, score=rubric.tested_score, inference_level=rubric.inference.level
        )

    def rank_candidate(self, candidate: Candidate) -> tuple[float, float, bool, float]:
        assert candidate.auc and candidate.score is not None
        # A candidate that used the whole margin here would exceed it on other records half of the time.
        is_cheap = candidate.loss <= self.margin / 2 and (candidate.auc.high or 1) < DIFFICULT_AUC
        return candidate.score, candidate.inference_level or 0, is_cheap, -(candidate.auc.value or 1)


def _find_dropped_class(baseline: Target, candidate: Target, splits: Splits) -> object:
    """Return a class that `baseline` predicts and `candidate` hardly does, which a ranking metric cannot show."""
    if not (classes := splits.members.records.spec.classes):
        return None

    def count_predictions(model: Target, split: Split) -> Ints:
        return np.bincount(model.predict_labels(split.records), minlength=len(classes))

    test_counts = count_predictions(candidate, splits.non_members)
    is_rare = test_counts < _MIN_PREDICTION_FRACTION * count_predictions(baseline, splits.non_members)
    is_absent = test_counts + count_predictions(candidate, splits.members) == 0
    is_dropped = is_rare | (is_absent & (count_predictions(baseline, splits.members) > 0))
    return classes[is_dropped.argmax()] if is_dropped.any() else None


def _split_in_halves(splits: Splits, seed: int) -> list[Splits]:
    """Return two `Splits` that each audit their own half of the records. Both train on all the members."""
    rng = create_rng(seed, "suggestion")
    member_folds = assign_group_folds(splits.members.group_ids, 2, rng)
    non_member_folds = assign_group_folds(splits.non_members.group_ids, 2, rng)
    halves = []
    for half in (0, 1):
        if resplit := splits.resplit_members:
            resplit_folds = assign_group_folds(resplit.group_ids, 2, create_rng(seed, "suggestion resplit"))
            resplit = replace(resplit, is_distinct=resplit.is_distinct & (resplit_folds == half))
        members = replace(splits.members, is_distinct=splits.members.is_distinct & (member_folds == half))
        non_members = splits.non_members.select_rows(non_member_folds == half)
        halves.append(replace(splits, members=members, non_members=non_members, resplit_members=resplit))
    return halves
