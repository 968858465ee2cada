"""A scan as SARIF 2.1.0, within what GitHub code scanning requires and supports."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from modelassay.core.errors import escape_control_characters
from modelassay.scanner.findings import MEMBER_SEPARATOR, ScanFinding
from modelassay.scanner.report.messages import CAVEAT, format_metadata, list_remarks

if TYPE_CHECKING:
    from modelassay.scanner.result import ScanReport

MAX_RESULT_COUNT = 25_000
"""GitHub rejects a run with more."""

_ALLOW_HINT = "If it is intentionally public, pass --allow DIGEST=REASON."
_FIRST_LINE = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}
"""GitHub requires a text region, even in a binary file. The byte range is in the result's properties."""


class _Rule(NamedTuple):
    level: str
    summary: str
    fix: str


_RULES = {
    "recoverable-model": _Rule(
        level="error",
        summary="A model can be recovered from a distributed file.",
        fix=f"Serve the model from a server instead. {_ALLOW_HINT}",
    ),
    "suspected-model": _Rule(
        level="warning",
        summary="A distributed file may contain a model.",
        fix=f"Check the file, and remove it if it is a model. {_ALLOW_HINT}",
    ),
    "not-inspected": _Rule(
        level="warning",
        summary="Part of the distributed files could not be inspected.",
        fix="Apply the fix in the message, and scan again.",
    ),
}


def render_sarif(report: ScanReport) -> str:
    """Return the SARIF log, with a result for each disallowed finding and each uninspected item.

    Allowed findings are listed in the run's properties instead, because GitHub ignores suppressions.
    """
    results = [_build_finding_result(finding) for finding in report.list_disallowed_findings()]
    for entry in report.not_inspected:
        member_path = entry.path.partition(MEMBER_SEPARATOR)[2]
        results.append(
            _build_result("not-inspected", entry.path, message=f"{entry.path}: {entry.reason}", identity=member_path)
        )
    _deduplicate_fingerprints(results)
    rules = [_build_rule(rule_id, rule) for rule_id, rule in _RULES.items()]
    run = {
        "tool": {"driver": {"name": "modelassay", "version": report.version, "rules": rules}},
        "invocations": [{"executionSuccessful": True}],  # false would mean that the results are unusable
        "results": results[:MAX_RESULT_COUNT],
        "properties": {
            "verdict": report.verdict,
            "omittedResultCount": len(results[MAX_RESULT_COUNT:]),
            "allowedFindings": [finding.model_dump() for finding in report.findings if finding.allowed_because],
        },
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _build_rule(rule_id: str, rule: _Rule) -> dict[str, Any]:
    return {
        "id": rule_id,
        "name": rule_id.title().replace("-", ""),
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": f"{rule.summary} {CAVEAT}"},
        "help": {"text": rule.fix},
        "defaultConfiguration": {"level": rule.level},
    }


def _build_finding_result(finding: ScanFinding) -> dict[str, Any]:
    summary = f"{finding.path}: {finding.format}, {format_metadata(finding)}, digest {finding.digest}."
    message = " ".join([summary, *list_remarks(finding)])
    result = _build_result(f"{finding.status}-model", finding.path, message=message, identity=finding.digest)
    result["partialFingerprints"]["modelDigest/v1"] = finding.digest
    return result | {"properties": finding.model_dump()}


def _build_result(rule_id: str, path: str, *, message: str, identity: str) -> dict[str, Any]:
    """`identity` distinguishes the problem within its file on disk, and is the same in every scan."""
    file = Path(path.partition(MEMBER_SEPARATOR)[0])
    if file.is_relative_to(Path.cwd()):  # GitHub locates files from the repository's root
        file = file.relative_to(Path.cwd())
    uri = file.as_uri() if file.is_absolute() else quote(file.as_posix())
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()
    location = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": _FIRST_LINE},
        "logicalLocations": [{"fullyQualifiedName": path}],
    }
    return {
        "ruleId": rule_id,
        "level": _RULES[rule_id].level,
        "message": {"text": _escape_message(message)},
        "locations": [location],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint[:16]},
    }


def _deduplicate_fingerprints(results: list[dict[str, Any]]) -> None:
    """Append an occurrence number to each fingerprint.

    GitHub merges results with the same file, rule and fingerprint, such as two copies of a model in one archive.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for result in results:
        fingerprints = result["partialFingerprints"]
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        counts[key := (uri, fingerprints["primaryLocationLineHash"])] += 1
        fingerprints["primaryLocationLineHash"] += f":{counts[key]}"


def _escape_message(text: str) -> str:
    """Escape brackets, which make links in a SARIF message, and braces, which make placeholders."""
    return re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", escape_control_characters(text)))
