"""The artifacts check. The scanner is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.artifacts.config import ArtifactsConfig
from modelassay.checks.artifacts.result import ArtifactsResult
from modelassay.checks.artifacts.section import build_artifacts_section
from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext, Verdict
from modelassay.models.capabilities import WeightSource
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


class ArtifactsCheck(Check[ArtifactsConfig, ArtifactsResult]):
    """Scans the files that are distributed to clients for a recoverable model."""

    name = "artifacts"
    title = "Distributed artifacts"
    config_type = ArtifactsConfig
    result_type = ArtifactsResult
    order = 60
    runs_on_arms = False
    requires_holdout = False

    @override
    def get_skip_reason(self, context: AuditContext, config: ArtifactsConfig) -> None:
        return None

    @override
    def run_check(self, context: AuditContext, config: ArtifactsConfig) -> CheckOutput[ArtifactsResult]:
        from modelassay.checks.artifacts.scan import scan_artifacts

        result = scan_artifacts(
            config,
            weights=context.original_target.get_capability(WeightSource),
            model_digest=context.model_file_digest,
            progress=context.executor.progress,
        )
        return CheckOutput(result)

    @override
    def get_metrics(self, result: ArtifactsResult) -> list[Metric]:
        return []

    @override
    def get_verdicts(self, result: ArtifactsResult, baseline: ArtifactsResult | None) -> list[Verdict]:
        allowed_models = [finding for finding in result.findings if finding.allowed_because]
        # A report of method version 1 could allow the audited model.
        is_target_allowed = any(finding.is_audited_model != "not shown" for finding in allowed_models)
        detail = f"The verdict on the distributed files is '{result.verdict}'."
        if allowed_models:
            detail += f" Models allowed by the plan: {len(allowed_models)}"
            detail += ", the audited one among them." if is_target_allowed else "."
        return [Verdict(passed=result.verdict == "clean" and not is_target_allowed, detail=detail)]

    @override
    def build_section(self, result: ArtifactsResult, context: SectionContext) -> ReportSection:
        return build_artifacts_section(result, context)
