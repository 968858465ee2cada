"""Writing the commented plan of `modelassay init`."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import AuditInputs, InMemoryInputs, load_inputs
from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path, write_files_atomically
from modelassay.models.base import ModelSource
from modelassay.models.huggingface.config import is_hub_name
from modelassay.models.registry import is_language_model
from modelassay.rubric.controls import Control
from modelassay.training.base import RegularizableTrainer
from modelassay.training.config import RecipeConfig
from modelassay.training.executor import limit_threads_and_warnings

_SENSITIVE_COLUMN_NAME = re.compile(
    r"(?<![a-z])(age|sex|gender|race|ethnic\w*|marital|religion|nationality|country|disab\w*|orientation"
    r"|income|salary|pregnan\w*|diagnos\w*)(?![a-z])"
)
_SOURCE_KEYS = ("model", "architecture", "preprocessing", "members", "non_members", "population")


@dataclass(frozen=True, kw_only=True)
class _ModelProfile:
    """What decides which keys a plan shows. The defaults suit a tabular model that was not loaded."""

    labels: Sequence[str]
    sensitive: Sequence[str]
    description: str | None = None
    likely_sensitive: Sequence[str] = ()
    output_names: Sequence[str] = ()
    has_columns: bool = True
    is_language_model: bool = False
    is_network: bool = False
    is_costly: bool = False
    has_trainer: bool = False
    regularization: Mapping[str, Any] = field(default_factory=lambda: {"min_samples_leaf": 20})


def write_config_template(config: AuditConfig, file: Path, trust_pickle: bool) -> None:
    """Write a plan that has the values of `config`, and the other common keys as comments.

    Args:
        config: If it names a classifier or a regressor and its members, they are loaded to select the keys.
        file: The plan to write. Its paths are made relative to this file.
        trust_pickle: Whether code from the model's file may be run.

    Raises:
        InputError: `file` exists, or the model and the members cannot be loaded.
    """
    if file.exists():
        raise InputError(f"{file} already exists. Remove it, or name another file with --out.")
    source = ModelSource.from_value(config.model) if config.model else None
    profile = _ModelProfile(labels=config.label_names, sensitive=config.sensitive)
    if source and is_language_model(source):
        profile = replace(profile, is_language_model=True, is_costly=True)
    elif source and config.members:
        with limit_threads_and_warnings():
            profile = _build_profile(load_inputs(config, InMemoryInputs(), trust_pickle))
    recipe = config.recipe or RecipeConfig()
    sources = {key: getattr(config, key) for key in _SOURCE_KEYS} | {"train": recipe.train, "start": recipe.start}
    environment = Environment(
        loader=PackageLoader("modelassay.auditing", "."), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["toml"] = _format_toml_value
    text = environment.get_template("config_template.toml.jinja").render(
        sources={key: value and _make_relative(value, file.parent) for key, value in sources.items()},
        config=config,
        profile=profile,
        controls=get_args(Control),
    )
    write_files_atomically(file.parent, {file.name: text.encode()})


def _build_profile(inputs: AuditInputs) -> _ModelProfile:
    target, columns, spec = inputs.target, inputs.columns, inputs.members.spec
    candidates: list[dict[str, Any]] = (
        target.trainer.list_regularization_candidates() if isinstance(target.trainer, RegularizableTrainer) else []
    )
    requested_labels = inputs.input_spec.options.requested_columns.label_names
    return _ModelProfile(
        description=target.description,
        labels=(columns.label,) if columns.label else requested_labels,
        sensitive=columns.sensitive,
        likely_sensitive=[name for name in columns.features if _SENSITIVE_COLUMN_NAME.search(name.casefold())],
        output_names=[output.name for output in spec.outputs],
        has_columns=spec.layout not in ("image", "sparse"),
        is_network=target.parameter_count > 0,
        is_costly=target.is_costly_to_train,
        has_trainer=target.trainer is not None,
        regularization=candidates[len(candidates) // 2] if candidates else {},
    )


def _make_relative(source: str | Path, directory: Path) -> str:
    """Return a path or "file.py:function" relative to `directory`. A hub name or a "module:function" is unchanged."""
    if is_hub_name(name := Path(source).as_posix()) or (":" in Path(source).name and ".py:" not in name):
        return name
    return Path(os.path.relpath(expand_user_path(source), directory)).as_posix()


def _format_toml_value(value: Any) -> str:
    """JSON strings, numbers and arrays are valid TOML, except that TOML requires DEL to be escaped."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{json.dumps(key)} = {_format_toml_value(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
