"""Recognizing a classifier among objects and directories. This module imports no framework."""

from pathlib import Path
from typing import Any, Literal

from modelassay.core.files import expand_user_path
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.config import is_hub_name
from modelassay.models.huggingface.files import (
    ADAPTER_CONFIG_FILE,
    CONFIG_FILE,
    download_snapshot,
    has_config,
    read_json,
)

type Modality = Literal["text", "image"]

ARGUMENTS_FILE, STATE_FILE, CARD_FILE = "training_args.bin", "trainer_state.json", "README.md"
_MODALITY_BY_HEAD: dict[str, Modality] = {"ForSequenceClassification": "text", "ForImageClassification": "image"}
_PREPROCESSOR_ATTRIBUTES = ("processing_class", "tokenizer", "image_processor")


def split_network_and_preprocessor(model: Any) -> tuple[Any, Any]:
    """Return the network and the tokenizer or image processor of a pair, a pipeline or a Trainer.

    Any other object is returned with None.
    """
    if isinstance(model, tuple | list) and len(model) == 2:
        return model[0], model[1]
    if not any(
        base.__module__.startswith(("transformers.trainer", "transformers.pipelines")) for base in _list_classes(model)
    ):
        return model, None
    preprocessors = (getattr(model, name, None) for name in _PREPROCESSOR_ATTRIBUTES)
    return model.model, next((preprocessor for preprocessor in preprocessors if preprocessor is not None), None)


def is_peft_model(network: Any) -> bool:
    """Return whether `network` is a transformers model that PEFT has wrapped."""
    return any(base.__module__ == "peft.peft_model" for base in _list_classes(network))


def unwrap_network(network: Any) -> Any:
    """Return the transformers model inside a PEFT model, or `network` itself."""
    return network.get_base_model() if is_peft_model(network) else network


def get_network_modality(network: Any) -> Modality | None:
    """Return what `network` classifies; None if it is not a transformers classifier."""
    bases = _list_classes(unwrap_network(network))
    if not any(base.__module__ == "transformers.modeling_utils" for base in bases):
        return None
    return _find_modality([base.__name__ for base in bases])


def get_directory_modality(directory: Path) -> Modality | None:
    """Return what the model in `directory` classifies; None if it is not a classifier."""
    if adapter_config := read_json(directory / ADAPTER_CONFIG_FILE):
        class_name = (adapter_config.get("auto_mapping") or {}).get("base_model_class", "")
        return "text" if adapter_config.get("task_type") == "SEQ_CLS" else _find_modality([class_name])
    config = read_json(directory / CONFIG_FILE)
    return _find_modality(config.get("architectures") or ()) or ("image" if "pretrained_cfg" in config else None)


def resolve_directory(name: str, options: LoadOptions) -> Path:
    """Return the directory at the path `name`, or download it if that is a hub name."""
    if is_hub_name(name):
        return download_snapshot(name, options, (ARGUMENTS_FILE, CARD_FILE))
    return expand_user_path(name)


def list_checkpoints(directory: Path) -> list[Path]:
    """Return the `checkpoint-N` subdirectories that hold a model, the latest first."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in directory.glob("checkpoint-*")}
    checkpoints = [path for path, step in steps.items() if step.isdecimal() and has_config(path)]
    return sorted(checkpoints, key=lambda path: -int(steps[path]))


def select_checkpoint(directory: Path) -> Path:
    """Return `directory` if it holds a model; else the best checkpoint that its Trainer recorded, or the latest."""
    checkpoints = [] if has_config(directory) else list_checkpoints(directory)
    if not checkpoints:
        return directory
    best_name = get_best_checkpoint_name(read_json(checkpoints[0] / STATE_FILE))
    return next((path for path in checkpoints if path.name == best_name), checkpoints[0])


def get_best_checkpoint_name(state: dict[str, Any]) -> str:
    """Return the name of the best checkpoint in a Trainer's state; empty if it tracked none."""
    return str(state.get("best_model_checkpoint") or "").replace("\\", "/").rpartition("/")[2]


def _find_modality(class_names: Any) -> Modality | None:
    return next((value for head, value in _MODALITY_BY_HEAD.items() if any(head in name for name in class_names)), None)


def _list_classes(value: Any) -> tuple[type, ...]:
    return type(value).__mro__
