"""The result of an audit, as Python callers get it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import PrivateAttr

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.evidence import score_outputs
from modelassay.auditing.history import load_history
from modelassay.auditing.outputs import AuditOutputs
from modelassay.auditing.report.defences import DefenceComparison, Suggestion
from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.metadata import RunMetadata
from modelassay.auditing.report.rendering import render_audit_html, render_audit_text
from modelassay.checks.attribute.result import AttributeResult
from modelassay.checks.extraction.check import ExtractionCheck
from modelassay.checks.extraction.result import ExtractionResult
from modelassay.checks.membership.result import RECORD_RISK, MembershipResult
from modelassay.checks.registry import list_check_names, load_built_in_checks, load_checks
from modelassay.core.files import expand_user_path
from modelassay.experiments.report.page import render_comparison_html
from modelassay.experiments.report.text import render_comparison_markdown
from modelassay.reporting.renderable import RenderableReport
from modelassay.reporting.spreadsheets import render_csv
from modelassay.rubric.evidence import GateHistory


class AuditResult(AuditReport, RenderableReport):
    """The result of `modelassay.audit`. The keys of report.json are attributes: `result.membership.auc.value`."""

    _record_risk: pd.DataFrame | None = PrivateAttr(default=None)
    _check_files: Mapping[str, bytes] = PrivateAttr(default_factory=dict)

    @property
    def record_risk(self) -> pd.DataFrame | None:
        """A new table of each audited record's split, row number and risk; None if membership was not tested."""
        return None if self._record_risk is None else self._record_risk.copy()

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        return render_audit_html(self)

    def __str__(self) -> str:
        return render_audit_text(self)

    def _build_auxiliary_files(self) -> dict[str, str | bytes | None]:
        comparison = self.defences.comparison if self.defences else None
        return {
            "defences.html": render_comparison_html(comparison) if comparison else None,
            "defences.md": render_comparison_markdown(comparison) if comparison else None,
        }

    def _build_private_files(self, output_directory: Path) -> dict[str, bytes | None]:
        checks = [
            *load_built_in_checks(),
            *load_checks([*self.conditions.checks, *_list_earlier_checks(output_directory)]),
        ]
        return {
            "record_risk.csv": None if self._record_risk is None else render_csv(self._record_risk),
            **{name: None for check in checks for name in check.private_file_names},
            **self._check_files,
        }


def _list_earlier_checks(output_directory: Path) -> list[str]:
    """Return the installed checks of the report in `output_directory`, whose private files a new report removes."""
    try:
        names = json.loads((output_directory / "report.json").read_bytes())["conditions"]["checks"]
        return [name for name in list_check_names() if name in names]
    except OSError, ValueError, LookupError, TypeError:
        return []


def build_audit_result(
    config: AuditConfig,
    metadata: RunMetadata,
    outputs: AuditOutputs,
    *,
    comparison: DefenceComparison | None,
    suggestion: Suggestion | None,
) -> AuditResult:
    """Score the rubric, and assemble the report from the checks' outputs."""
    history = load_history(expand_user_path(config.history), metadata) if config.history else GateHistory()
    extraction = outputs.get_result(ExtractionCheck) or ExtractionResult()
    results: dict[str, Any] = {
        "membership": MembershipResult(),
        "attribute": dict.fromkeys(outputs.sensitive_columns, AttributeResult()),
        "extraction": extraction,
        **{name: output.result for name, output in outputs.by_check.items()},
    }
    result = AuditResult(
        rubric=score_outputs(config, outputs, history),
        utility=outputs.utility,
        **{name: result for name, result in results.items() if AuditReport.has_top_level_key(name)},
        checks={name: result for name, result in results.items() if not AuditReport.has_top_level_key(name)},
        defences=comparison,
        suggestion=suggestion,
        mitigation_effectiveness=(comparison and comparison.get_effectiveness()) or extraction.mitigation_effectiveness,
        self_checks=outputs.diagnostics,
        conditions=metadata,
    )
    if membership := outputs.by_check.get("membership"):
        result._record_risk = membership.record_scores.get(RECORD_RISK)
    result._check_files = {
        name: content for output in outputs.by_check.values() for name, content in output.private_files.items()
    }
    return result
