"""Reusing a finished check's output in a later audit of the same model and records."""

import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.report.document import METHOD_VERSION
from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.registry import AnyCheck, get_package_versions
from modelassay.checks.validation import run_validated_check
from modelassay.core.files import compute_file_digest, expand_user_path
from modelassay.core.frozen import Diagnostic, FrozenModel
from modelassay.data.records import concatenate_records
from modelassay.data.splits import Split, Splits
from modelassay.models.base import Target
from modelassay.models.capabilities import MultiOutputPredictor
from modelassay.models.sklearn.digest import compute_estimator_digest
from modelassay.training.cache import compute_digest
from modelassay.training.result_cache import CacheableTable, get_or_compute

_MAX_PROBE_RECORDS = 2000
_IGNORED_PLAN_KEYS = {
    # The content of these is in the digest, through the target and the splits.
    *("model", "members", "non_members", "population", "recipe"),
    # The check that reads one of these puts it in its own key, or is not cached.
    *("membership", "attribute", "inversion", "property_inference", "extraction", "poisoning", "evasion", "checks"),
    *("sensitive", "artifacts", "allowed_models", "guard", "endpoint", "arms", "reference_model"),
    # These change no check's output.
    *("only", "jobs", "out", "scheduler", "metric", "comparison", "suggest"),
    *("history", "data_sources", "exposure", "controls", "assessor", "privacy_axis"),
}
"""Every other key of the plan is in the inputs digest, so a new key invalidates the cache unless it is listed here."""


@dataclass(frozen=True)
class _CacheEntry[ResultT]:
    result: ResultT
    diagnostics: list[Diagnostic]
    record_scores: dict[str, CacheableTable]
    private_files_hex: dict[str, str]


def build_check_key(check: AnyCheck, context: AuditContext, config: FrozenModel) -> str | None:
    """Return a digest of the check's code, settings and own cache key; None if its output may not be cached."""
    if (own_key := check.get_cache_key(context, config)) is None:
        return None
    shared_settings = tuple(context.sensitive_columns), context.hardening, get_package_versions([check.name])
    # Unlike `repr`, this digest covers secrets and hidden fields.
    config_digest = compute_estimator_digest(dict(config))
    return compute_digest(check.name, own_key, _compute_source_digest(check), config_digest, repr(shared_settings))


def run_cached_check(
    check: AnyCheck, context: AuditContext, config: FrozenModel, *, inputs_digest: str | None, check_key: str | None
) -> CheckOutput[Any]:
    """Return the check's output, from the cache if both `inputs_digest` and `check_key` are known."""
    if inputs_digest is None or check_key is None:
        return run_validated_check(check, context, config)

    def compute_entry() -> _CacheEntry[Any]:
        output = run_validated_check(check, context, config)
        files = {name: content.hex() for name, content in output.private_files.items()}
        return _CacheEntry(output.result, list(output.diagnostics), dict(output.record_scores), files)

    key = compute_digest(inputs_digest, check_key)
    entry_type: Any = _CacheEntry[check.result_type]  # type: ignore[name-defined]
    entry = get_or_compute(context.executor.cache, key, entry_type, compute_entry)
    files = {name: bytes.fromhex(content) for name, content in entry.private_files_hex.items()}
    return CheckOutput(
        entry.result, diagnostics=entry.diagnostics, record_scores=entry.record_scores, private_files=files
    )


def compute_inputs_digest(target: Target, splits: Splits, config: AuditConfig) -> str | None:
    """Return a digest of the model, the records and the plan; None if the model could have changed unnoticed."""
    file = expand_user_path(config.model) if config.model else None
    is_unidentified = target.trainer is None and target.is_queryable and file is None
    if target.may_change or is_unidentified or not target.is_predictor:
        return None
    all_splits = [splits.members, splits.non_members, splits.attacker, splits.held_out, splits.resplit_members]
    probes = concatenate_records(
        [
            records.select_rows(np.arange(0, len(records), len(records) // _MAX_PROBE_RECORDS + 1))
            for records in (splits.members.records, splits.non_members.records)
        ]
    )
    predictor = target.get_capability(MultiOutputPredictor)
    secondary_outputs = predictor.predict_secondary_outputs(probes) if predictor else []
    versions = [sys.modules[name].__version__ for name in ("numpy", "scipy", *target.libraries)]
    return compute_digest(
        target.trainer.digest if target.trainer else "",
        compute_file_digest(file) if file and file.exists() else "",
        target.predict_scores(probes).tobytes() + target.predict_labels(probes).tobytes(),
        *(scores.tobytes() for scores, _ in secondary_outputs),
        *(_compute_split_digest(split) for split in all_splits if split),
        compute_estimator_digest({key: value for key, value in config if key not in _IGNORED_PLAN_KEYS}),
        repr((target.output_type, target.weighting, target.augmentation, METHOD_VERSION, versions)),
    )


def _compute_source_digest(check: AnyCheck) -> str:
    """Return a digest of every Python file in the top-level package or module that defines `check`."""
    module = sys.modules[type(check).__module__.partition(".")[0]]
    files = [file for directory in getattr(module, "__path__", ()) for file in sorted(Path(directory).rglob("*.py"))]
    return compute_digest(*map(compute_file_digest, files or [Path(inspect.getfile(module))]))


def _compute_split_digest(split: Split) -> str:
    records, spec = split.records, split.records.spec
    metadata = pd.util.hash_pandas_object(records.metadata).to_numpy() if records.metadata.shape[1] else None
    column_groups = spec.categorical, spec.text, spec.unused, spec.one_hot_groups, records.metadata
    column_names = repr([sorted(map(str, names)) for names in column_groups])
    content = [records.compute_exact_digest(), metadata, records.row_numbers, column_names]
    return str(joblib.hash([content, split.group_ids, split.is_distinct]))
