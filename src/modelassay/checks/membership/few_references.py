"""Membership inference with supplied reference models, or with too few trained ones to test the attack on them.

A high score is as valid as any other. A low one is insufficient evidence, since nothing shows that the attack could
have found a leak.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from modelassay.checks.membership.config import MIN_VERIFIABLE_REFERENCE_COUNT, MembershipConfig
from modelassay.checks.membership.design import AttackDesign
from modelassay.checks.membership.diagnostics import (
    check_null_control,
    check_swapped_splits,
    is_different_from_chance,
)
from modelassay.checks.membership.evaluation import Evaluator, MembershipOutcome, get_threshold_attack_scores
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.result import SUPPLIED_REFERENCES_ID
from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.statistics import AttackStatistics, remove_class_bias
from modelassay.checks.membership.summary import summarize_attacks
from modelassay.checks.membership.supervised import (
    compute_mean_statistic,
    compute_supervised_scores,
    list_difference_features,
)
from modelassay.checks.membership.trainers import describe_trainer
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.models.base import Target
from modelassay.training.base import Predictor, Trainer
from modelassay.training.executor import Executor
from modelassay.training.proxies import ProxyTrainer

_SUPPLIED_TRAINER = "the user (reference_model)"
_INDEPENDENCE_HINT = (
    "Pass models that were trained like the audited one on other records, or on random subsets of the members and "
    "non-members together."
)


@dataclass(frozen=True, kw_only=True)
class FewReferences:
    """Reference models that cannot serve as pseudo-targets.

    Attributes:
        outputs: The outputs of the target (row 0) and of each reference model.
        trainer: What trained them; None if they were supplied, so that their training sets are unknown.
        diagnostics: The tests of these models.
    """

    outputs: Floats
    trainer: Trainer | None
    diagnostics: Sequence[Diagnostic]


def validate_resplit(target: Target, config: MembershipConfig) -> None:
    """Raise InputError if the plan limits retraining, which an audit without a usable holdout relies on."""
    if target.reference_models or config.has_few_references:
        setting = "reference_model" if target.reference_models else f"membership.references = {config.references}"
        raise InputError(
            f"{setting} needs non-members that share no record or person with the members. Pass such a test set with "
            "--non-members, or remove the setting so that the audit can retrain the model instead."
        )


def compute_few_reference_scores(
    statistics: AttackStatistics,
    training_masks: Bools | None,
    sample: AuditSample,
    *,
    halves: Ints,
    executor: Executor,
    student_features: Sequence[Floats] = (),
) -> dict[str, Floats]:
    """Return the scores of the attacks that need no pseudo-target, by name. The default attack is first."""
    masks = np.zeros(statistics.statistic[1:].shape, dtype=bool) if training_masks is None else training_masks
    base_scores = compare_target(statistics, masks).compute_base_scores()
    centered = remove_class_bias(statistics, sample.records.labels) if sample.records.spec.classes else statistics
    mean_statistic = compute_mean_statistic(centered)
    differences = mean_statistic[0] - mean_statistic[1:].mean(axis=0)
    columns = [base_scores, differences, *list_difference_features(statistics, training_masks), *student_features]
    supervised_scores = compute_supervised_scores(columns, sample.is_member, halves=halves, executor=executor)
    return {"supervised": supervised_scores, "base": base_scores, "difference": differences}


def build_few_references_diagnostic(count: int, *, is_supplied: bool) -> Diagnostic:
    """Return the failed diagnostic which states that a low score with these reference models is no evidence."""
    subject = f"{count} reference model{'s' if count > 1 else ''}"
    if is_supplied:
        cause = f"The attack used {subject} from reference_model, whose training records are unknown"
    else:
        cause = f"The attack used only {subject}"
    message = (
        f"{cause}, so it could not be tested on a model with known members. The leakage that it found is real, but "
        f"there may be more. A low score counts only with at least {MIN_VERIFIABLE_REFERENCE_COUNT} reference models "
        "that the audit trains."
    )
    diagnostic_id = SUPPLIED_REFERENCES_ID if is_supplied else "few_references"
    return Diagnostic(id=diagnostic_id, name="references", passed=False, message=message, understates=True)


def query_supplied_models(design: AttackDesign, models: Mapping[str, Predictor], executor: Executor) -> FewReferences:
    """Query the supplied models, and keep those that are independent of the split.

    A model that was trained on the members leaks as the target does, so comparing the two would cancel the leak.

    Raises:
        InputError: No model is independent of the split.
    """
    sample, target_outputs = design.sample, design.target_outputs
    usable_outputs, rejections = [], []
    with executor.progress("Querying the reference models", len(models)) as advance:
        for name, model in models.items():
            outputs = design.queries.query_model(model)
            statistics = design.queries.compute_statistics(np.array([target_outputs, outputs]), sample.records)
            roc = sample.build_roc(statistics.log_likelihood[1])
            if np.allclose(outputs[0], target_outputs[0], rtol=1e-4, atol=0):
                rejections.append(f"The reference model {name} is the audited model itself.")
            elif is_different_from_chance(roc):
                split = "members" if roc.compute_auc() > 0.5 else "non-members"
                rejections.append(
                    f"The reference model {name} was probably trained on the {split}: its own loss tells the splits "
                    f"apart (AUC {roc.compute_auc():.2f})."
                )
            else:
                usable_outputs.append(outputs)
            advance()
    if not usable_outputs:
        raise InputError(" ".join([*rejections, _INDEPENDENCE_HINT]))
    diagnostics = [
        Diagnostic(name="reference model", passed=False, message=f"{message} It was not used. {_INDEPENDENCE_HINT}")
        for message in rejections
    ]
    return FewReferences(outputs=np.array([target_outputs, *usable_outputs]), trainer=None, diagnostics=diagnostics)


@dataclass(frozen=True, kw_only=True)
class FewReferenceEvaluator(Evaluator):
    """Runs the attacks that need no pseudo-target."""

    references: FewReferences

    def _get_outputs(self) -> Floats:
        return self.references.outputs

    def _compute_label_only_scores(self, statistics: AttackStatistics) -> Floats:
        return self._compute_scores(statistics)["supervised"]

    def _evaluate_view(
        self, statistics: AttackStatistics, label_only_scores: Mapping[str, Floats], diagnostics: Sequence[Diagnostic]
    ) -> MembershipOutcome:
        sample, trainer, count = self.design.sample, self.references.trainer, len(self.references.outputs) - 1
        scores = {**self._compute_scores(statistics), **label_only_scores, **get_threshold_attack_scores(statistics)}
        attacks = {name: sample.build_roc(values) for name, values in scores.items()}
        summary = summarize_attacks(
            attacks,
            sample,
            folds=self.design.selection_folds,
            sensitive_columns=self.sensitive_columns,
            reference_model_count=count,
        )
        null_scores = compute_supervised_scores(
            list(statistics.statistic[1:]),
            sample.is_member,
            halves=self.design.classifier_halves,
            executor=self.executor,
        )
        diagnostics = [
            *diagnostics,
            *self.references.diagnostics,
            build_few_references_diagnostic(count, is_supplied=trainer is None),
            check_swapped_splits(attacks["loss"], attacks["difference"]),
            check_null_control(sample.build_roc(null_scores)),
        ]
        result = summary.result.model_copy(
            update={
                "basis": self.basis,
                "stand_in": trainer.family if isinstance(trainer, ProxyTrainer) else None,
                "trainer": describe_trainer(trainer) if trainer else _SUPPLIED_TRAINER,
            }
        )
        return MembershipOutcome(
            result=result, diagnostics=diagnostics, record_risk=summary.record_risk, selected_roc=summary.selected_roc
        )

    def _compute_scores(self, statistics: AttackStatistics) -> dict[str, Floats]:
        return compute_few_reference_scores(
            statistics,
            self.design.training_masks if self.references.trainer else None,
            self.design.sample,
            halves=self.design.classifier_halves,
            executor=self.executor,
            student_features=self.student_features,
        )
