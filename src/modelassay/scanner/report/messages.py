"""The text of a scan's reports: the phrases that all output formats share, and the terminal summary."""

from collections import Counter
from typing import TYPE_CHECKING

from modelassay.core.errors import escape_control_characters
from modelassay.scanner.findings import ScanFinding, ScanOutput

if TYPE_CHECKING:
    from modelassay.scanner.result import ScanReport

CAVEAT = (
    "Static inspection cannot show that a model is unusable outside its runtime: "
    "an encrypted or obfuscated model can still be extracted from a running app."
)

_MAX_PRINTED_NOT_INSPECTED = 20
_SIZE_UNITS = {"GB": 10**9, "MB": 10**6, "kB": 10**3}


def format_terminal_summary(report: ScanReport) -> str:
    """Return the whole report as plain text, with control characters in paths escaped."""
    lines = [format_headline(report)]
    for finding in report.findings:
        details = [format_metadata(finding), f"digest {finding.digest}", *list_remarks(finding)]
        lines += ["", f"{format_status(finding)} {finding.format}: {finding.path}"]
        lines += [f"  {detail}" for detail in details]
    for entry in report.not_inspected[:_MAX_PRINTED_NOT_INSPECTED]:
        lines += ["", f"not inspected: {entry.path}", f"  {entry.reason}"]
    if (omitted_count := len(report.not_inspected) - _MAX_PRINTED_NOT_INSPECTED) > 0:
        lines += ["", f"The JSON and HTML reports list {omitted_count:,} more that were not inspected."]
    lines += ["", *map(format_unused_digest, report.unused_allowances), format_coverage(report), CAVEAT]
    return "\n".join(escape_control_characters(line).replace("\n", r"\n") for line in lines)


def format_headline(output: ScanOutput) -> str:
    """Return the verdict in one or two sentences."""
    status_counts = Counter(finding.status for finding in output.list_disallowed_findings())
    not_inspected = f"{_format_count(len(output.not_inspected), 'item')} could not be inspected"
    if status_counts:
        models = " and ".join(
            _format_count(count, f"{status} model") for status, count in sorted(status_counts.items())
        )
        return f"Found {models}. Also, {not_inspected}." if output.not_inspected else f"Found {models}."
    exception = f" except {len(output.findings):,} allowed" if output.findings else ""
    if output.not_inspected:
        return f"Not clean: {not_inspected}. The rest contains no model{exception}."
    return f"No model was found{exception}."


def format_coverage(output: ScanOutput) -> str:
    """Return a sentence with the number of files and bytes that were read."""
    file_count, size = _format_count(output.files_read, "file"), _format_size(output.bytes_read)
    return f"Read {file_count}, {size} including container members."


def format_status(finding: ScanFinding) -> str:
    """Return "allowed", "recoverable" or "suspected"."""
    return finding.status if finding.allowed_because is None else "allowed"


def format_metadata(finding: ScanFinding) -> str:
    """Return the size and the non-zero counts, such as "3.2 MB at offset 943,709, 36 tensors"."""
    size = _format_size(finding.size)
    if finding.offset:
        size += f" at offset {finding.offset:,}"
    counts = {"tensor": finding.tensors, "parameter": finding.parameters, "more file": len(finding.parts)}
    return ", ".join([size, *(_format_count(count, noun) for noun, count in counts.items() if count)])


def list_remarks(finding: ScanFinding) -> list[str]:
    """Return the finding's note and its allowlist reason, where present."""
    remarks = [finding.note] if finding.note else []
    if finding.allowed_because:
        remarks.append(f"Allowed because: {finding.allowed_because}")
    return remarks


def format_unused_digest(digest: str) -> str:
    """Return the warning for an allowlist entry that matches no finding."""
    return f"No finding has the allowed digest {digest}."


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_size(size: int) -> str:
    for unit, unit_size in _SIZE_UNITS.items():
        if size >= unit_size:
            return f"{size / unit_size:,.1f} {unit}"
    return _format_count(size, "byte")
