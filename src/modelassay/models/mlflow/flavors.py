"""Locating the model's own file or directory inside an MLflow model directory, by flavor."""

import atexit
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

from modelassay.core.errors import InputError
from modelassay.models.mlflow.manifest import Manifest

_FILE_KEYS = {
    "sklearn": "pickled_model",
    **dict.fromkeys(("xgboost", "lightgbm", "catboost", "statsmodels", "onnx"), "data"),
}
"""By flavor, the key that names the model's file."""
_DIRECTORY_KEYS = {"pytorch": "model_data", "keras": "data", "tensorflow": "data"}
"""By flavor, the key that names the directory with one of `_NETWORK_FILE_NAMES`."""
_NETWORK_FILE_NAMES = ("model.pth", "model.pt2", "model.keras", "model.h5")


def find_native_path(manifest: Manifest) -> Path | None:
    """Return the model in its library's own format; None if it has no flavor that an adapter loads."""
    for name, flavor in manifest.flavors.items():
        if name == "transformers":
            return _merge_pipeline_directories(manifest, flavor)
        if file_name := flavor.get(_FILE_KEYS.get(name, "")):
            return manifest.resolve_path(file_name)
        if directory_name := flavor.get(_DIRECTORY_KEYS.get(name, "")):
            directory = manifest.resolve_path(directory_name)
            for file_name in _NETWORK_FILE_NAMES:
                if (directory / file_name).is_file():
                    return manifest.resolve_path(PurePosixPath(directory_name, file_name))
    return None


def _merge_pipeline_directories(manifest: Manifest, flavor: Mapping[str, Any]) -> Path:
    """Return a temporary `save_pretrained` directory that links to the network and to its tokenizer or processor."""
    if "model_binary" not in flavor or "peft_adaptor" in flavor:
        raise InputError(
            f"{manifest.directory} holds a PEFT adapter or a reference to a hub model, not the complete weights. "
            "Load it with mlflow.transformers.load_model, and pass the pipeline or its save_pretrained directory."
        )
    components = sorted(path.relative_to(manifest.directory) for path in manifest.directory.glob("components/*"))
    directories = [manifest.resolve_path(path) for path in (*components, flavor["model_binary"])]
    files = {file.name: file for directory in directories for file in directory.iterdir()}
    merged_directory = Path(mkdtemp(prefix="modelassay-"), manifest.directory.resolve().name)
    atexit.register(shutil.rmtree, merged_directory.parent, ignore_errors=True)
    merged_directory.mkdir()
    for name, file in files.items():
        link_target = manifest.resolve_path(file.relative_to(manifest.directory))
        (merged_directory / name).symlink_to(link_target.resolve())
    return merged_directory
