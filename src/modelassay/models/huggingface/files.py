"""Locating the files of a Hugging Face model. This module imports no framework."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions

CONFIG_FILE, ADAPTER_CONFIG_FILE = "config.json", "adapter_config.json"
_DATA_FILE_PATTERNS = ("*.json", "*.safetensors", "*.txt", "*.model", "*.spm", "*.tiktoken", "*.jinja")


def download_files(name: str, patterns: Sequence[str]) -> Path:
    """Download the top-level files of the hub model `name` that match `patterns`, and return their directory."""
    try:
        import huggingface_hub
        from huggingface_hub.utils.tqdm import disable_progress_bars

        with disable_progress_bars():
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns), ignore_patterns=["*/*"]))
    except Exception as error:  # the hub client's exceptions have no common base class
        raise InputError(
            f"{name} is not a directory, and cannot be downloaded from the Hugging Face hub ({type(error).__name__}). "
            "Check the path or the name, and your access to the hub."
        ) from error


def download_snapshot(name: str, options: LoadOptions, extra_patterns: Sequence[str] = ()) -> Path:
    """Download the hub model `name`. Its code and its pickled weights are downloaded only with `trust_pickle`."""
    patterns = [*_DATA_FILE_PATTERNS, *extra_patterns]
    if not options.trust_pickle:
        return download_files(name, patterns)
    directory = download_files(name, [*patterns, "*.py"])
    return directory if has_safetensors(directory) else download_files(name, ["*_model*.bin"])


def has_config(directory: Path) -> bool:
    """Return whether `directory` holds the configuration of a model or of a PEFT adapter."""
    return any((directory / name).is_file() for name in (CONFIG_FILE, ADAPTER_CONFIG_FILE))


def has_safetensors(directory: Path) -> bool:
    """Return whether `directory` holds a full model's weights in the safetensors format."""
    return any(directory.glob("model*.safetensors"))


def read_json(file: Path) -> dict[str, Any]:
    """Return the object in `file`, or an empty one if there is no such file."""
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}
