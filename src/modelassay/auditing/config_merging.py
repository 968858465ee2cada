"""Merging a plan file with flags or keyword arguments, which take precedence."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from modelassay.auditing.config import AuditConfig
from modelassay.core.config_loading import read_toml, validate_config
from modelassay.core.files import expand_user_path
from modelassay.models.huggingface.config import is_hub_name

_PATH_KEYS = ("model", "members", "non_members", "population", "out", "guard", "history")
_SOURCE_KEYS = ("architecture", "preprocessing", "reference_model")
_SECTION_PATH_KEYS = {"endpoint": "alarm_log", "guard": "profile"}
_SECTION_SOURCE_KEYS = {"recipe": ("train", "start"), "language": ("reference", "students")}


def load_config(plan_file: str | Path | None, overrides: Mapping[str, Any], budget: int | None = None) -> AuditConfig:
    """Return the validated settings of an audit.

    Args:
        plan_file: A TOML plan, or None.
        overrides: Values by top-level key. A mapping updates that section, and None leaves the plan's value.
        budget: Overrides `extraction.budget`.
    """
    values = _read_plan_file(Path(plan_file)) if plan_file else {}
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(values.get(key), dict):
            values[key] = {**values[key], **value}
        elif value is not None:
            values[key] = value
    if budget is not None and isinstance(extraction := values.get("extraction", {}), Mapping):
        values["extraction"] = {**extraction, "budget": budget}
        if plan_file and extraction.get("budget") != budget:  # an approval covers only the plan's own budget
            values["extraction"]["approved"] = False
    return validate_config(AuditConfig, values)


def _read_plan_file(plan_file: Path) -> dict[str, Any]:
    """Return the plan's values, with its paths resolved against its directory."""
    values, directory = read_toml(plan_file), plan_file.parent
    for key in _PATH_KEYS:
        if isinstance(values.get(key), str) and not (key == "model" and is_hub_name(values[key], directory)):
            values[key] = directory / expand_user_path(values[key])
    values |= {key: _resolve_source(directory, values[key]) for key in _SOURCE_KEYS if key in values}
    for name, key in _SECTION_PATH_KEYS.items():
        if isinstance(section := values.get(name), dict) and isinstance(section.get(key), str):
            section[key] = directory / section[key]
    for name, keys in _SECTION_SOURCE_KEYS.items():
        if isinstance(section := values.get(name), dict):
            section |= {key: _resolve_source(directory, section[key]) for key in keys if key in section}
    # Validation reports a malformed section, with a better message than these errors have.
    with suppress(AttributeError, TypeError):
        for trigger in values.get("poisoning", {}).get("triggers", {}).values():
            if "records" in trigger:
                trigger["records"] = directory / expand_user_path(trigger["records"])
    with suppress(AttributeError, TypeError):
        for arm in values.get("arms", {}).values():
            if "train" in arm:
                arm["train"] = _resolve_source(directory, arm["train"])
    with suppress(KeyError, TypeError):
        artifacts = [values["artifacts"]] if isinstance(values["artifacts"], str) else values["artifacts"]
        values["artifacts"] = [directory / expand_user_path(path) for path in artifacts]
    return values


def _resolve_source(directory: Path, source: Any) -> Any:
    """Resolve a path, a "file.py:function" or a list of them. A hub name or a "module:function" is unchanged."""
    if isinstance(source, list):
        return [_resolve_source(directory, item) for item in source]
    if not isinstance(source, str) or is_hub_name(source, directory) or (":" in source and ".py:" not in source):
        return source
    return str(directory / source)
