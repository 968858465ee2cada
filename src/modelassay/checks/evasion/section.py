"""The evasion check's report section."""

from modelassay.checks.base import SectionContext
from modelassay.checks.evasion.result import AttackName, EvasionResult
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection

_ATTACK_TITLES: dict[AttackName, str] = {
    "gradient": "Projected gradient descent (PGD)",
    "transfer": "Transfer from surrogate models",
    "rays": "Hard-label boundary search (RayS)",
    "search": "Query-based random search",
}


def build_evasion_section(result: EvasionResult, context: SectionContext) -> ReportSection:
    """Return the evasion check's finding, HTML and limitations."""
    if not result.budget:  # the check was not run
        return ReportSection(limitations=_list_limitations(result))
    html = render_template(
        "modelassay.checks.evasion", "section.html", result=result, config=context.config, attack_titles=_ATTACK_TITLES
    )
    return ReportSection(findings=[_build_finding(result)], html=html, limitations=_list_limitations(result))


def _build_finding(result: EvasionResult) -> Finding:
    if result.attack_success.value is None:
        return Finding("Evasion could not be tested.", "The model classifies none of the test records correctly.")
    detail = (
        f"Accuracy falls from {format_percent(result.clean_accuracy.value)} to a robust accuracy of "
        f"{format_estimate(result.robust_accuracy, as_percent=True)} with at most: {'; '.join(result.budget)}."
    )
    if result.gradients_mislead:
        detail += " The model shows gradient masking, so a stronger attack may succeed much more often."
    elif result.labels_only:
        detail += " The model returns labels only, which slows these attacks but does not make it robust."
    return Finding(_format_headline(result), detail)


def _format_headline(result: EvasionResult) -> str:
    success_rate = result.attack_success.value or 0
    worst_class, worst_success = max(result.by_class.items(), key=lambda item: item[1].low or 0)
    if success_rate >= 0.5:
        affected_records = "most records"
    elif (worst_success.low or 0) >= 0.5:
        affected_records, success_rate = f"most records of class {worst_class}", worst_success.value or 0
    elif success_rate > 0:
        affected_records = "some records"
    else:
        return "These attacks found no adversarial example within the budget, which does not prove that none exists."
    return (
        f"Adversarial examples within the budget make the model misclassify {affected_records} "
        f"(attack success rate {format_percent(success_rate)})."
    )


def _list_limitations(result: EvasionResult) -> list[str]:
    limitations = ["That records without an adversarial example are robust to a stronger attack or a larger budget."]
    if "gradient" not in result.success_after and "transfer" in result.success_after:
        limitations.append(
            "What a white-box attacker achieves with the model's gradients, which can be far more than with queries."
        )
    return limitations
