"""Loading the PEFT adapter of a classifier onto its base model."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.classifiers.loading import load_saved_network, resolve_recorded_directory
from modelassay.models.huggingface.classifiers.sources import Modality
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, CONFIG_FILE, read_json
from modelassay.models.huggingface.pretrained import reject_missing_weights, require_package, validate_adapter_config

_HEAD_NAMES = {"classifier", "score", "classification_head", "fc", "head"}


def load_peft_network(directory: Path, name: str, modality: Modality, options: LoadOptions) -> Any:
    """Return the PEFT model for the adapter in `directory`. `recipe.start` overrides the base model that it records.

    Raises:
        InputError: The base model is unavailable, or neither it nor the adapter holds the classifier's head.
    """
    require_package("peft", name)
    import peft

    config, weights_file = read_json(directory / ADAPTER_CONFIG_FILE), directory / "adapter_model.safetensors"
    validate_adapter_config(directory, name, options)
    start = options.recipe and options.recipe.start
    base_name = Path(start).as_posix() if isinstance(start, str | Path) else config.get("base_model_name_or_path")
    if not base_name or not weights_file.is_file():
        raise InputError(
            f"The PEFT adapter {name} needs {weights_file.name} and a base model. Name the base with --base-model, "
            "or save the full model with merge_and_unload().save_pretrained()."
        )
    shapes = {key: weight.shape for key, weight in load_file(weights_file).items()}
    overrides: dict[str, Any] = {"ignore_mismatched_sizes": True}
    # An adapter does not record the number of classes, which is the output size of its head's narrowest layer.
    if head_sizes := [shape[0] for key, shape in shapes.items() if _is_head_weight(key)]:
        overrides["num_labels"] = min(head_sizes)
    if labels := read_json(directory / CONFIG_FILE).get("id2label"):
        overrides["id2label"] = {int(index): label for index, label in labels.items()}
    base_directory = resolve_recorded_directory(base_name, options)
    network, missing_names = load_saved_network(base_directory, base_name, modality, options, **overrides)
    reject_missing_weights([key for key in missing_names if f"base_model.model.{key}" not in shapes], name)
    return peft.PeftModel.from_pretrained(network, directory)


def _is_head_weight(key: str) -> bool:
    return "lora_" not in key and not _HEAD_NAMES.isdisjoint(key.split("."))
