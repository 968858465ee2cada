"""The artifacts check's report section."""

from modelassay.checks.artifacts.result import ArtifactsResult
from modelassay.checks.base import SectionContext
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection
from modelassay.scanner.report.messages import CAVEAT, format_metadata, format_status, list_remarks

_LIMITATION = "That a distributed model is unusable outside its runtime, or what unscanned files contain."
_MAX_LISTED_MODEL_COUNT = 3


def build_artifacts_section(result: ArtifactsResult, context: SectionContext) -> ReportSection:
    """Return the artifacts check's finding, HTML and limitation."""
    html = render_template(
        "modelassay.checks.artifacts",
        "section.html",
        result=result,
        caveat=CAVEAT,
        format_status=format_status,
        format_metadata=format_metadata,
        list_remarks=list_remarks,
    )
    return ReportSection(findings=[_build_finding(result)], html=html, limitations=[_LIMITATION])


def _build_finding(result: ArtifactsResult) -> Finding:
    # "recoverable" sorts before "suspected".
    models = sorted((model for model in result.findings if not model.allowed_because), key=lambda model: model.status)
    target_copies = [model for model in models if model.is_audited_model != "not shown"]
    detail = (
        f"Files read: {result.files_read:,}; not inspected: {len(result.not_inspected):,}; models: {len(models):,}."
    )
    if listed_models := (target_copies or models)[:_MAX_LISTED_MODEL_COUNT]:
        detail += f" Found: {'; '.join(f'{model.format} in {model.path}' for model in listed_models)}."
    return Finding(_format_headline(result, contains_target=bool(target_copies)), detail)


def _format_headline(result: ArtifactsResult, *, contains_target: bool) -> str:
    match result.verdict:
        case "recoverable":
            return f"{'This' if contains_target else 'A'} model can be recovered from the distributed files."
        case "suspected":
            return "The distributed files appear to contain an obfuscated model."
        case "incomplete":
            return "Some of the distributed files could not be inspected."
        case "clean" if result.findings:
            return "No model was found in the distributed files, other than the allowed ones."
        case "clean":
            return "No model was found in the distributed files."
