"""An audit's defence arms and its suggestion, as text."""

from collections.abc import Mapping

from modelassay.auditing.report.defences import ArmAudit, DefenceComparison, Suggestion
from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.summary import Advice
from modelassay.defences.config import BASELINE
from modelassay.experiments.report.messages import (
    format_headline,
    format_interval,
    format_metric_value,
    list_confounder_messages,
    list_reasons,
)
from modelassay.experiments.report.tables import TextTable
from modelassay.reporting.formats import format_estimate, format_percent


def list_defence_advice(report: AuditReport) -> list[Advice]:
    """Return the conclusions of the suggestion and of the arms, for those that the audit has."""
    advice = [describe_suggestion(report.suggestion)] if report.suggestion else []
    if report.defences:
        comparison = report.defences.comparison
        evidence = [
            *list_reasons(comparison),
            *list_privacy_guarantees(report.defences),
            *list_confounder_messages(comparison),
        ]
        advice.append(Advice(f"Defences: {format_headline(comparison)}", evidence))
    return advice


def build_overview_table(defences: DefenceComparison) -> TextTable:
    """Return one row for each arm, with its main metrics, its levels and its verdict."""
    specs = defences.comparison.measures
    keys = [key for key in specs if key != "label_only" and not key.startswith("attribute:")]
    rows = [
        [
            name,
            *(format_metric_value(arm.measures[key].level.value, specs[key]) for key in keys),
            format_percent(defences.arms[name].canary_tpr.value),
            "" if (bound := defences.arms[name].epsilon_lower_bound) is None else f"{bound:.2f}",
            _format_levels(defences.arms[name]),
            arm.verdict,
        ]
        for name, arm in defences.comparison.arms.items()
    ]
    return TextTable(
        "", ["Arm", *(specs[key].name for key in keys), "Canary TPR", "Epsilon >=", "Pr-2", "Verdict"], rows
    )


def list_privacy_guarantees(defences: DefenceComparison) -> list[str]:
    """Return, for each differentially private arm, the measured TPR beside the TPR that its epsilon allows."""
    sentences = []
    for name, arm in defences.arms.items():
        tpr = defences.comparison.arms[name].measures.get("recall")
        if arm.allowed_tpr is not None and tpr and tpr.level.low is not None:
            sentence = (
                f"In {name}, epsilon {arm.epsilon:g} allows an attacker a TPR of {format_percent(arm.allowed_tpr)} at "
                f"1% FPR; the attack reached {format_estimate(tpr.level, as_percent=True)}."
            )
            if tpr.level.low > arm.allowed_tpr:
                sentence += " That breaks the guarantee: check the training."
            sentences.append(sentence)
        if arm.epsilon and (bound := arm.epsilon_lower_bound or 0) > arm.epsilon:
            sentences.append(
                f"In {name}, the canaries show an epsilon of at least {bound:.2f}. That breaks the guarantee."
            )
    return sentences


def format_hyperparameters(hyperparameters: Mapping[str, object]) -> str:
    """Return `hyperparameters` as keyword arguments."""
    return ", ".join(f"{name}={value!r}" for name, value in hyperparameters.items())


def describe_suggestion(suggestion: Suggestion) -> Advice:
    """Return the suggested hyperparameters, or why there are none, with the evidence."""
    if suggestion.confirmation is None or suggestion.params is None:
        evidence = [
            f"{format_hyperparameters(candidate.params)}: {candidate.rejected_because}."
            for candidate in suggestion.tried
            if candidate.rejected_because
        ]
        evidence.append(f"The margin is {suggestion.margin:g}; comparison.margin sets another.")
        return Advice(f"No suggestion: none of the {len(suggestion.tried)} settings tried is worth its cost.", evidence)
    comparison, audits = suggestion.confirmation.comparison, suggestion.confirmation.arms
    name = next(name for name in comparison.arms if name != BASELINE)
    baseline, arm, utility = comparison.arms[BASELINE], comparison.arms[name], comparison.measures["utility"]
    evidence = [
        f"On records that the search did not use, attack AUC goes from {format_estimate(baseline.effect)} to "
        f"{format_estimate(arm.effect)}.",
        f"It changes {utility.name} by {format_interval(arm.utility_difference, utility, signed=True)}.",
        f"Pr-2 goes from {_format_levels(audits[BASELINE])} to {_format_levels(audits[name])}.",
        *comparison.recommendation.caveats,
        *(confounder.message for confounder in comparison.confounders),
    ]
    inference = audits[name].rubric.inference
    if inference.level == audits[BASELINE].rubric.inference.level and inference.next_steps:
        evidence += ["What still holds inference there:", *inference.next_steps]
    change = format_hyperparameters(suggestion.params)
    if comparison.recommendation.arm is None:
        return Advice(f"No suggestion: the best setting tried, {change}, was not confirmed ({arm.verdict}).", evidence)
    prefix = "Suggestion, provisionally" if comparison.recommendation.caveats else "Suggestion"
    return Advice(f"{prefix}: retrain with {change}.", evidence)


def _format_levels(arm: ArmAudit) -> str:
    """Return the score with both levels, or the one level that was tested."""
    tested = arm.rubric.tested_dimensions
    levels = ", ".join(f"{dimension} {level.level:.2f}" for dimension, level in tested.items())
    return f"{arm.rubric.score:.2f} ({levels})" if len(tested) == len(arm.rubric.dimensions) else levels or "not placed"
