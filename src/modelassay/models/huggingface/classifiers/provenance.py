"""What a classifier's files record about its training. Nothing here runs code from them."""

import io
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, override

import yaml

from modelassay.core.limits import MIB
from modelassay.models.huggingface.classifiers.sources import (
    ARGUMENTS_FILE,
    CARD_FILE,
    STATE_FILE,
    get_best_checkpoint_name,
    list_checkpoints,
)
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, CONFIG_FILE, read_json


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a classifier was trained, as far as that is recorded.

    Attributes:
        arguments: The scalar values of its `TrainingArguments`, and `world_size`; empty if they are unknown.
        stop_fraction: The fraction of the Trainer's steps after which the weights were saved.
        base_names: The paths or hub names that are recorded as its base model, the most reliable first.
    """

    arguments: Mapping[str, Any] = field(default_factory=dict)
    stop_fraction: float = 1
    base_names: tuple[str, ...] = ()

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return the provenance of a `save_pretrained` directory or a checkpoint."""
        arguments = read_arguments(directory)
        state = read_json(directory / STATE_FILE)
        is_best = not directory.name.startswith("checkpoint-") and arguments.get("load_best_model_at_end", False)
        if is_best and not state:
            checkpoints = [*list_checkpoints(directory), *list_checkpoints(Path(arguments.get("output_dir") or "."))]
            states = (read_json(path / STATE_FILE) for path in checkpoints if read_arguments(path) == arguments)
            state = next(states, {})
        stop_fraction = _compute_stop_fraction(state, is_best=is_best)
        return cls(arguments=arguments, stop_fraction=stop_fraction, base_names=list_base_names(directory))

    @classmethod
    def from_trainer(cls, trainer: Any, base_names: tuple[str, ...]) -> Self:
        """Return the provenance of the model of a `transformers.Trainer`."""
        stop_fraction = _compute_stop_fraction(vars(trainer.state), is_best=trainer.args.load_best_model_at_end)
        arguments = _parse_arguments(pickle.dumps(trainer.args))
        return cls(arguments=arguments, stop_fraction=stop_fraction, base_names=base_names)


def read_arguments(directory: Path) -> dict[str, Any]:
    """Return the scalar values in the directory's training_args.bin; empty if it is missing or unreadable."""
    with (
        suppress(Exception),
        zipfile.ZipFile(directory / ARGUMENTS_FILE) as archive,
    ):  # a corrupt pickle raises anything
        [entry_name] = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(entry_name) as stream:
            return _parse_arguments(stream.read(MIB))
    return {}


def list_base_names(directory: Path) -> tuple[str, ...]:
    """Return the base models that an adapter's config, the model cards and the model's config name."""
    config = read_json(directory / CONFIG_FILE)
    names = [
        read_json(directory / ADAPTER_CONFIG_FILE).get("base_model_name_or_path"),
        *(_read_card_base_name(path / CARD_FILE) for path in list_run_directories(directory)),
        config.get("_name_or_path"),
    ]
    if tag := config.get("pretrained_cfg", {}).get("tag"):
        names.append(f"timm/{config.get('architecture')}.{tag}")
    return tuple(dict.fromkeys(name for name in names if name and isinstance(name, str)))


def list_run_directories(directory: Path) -> list[Path]:
    """Return `directory` and, if it is a checkpoint, the Trainer's output directory."""
    return [directory, directory.parent] if directory.name.startswith("checkpoint-") else [directory]


def _read_card_base_name(file: Path) -> Any:
    with suppress(OSError, ValueError, TypeError, LookupError, yaml.YAMLError):  # the card and its header are optional
        name = yaml.safe_load(file.read_text(encoding="utf-8-sig").split("---")[1])["base_model"]
        return name[0] if isinstance(name, list) else name
    return None


def _compute_stop_fraction(state: Mapping[str, Any], *, is_best: bool) -> float:
    best_step = get_best_checkpoint_name(dict(state)).removeprefix("checkpoint-")
    step = int(best_step) if is_best and best_step.isdecimal() else state.get("global_step")
    return min(1, step / state["max_steps"]) if step and state.get("max_steps") else 1


def _parse_arguments(content: bytes) -> dict[str, Any]:
    attributes = _InertUnpickler(io.BytesIO(content)).load().state
    values = {name: _get_scalar(value) for name, value in attributes.items()}
    process_state = getattr(attributes.get("distributed_state"), "state", {})
    values["world_size"] = process_state.get("num_processes")
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}


def _get_scalar(value: Any) -> Any:
    """An enumeration's member is pickled as a call whose last argument is its value or its name."""
    return str(value.arguments[-1]).lower() if isinstance(value, _Placeholder) and value.arguments else value


class _Placeholder(dict[Any, Any]):
    """Takes the place of every class and function in a pickle, and only records what it is given."""

    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing, so the pickle can call nothing but `_Placeholder`."""

    @override
    def find_class(self, module: str, name: str) -> type[_Placeholder]:
        return _Placeholder
