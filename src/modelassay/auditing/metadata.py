"""Recording what was audited, and with which settings and libraries."""

import hashlib
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from modelassay._version import __version__
from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import AuditInputs, InMemoryInputs
from modelassay.auditing.report.document import METHOD_VERSION, AuditReport
from modelassay.auditing.report.metadata import ModelMetadata, RecordsMetadata, RunMetadata
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.registry import get_package_versions
from modelassay.core.files import compute_file_digest, expand_user_path
from modelassay.core.frozen import get_utc_now
from modelassay.data.records import Records
from modelassay.data.splits import Splits
from modelassay.guard.config import load_guard_config
from modelassay.models.capabilities import TokenScorer
from modelassay.models.huggingface.config import get_short_name
from modelassay.training.cache import compute_digest

_MAX_PREDICTION_PROBES, _MAX_TEXT_PROBES = 500, 8
_RECORDED_GUARD_KEYS = {"budgets", "hardening", "block_seconds"}


def build_run_metadata(
    config: AuditConfig, in_memory: InMemoryInputs, inputs: AuditInputs, splits: Splits
) -> RunMetadata:
    """Return the report's `conditions`."""
    versions = {name: sys.modules[name].__version__ for name in ("numpy", "pandas", "scipy", *inputs.target.libraries)}
    versions |= get_package_versions(config.check_names)
    guard = None if config.guard is None else load_guard_config(config.guard)
    scanned_paths = config.artifacts if "artifacts" in config.check_names else ()
    return RunMetadata(
        date=get_utc_now(),
        method_version=METHOD_VERSION,
        features_digest=hashlib.sha256(repr(sorted(inputs.columns.features)).encode()).hexdigest(),
        sample_weight=config.sample_weight,
        seed=config.seed,
        checks=config.check_names,
        model=_describe_predictor(config, inputs)
        if inputs.target.is_predictor
        else _describe_generator(config, inputs),
        label=_describe_label(inputs),
        person=inputs.columns.person,
        input_spec=inputs.input_spec.summarize(),
        members=_describe_records(inputs.members, config.members, in_memory.members),
        non_members=_describe_records(inputs.non_members, config.non_members, in_memory.non_members)
        if inputs.non_members
        else None,
        population=_describe_records(inputs.population, config.population, in_memory.population)
        if inputs.population
        else None,
        attacker_records=len(splits.attacker.records),
        set_aside=splits.held_out is not splits.non_members,
        membership=config.membership,
        attribute=config.attribute,
        property=config.property_inference,
        extraction=config.extraction,
        poisoning=config.poisoning,
        evasion=config.evasion or EvasionConfig(),
        check_settings={
            name: config.get_check_config(name).model_dump(mode="json")
            for name in config.check_names
            if not AuditReport.has_top_level_key(name)
        },
        guard=guard.model_dump(mode="json", include=_RECORDED_GUARD_KEYS) if guard else None,
        exposure=config.exposure,
        controls=config.controls,
        artifacts=tuple(path.absolute().name for path in scanned_paths),
        data_sources=config.data_sources,
        versions={"modelassay": __version__, "python": platform.python_version(), **versions},
        language=inputs.language,
    )


def _describe_label(inputs: AuditInputs) -> str | None:
    """Return the label column, or the audited outputs of a multi-output model with the primary one first."""
    spec = inputs.members.spec
    if not spec.outputs:
        return inputs.columns.label or None
    names = [output.name for output in spec.outputs]
    primary_name = names.pop(spec.output_index)
    return ", ".join([primary_name, *names]) if spec.is_joint else primary_name


def _describe_predictor(config: AuditConfig, inputs: AuditInputs) -> ModelMetadata:
    target = inputs.target
    scores = target.predict_scores(_take_first(inputs.members, _MAX_PREDICTION_PROBES))
    return ModelMetadata(
        description=target.description,
        output=target.output_type,
        file=config.model.name if config.model else None,
        file_digest=_compute_model_digest(config.model),
        recipe_digest=target.trainer.digest if target.trainer else None,
        answers_digest=hashlib.sha256(scores.round(9).tobytes()).hexdigest(),
    )


def _describe_generator(config: AuditConfig, inputs: AuditInputs) -> ModelMetadata:
    """A model that returns only text is not sent its members, nor anything beyond the extraction queries."""
    target, outputs_digest = inputs.target, ""
    if scorer := target.get_capability(TokenScorer):
        statistics = scorer.compute_text_statistics(_take_first(inputs.members, _MAX_TEXT_PROBES))
        outputs_digest = compute_digest(statistics.round(2).tobytes())
    return ModelMetadata(
        description=target.description,
        output=target.output_type,
        file=get_short_name(config.model),
        file_digest=scorer.digest if scorer else None,
        recipe_digest=target.trainer.digest if target.trainer else None,
        answers_digest=outputs_digest,
    )


def _take_first(records: Records, count: int) -> Records:
    return records.select_rows(np.arange(min(len(records), count)))


def _describe_records(records: Records, file: Path | None, source: Any) -> RecordsMetadata:
    return RecordsMetadata(
        file=file.name if file else None,
        records=len(records),
        digest=records.compute_digest(),
        source_digest=_compute_digest_if_file(file) or _compute_digest_if_frame(source),
    )


def _compute_model_digest(path: Path | None) -> str | None:
    return compute_file_digest(model_path) if path and (model_path := expand_user_path(path)).exists() else None


def _compute_digest_if_file(path: Path | None) -> str | None:
    return compute_file_digest(file) if path and (file := expand_user_path(path)).is_file() else None


def _compute_digest_if_frame(source: Any) -> str | None:
    """The digest does not depend on the order of the rows or of the columns."""
    if isinstance(source, pd.DataFrame):
        with suppress(TypeError):  # unhashable cells
            row_hashes = pd.util.hash_pandas_object(source.rename(columns=str).sort_index(axis=1), index=False)
            return hashlib.sha256(np.sort(row_hashes.to_numpy()).tobytes()).hexdigest()
    return None
