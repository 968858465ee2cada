"""Digests of an experiment's design. They are stored in log names and seals, so their inputs must not change."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError
from modelassay.core.user_code import UserCode
from modelassay.experiments.config import ExperimentArmConfig, ExperimentConfig
from modelassay.experiments.suites import Suite, SuiteSplit

SHORT_DIGEST_LENGTH = 12

_EXCLUDED_EXPERIMENT_KEYS = {"suite", "out", "arms", "concurrency", "retries", "keep_replies", "encoding"}
_EXCLUDED_ARM_KEYS: Any = {"builders": True, "change": True, "chat": {"input_price", "output_price", "api_key_env"}}
_DECISION_RULE_KEYS = ("baseline", "effect", "utility", "refusal", "margin", "cluster", "outcomes")
_SHELL_SEPARATORS = re.compile(r"[\s=;&|'\"]+")
_MAX_PATH_LENGTH = 199
"""A longer command argument is not tested as a path."""


@dataclass(frozen=True, kw_only=True)
class DesignDigests:
    """What identifies a run."""

    arms: dict[str, str]
    """By arm name: the digest of the arm's config and source files."""
    rules: str
    """The digest of the outcomes, their functions' source files, and the decision's parameters."""
    design: str
    """The digest of all that affects the results, including the cases. It names the run log."""


def compute_design_digests(
    experiment: ExperimentConfig, suite: Suite, part: SuiteSplit, *, directory: Path, user_code: UserCode
) -> DesignDigests:
    """Compute the digests of a run on `part` of `suite`. `directory` is that of the experiment file."""
    arm_digests = {
        name: _compute_arm_digest(arm, experiment, directory, user_code) for name, arm in experiment.arms.items()
    }
    judge_digests = [
        _compute_source_digest(file)
        for rule in experiment.outcomes.values()
        if rule.python
        for file in user_code.list_source_files(rule.python)
    ]
    config = experiment.model_dump(mode="json", exclude=_EXCLUDED_EXPERIMENT_KEYS, exclude_defaults=True)
    return DesignDigests(
        arms=arm_digests,
        rules=compute_json_digest([judge_digests, {key: config.get(key) for key in _DECISION_RULE_KEYS}]),
        design=compute_json_digest(
            [suite.version, suite.compute_digest(part), arm_digests, experiment.changes, judge_digests, config]
        ),
    )


def compute_json_digest(value: Any) -> str:
    """Return the SHA-256 digest of `value` as JSON with sorted keys, in hexadecimal."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _compute_arm_digest(
    arm: ExperimentArmConfig, experiment: ExperimentConfig, directory: Path, user_code: UserCode
) -> str:
    files = [
        *(user_code.list_source_files(arm.python) if arm.python else []),
        *_find_command_files(arm.command or [], directory),
        *(file for pattern in arm.files for file in _find_matching_files(pattern, directory)),
    ]
    config = arm.model_dump(mode="json", exclude=_EXCLUDED_ARM_KEYS, exclude_defaults=True)
    return compute_json_digest([config, experiment.conditions, [_compute_source_digest(file) for file in files]])


def _find_command_files(command: list[str], directory: Path) -> list[Path]:
    tokens = dict.fromkeys(token for argument in command for token in (argument, *_SHELL_SEPARATORS.split(argument)))
    return [directory / token for token in tokens if len(token) <= _MAX_PATH_LENGTH and (directory / token).is_file()]


def _find_matching_files(pattern: str, directory: Path) -> list[Path]:
    if (directory / pattern).is_file():
        return [directory / pattern]
    if files := sorted(filter(Path.is_file, directory.glob(pattern))):
        return files
    raise InputError(f"No file matches {pattern!r} in an arm's `files`. Give a pattern relative to {directory}.")


def _compute_source_digest(file: Path) -> str:
    """Hash a file with LF line endings, so that a checkout on Windows has the same digest."""
    hasher = hashlib.sha256()
    with file.open("rb") as stream:
        for line in stream:
            hasher.update(line.replace(b"\r\n", b"\n"))
    return hasher.hexdigest()
