"""Running every attack on the outputs of the target and its reference models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelassay.checks.membership.classifier import (
    ClassifierScores,
    combine_scores,
    compute_classifier_scores,
    select_default_attack,
)
from modelassay.checks.membership.design import AttackDesign
from modelassay.checks.membership.diagnostics import (
    check_expected_leak,
    check_null_control,
    check_secondary_outputs,
    check_swapped_splits,
)
from modelassay.checks.membership.fidelity import check_leak_direction
from modelassay.checks.membership.outputs import build_output_attacks
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.result import HIGH_CONFIDENCE_FPR, STRICT_FPR, Basis, MembershipResult
from modelassay.checks.membership.slices import check_unmeasured_slices, partition_slices
from modelassay.checks.membership.statistics import AttackStatistics, calibrate_statistics
from modelassay.checks.membership.summary import summarize_attacks
from modelassay.checks.membership.supervised import compute_supervised_scores, list_difference_features
from modelassay.checks.membership.trainers import describe_trainer
from modelassay.checks.membership.tuning import tune_statistics
from modelassay.core.arrays import Bools, Floats
from modelassay.core.frozen import Diagnostic
from modelassay.stats.limits import DIFFICULT_AUC
from modelassay.stats.roc import Roc
from modelassay.training.base import Trainer
from modelassay.training.executor import Executor
from modelassay.training.proxies import ProxyTrainer
from modelassay.training.search import get_calibration_groups


@dataclass(frozen=True, kw_only=True)
class MembershipOutcome:
    """Everything that membership inference produces for one defence arm.

    Attributes:
        result: The metrics.
        diagnostics: The tests of the method.
        record_risk: Each audited record's risk; None if the metrics are withheld.
        selected_roc: The scores that give `result.auc`, by which defence arms are paired.
        trainer: What trained the reference models, if there were enough of them to test it.
    """

    result: MembershipResult
    diagnostics: Sequence[Diagnostic]
    record_risk: pd.DataFrame | None = None
    selected_roc: Roc | None = None
    trainer: Trainer | None = None


@dataclass(frozen=True, kw_only=True)
class ReferenceModels:
    """The reference models of one trainer.

    Attributes:
        trainer: What trained them.
        outputs: The outputs of the attacked model (row 0) and of each reference model.
        is_calibrated: Whether the target's statistics are mapped to their scale before the comparison.
        is_reduced: Whether they are ensembles with fewer trees than the target.
    """

    trainer: Trainer
    outputs: Floats
    is_calibrated: bool = False
    is_reduced: bool = False

    @property
    def proxy_family(self) -> str | None:
        """The model family if they are proxies, and otherwise None."""
        return self.trainer.family if isinstance(self.trainer, ProxyTrainer) else None

    @property
    def is_proxy(self) -> bool:
        """Whether they were trained by a proxy of the target's trainer."""
        return self.proxy_family is not None


@dataclass(frozen=True, kw_only=True)
class Evaluator(ABC):
    """Computes the attacks' scores, metrics and diagnostics from one set of reference models."""

    design: AttackDesign
    basis: Basis
    sensitive_columns: Sequence[str]
    executor: Executor
    student_features: Sequence[Floats] = ()

    def evaluate_views(self, diagnostics: Sequence[Diagnostic]) -> list[MembershipOutcome]:
        """Return one outcome for each defence arm of the design. Each outcome starts with `diagnostics`."""
        queries, outputs, records = self.design.queries, self._get_outputs(), self.design.sample.records
        label_only_scores = {}
        if label_statistics := queries.compute_label_statistics(outputs, records):
            label_only_scores["label_only"] = self._compute_label_only_scores(label_statistics)
        return [
            self._evaluate_view(
                queries.compute_statistics(outputs, records, view.hardening),
                label_only_scores if view.uses_label_only_attack else {},
                diagnostics,
            )
            for view in queries.views
        ]

    @abstractmethod
    def _get_outputs(self) -> Floats: ...

    @abstractmethod
    def _compute_label_only_scores(self, statistics: AttackStatistics) -> Floats: ...

    @abstractmethod
    def _evaluate_view(
        self, statistics: AttackStatistics, label_only_scores: Mapping[str, Floats], diagnostics: Sequence[Diagnostic]
    ) -> MembershipOutcome: ...


@dataclass(frozen=True, kw_only=True)
class AttackEvaluator(Evaluator):
    """Runs every attack, and tests them on the reference models as pseudo-targets."""

    references: ReferenceModels

    def _get_outputs(self) -> Floats:
        return self.references.outputs

    def _compute_label_only_scores(self, statistics: AttackStatistics) -> Floats:
        return self._compute_classifier_scores(statistics).target_scores

    def _evaluate_view(
        self, statistics: AttackStatistics, label_only_scores: Mapping[str, Floats], diagnostics: Sequence[Diagnostic]
    ) -> MembershipOutcome:
        sample, masks = self.design.sample, self.design.training_masks
        calibrated = statistics
        if self.references.is_calibrated:
            calibrated = calibrate_statistics(statistics, get_calibration_groups(sample.records))
        calibrated = tune_statistics(calibrated, masks, sample.records.labels)
        classifier_scores = self._compute_classifier_scores(calibrated)
        scores = {
            **_compute_reference_attack_scores(calibrated, classifier_scores, masks),
            **label_only_scores,
            **get_threshold_attack_scores(statistics),
        }
        if self.student_features:
            columns = [scores["learned"], *list_difference_features(calibrated, masks), *self.student_features]
            scores["supervised"] = compute_supervised_scores(
                columns, sample.is_member, halves=self.design.classifier_halves, executor=self.executor
            )
        attacks = {name: sample.build_roc(values) for name, values in scores.items()}
        summary = summarize_attacks(
            attacks,
            sample,
            folds=self.design.selection_folds,
            sensitive_columns=self.sensitive_columns,
            reference_model_count=len(masks),
            output_attacks=build_output_attacks(calibrated, masks, sample),
        )
        reference_scores = classifier_scores.reference_scores
        result = summary.result.model_copy(
            update={
                "basis": self.basis,
                "stand_in": self.references.proxy_family,
                "trainer": describe_trainer(self.references.trainer),
                "light_references": self.references.is_reduced,
                "retraining_spread": _compute_retraining_deviations(reference_scores, masks),
            }
        )

        direction_failures = check_leak_direction(statistics, masks)
        diagnostics = [*diagnostics, *self._check_small_slices(result, reference_scores), *direction_failures]
        diagnostics += check_secondary_outputs(statistics, len(self.design.queries.secondary_outputs))
        record_risk = summary.record_risk
        if self.basis == "resplit":  # its splits are random by construction, and its non-members are copies of members
            record_risk = record_risk[record_risk["side"] == "member"]
        else:
            if not direction_failures:
                diagnostics.append(check_swapped_splits(attacks["loss"], attacks["base"]))
            reference_roc = Roc(reference_scores[0], masks[0], sample.group_ids)
            diagnostics.append(check_null_control(sample.build_roc(reference_scores[0])))
            diagnostics.append(check_expected_leak(reference_roc, result.auc, is_proxy=self.references.is_proxy))
        return MembershipOutcome(
            result=result,
            diagnostics=diagnostics,
            record_risk=record_risk,
            selected_roc=summary.selected_roc,
            trainer=self.references.trainer,
        )

    def _compute_classifier_scores(self, statistics: AttackStatistics) -> ClassifierScores:
        return compute_classifier_scores(
            statistics, self.design.training_masks, halves=self.design.classifier_halves, executor=self.executor
        )

    def _check_small_slices(self, result: MembershipResult, reference_scores: Floats) -> list[Diagnostic]:
        is_exposed = result.worst_slice is not None and result.worst_slice.exposure == "confirmed"
        if is_exposed or (result.auc.value or 0) >= DIFFICULT_AUC:  # the level is already capped
            return []
        sample = self.design.sample
        slices = partition_slices(sample, self.sensitive_columns).unmeasurable
        return check_unmeasured_slices(
            slices,
            reference_scores=reference_scores,
            training_masks=self.design.training_masks,
            group_ids=sample.group_ids,
        )


def _compute_reference_attack_scores(
    statistics: AttackStatistics, classifier_scores: ClassifierScores, training_masks: Bools
) -> dict[str, Floats]:
    """Return each reference-model attack's scores. The default attack, which the selection prefers, is first."""
    comparison = compare_target(statistics, training_masks)
    base_scores = comparison.compute_base_scores()
    scores = {
        "learned": classifier_scores.target_scores,
        "base": base_scores,
        "lira": comparison.compute_lira_scores(),
        "combined": combine_scores(classifier_scores.target_scores, base_scores),
    }
    default_name = select_default_attack(classifier_scores, training_masks)
    return {default_name: scores.pop(default_name), **scores}


def get_threshold_attack_scores(statistics: AttackStatistics) -> dict[str, Floats]:
    """Return the scores of the attacks that need no reference model, by name."""
    if statistics.components:
        return {"loss": np.sum([item.log_likelihood[0] for item in (statistics, *statistics.components)], axis=0)}
    if statistics.confidence is None:
        return {"loss": statistics.log_likelihood[0]}
    # Log-odds rank the records as the loss does, and also distinguish probabilities that round to 1.
    return {"loss": statistics.statistic[0], "confidence": statistics.confidence[0]}


def _compute_retraining_deviations(reference_scores: Floats, training_masks: Bools) -> dict[str, float]:
    """Return each metric's standard deviation across the reference models, each attacked as a pseudo-target."""
    rocs = [Roc(scores, mask) for scores, mask in zip(reference_scores, training_masks, strict=False)]
    metrics = [(roc.compute_auc(), roc.compute_tpr(HIGH_CONFIDENCE_FPR), roc.compute_tpr(STRICT_FPR)) for roc in rocs]
    deviations = np.std(metrics, axis=0, ddof=1).round(6).tolist()
    return dict(zip(("auc", "tpr_at_1pct_fpr", "tpr_at_0_1pct_fpr"), deviations, strict=True))
