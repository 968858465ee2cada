"""Loading a module, or its weights, from a file."""

from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors.torch import load_file

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions, ModelSource
from modelassay.models.containers import add_working_directory_to_path


def load_torch_file(file: Path, source: ModelSource, options: LoadOptions) -> Any:
    """Return the module, the exported program or the checkpoint in `file`. Only weights load without trust."""
    if file.suffix == ".safetensors":
        return load_file(file)
    is_torchscript = any("/code/" in name for name in source.archive_names)
    is_exported = any(name.endswith("archive_format") for name in source.archive_names)
    if not (is_torchscript or is_exported):
        with suppress(UnpicklingError):  # it holds more than tensors and plain values, or has the legacy format
            return torch.load(file, map_location="cpu", weights_only=True)
    options.require_trust(
        f"{file.name} is a torch file that cannot be read as weights only",
        alternative="save only module.state_dict(), and pass --architecture",
    )
    add_working_directory_to_path()
    if is_torchscript:
        return _load_torchscript(file)
    return torch.export.load(file) if is_exported else torch.load(file, map_location="cpu", weights_only=False)


def _load_torchscript(file: Path) -> Any:
    if (load := getattr(torch.jit, "load", None)) is None:
        raise InputError(
            f"{file.name} is a TorchScript file, and torch {torch.__version__} has no torch.jit.load. "
            "Save the original module with torch.export.save (.pt2) or torch.save, or export it to ONNX. "
            "To audit this file as it is, run: pip install 'torch==2.13.*'"
        )
    return load(file, map_location="cpu")
