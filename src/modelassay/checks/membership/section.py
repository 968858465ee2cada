"""The membership check's section of the report."""

from math import floor, log10

from modelassay.checks.base import SectionContext
from modelassay.checks.membership.result import HIGH_CONFIDENCE_FPR, MIN_SLICE_SIZE, MembershipResult, SliceResult
from modelassay.reporting.charts import Axis, Chart, Line
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection
from modelassay.stats.limits import DIFFICULT_AUC, HIGH_CONFIDENCE_TPR, MATERIAL_AUC

ATTACK_NAMES = {
    "combined": "Attack classifier with BASE",
    "learned": "Attack classifier",
    "supervised": "Supervised classifier",
    "base": "BASE",
    "difference": "Difference from reference models",
    "lira": "LiRA",
    "single_output": "Most exposed single output",
    "label_only": "Label-only",
    "loss": "Loss threshold",
    "confidence": "Confidence threshold",
    "zlib": "zlib ratio",
    "min_k": "Min-K%++",
    "reference": "Supplied reference model",
    "supplied": "Supplied reference models",
    "opening": "Reference model, 64-token prefix",
    "pretrained": "Model before fine-tuning",
}
"""The display name of each attack."""

_RESPLIT_LIMITATION = (
    "The leakage of this exact model: retrained models were attacked instead, and they share any preprocessing that "
    "was fitted outside the model."
)
_WITHHELD_FINDING = Finding(
    "It cannot be told what the model reveals about its records.",
    "The membership inference metrics are withheld. See the warning.",
)


def build_membership_section(result: MembershipResult, context: SectionContext) -> ReportSection:
    """Return the membership check's findings, HTML and limitations."""
    if result.auc.value is None:
        return ReportSection(findings=[_WITHHELD_FINDING] if result.basis == "reweighted" else [])
    findings = [Finding(_select_headline(result, context), _describe_metrics(result))]
    if result.worst_slice:
        findings.append(_build_slice_finding(result.worst_slice))
    html = render_template(
        "modelassay.checks.membership",
        "section.html",
        result=result,
        context=context,
        attack_names=ATTACK_NAMES,
        min_group_size=MIN_SLICE_SIZE,
        roc_chart=_build_roc_chart(result),
    )
    limitations = [_RESPLIT_LIMITATION] if result.basis == "resplit" else []
    return ReportSection(findings=findings, html=html, limitations=limitations)


def _select_headline(result: MembershipResult, context: SectionContext) -> str:
    auc, tpr, person_auc = result.auc, result.tpr_at_1pct_fpr, result.per_person.auc
    if (auc.value or 0) > MATERIAL_AUC:
        return "The model reveals which records it was trained on."
    if (person_auc.value or 0) > MATERIAL_AUC:
        return "The model reveals which persons it was trained on."
    if context.may_underestimate_risk:
        return "The model may reveal much more about its training records than was found. See the warning."
    if (auc.value or 0) >= DIFFICULT_AUC or (tpr.value or 0) >= HIGH_CONFIDENCE_TPR:
        return "The model partly reveals which records it was trained on."
    if (person_auc.value or 0) >= DIFFICULT_AUC:
        return "The model partly reveals which persons it was trained on."
    if result.worst_slice and result.worst_slice.exposure != "not found":
        return "The model reveals little about most of its training records, but not about all."
    if auc.high is None or auc.high >= DIFFICULT_AUC:
        return "There are too few records to tell how much the model reveals about them."
    if (auc.low or 0) > 0.5 or (tpr.low or 0) > HIGH_CONFIDENCE_FPR:
        return "The model reveals a little about which records it was trained on."
    return "No attack could tell which records the model was trained on."


def _describe_metrics(result: MembershipResult) -> str:
    sentences = [f"Membership inference attack AUC is {format_estimate(result.auc)}, where 0.5 is random guessing."]
    if (tpr := result.tpr_at_1pct_fpr.value) is not None:
        sentences.append(
            f"The attack identifies {format_percent(tpr)} of the training records at a false positive rate of 1% "
            "(TPR at 1% FPR)."
        )
    if result.per_person.auc.value is not None:
        sentences.append(f"Combining each person's records gives an AUC of {format_estimate(result.per_person.auc)}.")
    if not result.references:
        sentences.append("No reference-model attack ran, so this is a weaker lower bound.")
    return " ".join(sentences)


def _build_slice_finding(worst_slice: SliceResult) -> Finding:
    headlines = {
        "confirmed": f"The training records are most exposed in {worst_slice.name}.",
        "suspected": f"The training records in {worst_slice.name} seem exposed; more records would confirm it.",
        "not found": f"No class or group is shown to be exposed; the most at risk is {worst_slice.name}.",
    }
    detail = (
        f"Among its {worst_slice.members:,} members, attack AUC is {format_estimate(worst_slice.auc)}, and the TPR at "
        f"1% FPR is {format_percent(worst_slice.tpr_at_1pct_fpr.value)}."
    )
    return Finding(headlines[worst_slice.exposure], detail)


def _build_roc_chart(result: MembershipResult) -> Chart:
    ticks = [10.0**exponent for exponent in range(max(-4, floor(-log10(result.non_members))), 1)]
    min_rate = ticks[0]

    def build_axis(title: str) -> Axis:
        return Axis(title, ticks, lambda rate: f"{100 * rate:g}%", is_logarithmic=True)

    lines = [
        Line(ATTACK_NAMES[name], [(fpr, tpr) for fpr, tpr in attack.roc if fpr >= min_rate], f"series-{index}")
        for index, (name, attack) in enumerate(result.attacks.items())
    ]
    return Chart(
        "ROC curve of each membership inference attack, on logarithmic axes",
        build_axis("False positive rate (non-members flagged)"),
        build_axis("True positive rate (members identified)"),
        [*lines, Line("Random guessing", [(min_rate, min_rate), (1, 1)], "guide")],
    )
