"""Loading a classifier's network with its tokenizer or image processor."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.classifiers.provenance import Provenance, list_base_names, list_run_directories
from modelassay.models.huggingface.classifiers.sources import (
    Modality,
    get_directory_modality,
    get_network_modality,
    resolve_directory,
    select_checkpoint,
    split_network_and_preprocessor,
    unwrap_network,
)
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, CONFIG_FILE, download_snapshot, read_json
from modelassay.models.huggingface.pretrained import (
    build_loader_options,
    load_network,
    reject_missing_weights,
    require_package,
    translate_loading_errors,
    validate_model_directory,
)

_AUTO_CLASS_NAMES = {"text": "AutoModelForSequenceClassification", "image": "AutoModelForImageClassification"}
_PREPROCESSOR_FILE_PATTERNS = {"text": ("tokenizer*", "vocab.*", "*.model"), "image": ("*processor_config.json",)}


@dataclass(frozen=True, kw_only=True)
class LoadedClassifier:
    """A transformers classifier.

    Attributes:
        network: The model as it was given or loaded. It may be a PEFT model.
        preprocessor: Its tokenizer or image processor; None if none was found.
        modality: What it classifies.
        provenance: What its files or its Trainer record.
        directory: The directory from which it was loaded; None for an object.
    """

    network: Any
    preprocessor: Any
    modality: Modality
    provenance: Provenance
    directory: Path | None = None


def load_classifier(model: Any, options: LoadOptions) -> LoadedClassifier:
    """Load a path or an object that the adapter accepts. A missing preprocessor is taken from the base model.

    Raises:
        InputError: Its files are incomplete or corrupt, or they require `trust_pickle`.
    """
    if isinstance(model, Path):
        return _load_directory(model.as_posix(), options)
    network, preprocessor = split_network_and_preprocessor(model)
    modality = get_network_modality(network)
    assert modality is not None
    origin = unwrap_network(network).name_or_path
    base_names = (origin,) if origin else ()
    if preprocessor is None:
        with translate_loading_errors(origin, "a preprocessor"):
            directories = [Path(name) for name in base_names if Path(name).is_dir()]
            preprocessor = _find_preprocessor(directories, base_names, modality, options)
    elif not hasattr(preprocessor, "get_vocab" if modality == "text" else "preprocess"):
        raise InputError(
            f"Cannot use a {type(preprocessor).__name__} as the preprocessor of a {type(network).__name__}. "
            f"Pass the pair (model, {'tokenizer' if modality == 'text' else 'image_processor'})."
        )
    is_trainer = hasattr(model, "args") and hasattr(model, "state")
    return LoadedClassifier(
        network=network,
        preprocessor=deepcopy(preprocessor),  # calling a tokenizer resets its truncation
        modality=modality,
        provenance=Provenance.from_trainer(model, base_names) if is_trainer else Provenance(base_names=base_names),
    )


def resolve_recorded_directory(name: str, options: LoadOptions) -> Path:
    """Return `resolve_directory(name)`. A name that a model records may also be a hub name without an owner."""
    if "/" not in name and not expand_user_path(name).exists():
        return download_snapshot(name, options)
    return resolve_directory(name, options)


def load_saved_network(
    directory: Path, name: str, modality: Modality, options: LoadOptions, **overrides: Any
) -> tuple[Any, set[str]]:
    """Return a classifier with the weights in `directory`, and the names of the weights that its files lack."""
    validate_model_directory(directory, name, options)
    if _is_timm_directory(directory):
        require_package("timm", name)
    return load_network(getattr(transformers, _AUTO_CLASS_NAMES[modality]), directory, options, **overrides)


def _load_directory(name: str, options: LoadOptions) -> LoadedClassifier:
    with translate_loading_errors(name, "a classifier"):
        directory = select_checkpoint(resolve_directory(name, options))
        modality = get_directory_modality(directory)
        assert modality is not None
        if (directory / ADAPTER_CONFIG_FILE).is_file():
            from modelassay.models.huggingface.classifiers.peft_adapters import load_peft_network

            network = load_peft_network(directory, name, modality, options)
        else:
            network, missing_names = load_saved_network(directory, name, modality, options)
            reject_missing_weights(missing_names, name)
        preprocessor = _find_preprocessor(
            list_run_directories(directory), list_base_names(directory), modality, options
        )
        return LoadedClassifier(
            network=network,
            preprocessor=preprocessor,
            modality=modality,
            provenance=Provenance.from_directory(directory),
            directory=directory,
        )


def _find_preprocessor(
    directories: list[Path], base_names: tuple[str, ...], modality: Modality, options: LoadOptions
) -> Any:
    """Return the first preprocessor in `directories`, else that of `recipe.start`, else that of a recorded base."""
    for directory in directories:
        if (preprocessor := _load_preprocessor(directory, modality, options)) is not None:
            return preprocessor
    start = options.recipe and options.recipe.start
    if isinstance(start, str | Path):
        return _load_preprocessor(resolve_directory(Path(start).as_posix(), options), modality, options)
    for name in base_names:
        with suppress(InputError):  # the download failed; token IDs and pixel tensors need no preprocessor
            return _load_preprocessor(resolve_recorded_directory(name, options), modality, options)
    return None


def _load_preprocessor(directory: Path, modality: Modality, options: LoadOptions) -> Any:
    has_files = any(any(directory.glob(pattern)) for pattern in _PREPROCESSOR_FILE_PATTERNS[modality])
    if not (has_files or _is_timm_directory(directory)):
        return None
    auto_class: Any = transformers.AutoTokenizer if modality == "text" else transformers.AutoImageProcessor
    return auto_class.from_pretrained(directory, **build_loader_options(options))


def _is_timm_directory(directory: Path) -> bool:
    return "pretrained_cfg" in read_json(directory / CONFIG_FILE)
