"""Calling `from_pretrained` safely. Custom code and pickles are run only with `trust_pickle`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import transformers

from modelassay.core.errors import InputError, format_exception, format_values
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, CONFIG_FILE, has_safetensors, read_json


def build_loader_options(options: LoadOptions) -> dict[str, Any]:
    """Return the keywords for every call of `from_pretrained` on a directory."""
    return {"trust_remote_code": options.trust_pickle, "local_files_only": True}


def require_package(package: str, name: str) -> None:
    """Raise InputError unless `package`, which the model `name` needs, is installed."""
    if find_spec(package) is None:
        raise InputError(f"{name} needs {package}. Run: pip install {package}")


def validate_adapter_config(directory: Path, name: str, options: LoadOptions) -> None:
    """Require trust for a PEFT adapter that imports a module. `from_pretrained` loads any adapter that it finds."""
    if read_json(directory / ADAPTER_CONFIG_FILE).get("megatron_config"):
        options.require_trust(f"{name} names a module to import")


def validate_model_directory(directory: Path, name: str, options: LoadOptions) -> None:
    """Raise InputError unless `directory` holds a model that `options` allow to load. `name` is its display name."""
    if not (directory / CONFIG_FILE).is_file():
        raise InputError(
            f'{name} is neither a directory written by save_pretrained() nor a hub name such as "owner/model". '
            "Check the path."
        )
    validate_adapter_config(directory, name, options)
    config, index = read_json(directory / CONFIG_FILE), read_json(directory / "model.safetensors.index.json")
    weight_files = [*index.get("weight_map", {}).values(), config.get("transformers_weights", ".safetensors")]
    if not has_safetensors(directory) or not all(file.endswith(".safetensors") for file in weight_files):
        options.require_trust(
            f"{name} has pickled weights instead of safetensors", alternative="save it again with save_pretrained()"
        )
    # A kernel that is named as "owner/kernel" would be downloaded and run.
    has_hub_kernel = any("_implementation" in key and "/" in str(value) for key, value in config.items())
    if has_hub_kernel or ("auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING):
        options.require_trust(f"{name} has a custom implementation")


def load_network(auto_class: Any, directory: Path, options: LoadOptions, **overrides: Any) -> tuple[Any, set[str]]:
    """Return the network in a validated directory, and the names of the weights that its files lack."""
    network, loading_info = auto_class.from_pretrained(
        directory,
        use_safetensors=has_safetensors(directory),
        output_loading_info=True,
        **build_loader_options(options),
        **overrides,
    )
    return network, {*loading_info["missing_keys"], *(key for key, *_ in loading_info["mismatched_keys"])}


def reject_missing_weights(missing_names: Collection[str], name: str) -> None:
    """Raise InputError if any weight is missing: it would be random, and a random model leaks nothing."""
    if missing_names:
        raise InputError(
            f"{name} lacks the weights {format_values(sorted(missing_names), 3)}. "
            "Save the full model, including its head."
        )


@contextmanager
def translate_loading_errors(name: str, model_type: str) -> Iterator[None]:
    """Silence the library's progress bars and load reports, and convert its exceptions into InputError."""
    logging: Any = transformers.logging
    had_progress_bar, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a corrupt directory can raise anything
        raise InputError(
            f"Cannot load {name} as {model_type} ({format_exception(error)}). "
            "Save the model and its tokenizer or image processor into one directory with save_pretrained()."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()
