"""The public function `modelassay.scan`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import ValidationError

from modelassay._version import __version__
from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path, make_directory
from modelassay.core.frozen import get_utc_now
from modelassay.core.progress import get_progress_reporter
from modelassay.scanner.inventory import escape_surrogates
from modelassay.scanner.limits import Limits
from modelassay.scanner.pipeline import normalize_allowlist, scan_paths
from modelassay.scanner.result import ScanResult


def scan(
    *paths: str | Path | Iterable[str | Path],
    allow: Mapping[str, str] | None = None,
    max_depth: int | None = None,
    max_members: int | None = None,
    max_expansion: int | None = None,
    out: str | Path | None = None,
    progress: bool = False,
) -> ScanResult:
    """Find the models that a client could recover from the files that you distribute.

    Args:
        paths: Files and directories, or lists of them: apps, packages, container images, libraries, web bundles.
        allow: The allowlist. Maps the SHA-256 digest of each intentionally public model to the reason.
        max_depth: Maximum nesting depth of containers; 16 by default.
        max_members: Maximum number of container members in one file on disk; 500,000 by default.
        max_expansion: A file may decompress to 512 MiB plus this many times its size; 100 by default.
        out: Output directory for report.html, report.json and report.sarif. By default nothing is written.
        progress: Whether to show progress on standard error.

    Returns:
        The findings and the verdict. Unreadable content raises no error: it is listed in `not_inspected`, and
        `verdict` is then never "clean".

    Raises:
        InputError: A path, a limit, an allowlist entry or `out` is invalid.
    """
    input_paths = _flatten_paths(paths)
    limits = _build_limits(depth=max_depth, members=max_members, expansion=max_expansion)
    allowlist = normalize_allowlist(allow or {})
    if out:
        make_directory(expand_user_path(out))  # fail before the scan, not after it
    output = scan_paths(input_paths, allowlist, get_progress_reporter(progress), limits=limits)
    result = ScanResult(
        **dict(output),
        verdict=output.compute_verdict(),
        paths=[escape_surrogates(str(path)) for path in input_paths],
        unused_allowances=sorted(allowlist.keys() - {finding.digest for finding in output.findings}),
        date=get_utc_now(),
        version=__version__,
    )
    if out:
        result.save(out)
    return result


def _flatten_paths(values: Iterable[object]) -> list[Path]:
    paths = []
    for value in values:
        if isinstance(value, str | os.PathLike) and value:
            paths.append(Path(value))
        elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
            paths += _flatten_paths(value)
        else:
            raise InputError(f"paths contains {value!r:.60}, which is not a path. Pass files or directories to scan.")
    return paths


def _build_limits(**overrides: int | None) -> Limits:
    try:
        return Limits.model_validate({name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise InputError(
            f"max_{name}={overrides[name]!r:.60} is invalid. Set max_{name} (--max-{name}) to an integer above 0."
        ) from None
