"""Passing the defence arms' metrics to the decision engine that experiments use too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import exp

from modelassay.auditing.arms.metrics import ArmMeasurement
from modelassay.auditing.config import AuditConfig
from modelassay.auditing.evidence import score_outputs
from modelassay.auditing.outputs import AuditOutputs
from modelassay.auditing.report.defences import ArmAudit, DefenceComparison
from modelassay.checks.arm_metrics import ArmMetric
from modelassay.checks.membership.result import HIGH_CONFIDENCE_FPR
from modelassay.checks.registry import load_checks
from modelassay.core.errors import InputError
from modelassay.defences.arms import describe_arm
from modelassay.defences.config import BASELINE, ArmConfig
from modelassay.experiments.comparison.analysis import Analysis
from modelassay.experiments.comparison.decision import ComparisonInput, compare_arms
from modelassay.experiments.comparison.result import build_comparison_result
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.report.messages import format_interval
from modelassay.reporting.formats import format_estimate
from modelassay.rubric.config import AssessorConfig
from modelassay.rubric.controls import Control
from modelassay.rubric.evidence import GateHistory
from modelassay.rubric.score import Rubric
from modelassay.stats.interval import NOT_TESTED
from modelassay.stats.limits import HIGH_CONFIDENCE_TPR

_MAX_EPSILON = 20
"""Beyond it the guarantee allows any TPR, and the exponential could overflow."""


def build_defence_comparison(
    effect: str,
    *,
    metrics: Mapping[str, Sequence[ArmMetric]],
    measurements: Mapping[str, ArmMeasurement],
    audits: dict[str, ArmAudit],
    metadata: dict[str, str],
) -> DefenceComparison:
    """Compare the arms, and recommend one if the evidence allows.

    Args:
        effect: The key of the metric that a defence must reduce.
        metrics: Each arm's metrics, by the arm's name.
        measurements: Each arm's outputs, by its name.
        audits: Each arm's levels and worst case, by its name.
        metadata: Rows for the comparison's table of conditions.
    """
    specs = {metric.key: metric.spec for arm_metrics in metrics.values() for metric in arm_metrics}
    if all(metric.key != effect for metric in metrics[BASELINE]):
        raise InputError(
            f"The arms are compared on {effect}, which could not be measured. Set another comparison.effect."
        )
    specs = {"effect": specs.pop(effect), **specs}
    estimates = {
        name: {"effect" if metric.key == effect else metric.key: metric.estimate for metric in arm_metrics}
        for name, arm_metrics in metrics.items()
    }
    scores = {name: audit.rubric.tested_score for name, audit in audits.items()}
    confounders = [*_list_attack_confounders(measurements, effect), *_list_score_confounders(scores)]
    confounders += _list_verdict_confounders(measurements)
    comparison = ComparisonInput(BASELINE, specs, estimates, confounders, overall_scores=scores)
    if (recommended := compare_arms(comparison).recommendation.arm) is not None:
        side_effects = [
            Confounder(kind="side effect", message=message, arm=recommended, blocking=False)
            for message in _describe_side_effects(comparison, recommended, audits)
        ]
        comparison = replace(comparison, confounders=[*confounders, *side_effects])
    changes = {"Change": {name: [audit.change] for name, audit in audits.items()}}
    return DefenceComparison(
        comparison=build_comparison_result(Analysis(comparison, condition_values=changes, metadata=metadata)),
        arms=audits,
    )


def _list_attack_confounders(measurements: Mapping[str, ArmMeasurement], effect: str) -> Iterator[Confounder]:
    """An attack that failed on an arm would be mistaken for that arm's benefit."""
    for name, measurement in measurements.items():
        for diagnostic in measurement.outputs.check_diagnostics:
            if diagnostic.understates and name != BASELINE:
                message = f"{name}: {diagnostic.message}"
                yield Confounder(kind="attack in doubt", message=message, arm=name, blocking=effect == "membership")


def _list_verdict_confounders(measurements: Mapping[str, ArmMeasurement]) -> Iterator[Confounder]:
    """An arm whose model would fail the gate cannot be recommended."""
    baseline = measurements[BASELINE].outputs.by_check
    for name, measurement in measurements.items():
        outputs = measurement.outputs.by_check
        for check in load_checks(outputs):
            if check.runs_on_arms and name != BASELINE:
                for verdict in check.get_verdicts(outputs[check.name].result, baseline[check.name].result):
                    if not verdict.passed:
                        message = f"The {name} arm fails the {check.name} check. {verdict.detail}"
                        yield Confounder(kind="side effect", message=message, arm=name, blocking=True)


def _list_score_confounders(scores: Mapping[str, float]) -> Iterator[Confounder]:
    for name, score in scores.items():
        if score < scores[BASELINE]:
            message = f"The {name} arm lowers the Pr-2 score from {scores[BASELINE]:.2f} to {score:.2f}."
            yield Confounder(kind="side effect", message=message, arm=name, blocking=False)


def _describe_side_effects(comparison: ComparisonInput, name: str, audits: Mapping[str, ArmAudit]) -> Iterator[str]:
    """Yield what the arm `name` makes worse. A simpler model, for one, is easier to extract."""
    for key, spec in comparison.metrics.items():
        if spec.margin is None and (difference := comparison.get_estimate(name, key).difference):
            interval = difference.to_interval()
            if spec.better == "lower" and (interval.low or 0) > 0:
                yield f"The {name} arm raises {spec.name} by {format_interval(interval, spec, signed=True)}."
            elif spec.better == "higher" and (interval.high or 0) < 0:
                yield f"The {name} arm changes {spec.name} by {format_interval(interval, spec, signed=True)}."
    if ((canary_tpr := audits[name].canary_tpr).low or 0) >= HIGH_CONFIDENCE_TPR:
        rate = format_estimate(canary_tpr, as_percent=True)
        yield f"In the {name} arm, outliers stay exposed: {rate} of canaries are found."
    for dimension, level in audits[name].rubric.dimensions.items():
        if (after := level.level or 0) < (before := audits[BASELINE].rubric.dimensions[dimension].level or 0):
            yield f"The {name} arm lowers the {dimension} level from {before:.2f} to {after:.2f}."


def score_arm(config: AuditConfig, arm: ArmConfig | None, outputs: AuditOutputs) -> Rubric:
    """Return an arm's levels. Its own controls count as declared; an assessor's values and a history do not apply."""
    controls: dict[Control, str] = dict(config.controls)
    if arm and arm.epsilon:
        controls["privacy_preserving_training"] = "The arm has it."
    if arm and arm.hardening.is_enabled:
        controls["output_hardening"] = "The arm has it."
    return score_outputs(
        config.model_copy(update={"controls": controls, "assessor": AssessorConfig()}), outputs, GateHistory()
    )


def build_arm_audit(
    config: AuditConfig, arm: ArmConfig | None, measurement: ArmMeasurement, rubric: Rubric | None
) -> ArmAudit:
    """Return an arm's entry in the report. `arm` is None for the baseline, and `rubric` is scored here if None."""
    allowed_tpr, canaries = None, measurement.canaries
    if arm and arm.epsilon:
        allowed_tpr = min(1.0, exp(min(arm.epsilon, _MAX_EPSILON)) * HIGH_CONFIDENCE_FPR + arm.delta)
    return ArmAudit(
        change=describe_arm(arm, bool(config.recipe and config.recipe.epochs)) if arm else "none",
        rubric=rubric or score_arm(config, arm, measurement.outputs),
        epsilon=arm.epsilon if arm else None,
        allowed_tpr=allowed_tpr,
        canary_tpr=canaries.tpr if canaries else NOT_TESTED,
        epsilon_lower_bound=canaries.epsilon_lower_bound if canaries else None,
    )
