"""Loading a Keras file without running its code, unless it is trusted.

`safe_mode` relies on a denylist, and has had gaps for HDF5 files, so the configuration is checked against an allowlist.
"""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from modelassay.core.errors import InputError, format_exception, format_values
from modelassay.core.limits import MIB, parse_json, validate_size
from modelassay.models.base import LoadOptions, ModelSource
from modelassay.models.containers import add_working_directory_to_path
from modelassay.models.keras.backend import keras

_MAX_CONFIG_BYTES = 64 * MIB
_MIN_SAFE_VERSION = (3, 16)
"""It refuses HDF5 links to other files, and nested configurations that leave safe mode."""
_ALLOWED_MODULES = re.compile(
    r"builtins|keras|keras\.(src\.)?(activations|constraints|dtype_policies|initializers|layers|losses|metrics|models"
    r"|ops|optimizers|quantizers|regularizers)(\..+)?|keras\.src\.(applications|backend|legacy|trainers)\..+"
)
_UNSAFE_CLASS_NAMES = ("Lambda", "__lambda__", "__typespec__", "JaxLayer", "TFSMLayer", "TorchModuleWrapper")
_FUNCTION_HINT = "pass --model FILE.py:NAME --trust-pickle, where the function NAME takes no argument and returns"


def load_model(source: ModelSource, options: LoadOptions) -> Any:
    """Return the model at `source.path`, with its optimizer.

    Raises:
        InputError: The file holds only weights, refers to code without `options.trust_pickle`, or cannot be loaded.
    """
    assert source.path is not None
    path = source.path
    nodes = list(_iter_nodes([parse_json(text, path.name) for text in _read_config_texts(source, path)]))
    if unsafe_names := sorted(set(filter(None, map(_find_unsafe_name, nodes)))):
        options.require_trust(f"{path.name} refers to {format_values(unsafe_names)}")
    if tuple(map(int, keras.__version__.split(".")[:2])) < _MIN_SAFE_VERSION:
        options.require_trust(f"{path.name} may exploit Keras {keras.__version__}", alternative="upgrade Keras")
    custom_objects = _import_custom_objects(nodes) if options.trust_pickle else {}
    try:
        with TemporaryDirectory() as directory:
            # Keras selects the format by the suffix, and Keras 2 wrote HDF5 under any name.
            suffix = ".keras" if source.archive_names else ".h5"
            is_loadable = path.is_dir() or path.suffix == suffix
            file = path if is_loadable else shutil.copyfile(path, Path(directory, f"model{suffix}"))
            return keras.saving.load_model(file.resolve(), custom_objects, safe_mode=not options.trust_pickle)
    except Exception as error:  # a corrupt file can raise anything
        cause: BaseException = error
        while cause.__context__:  # each enclosing layer wraps the error in one that quotes its configuration
            cause = cause.__context__
        raise InputError(
            f"Keras cannot load {path} ({format_exception(cause)}). Install any library that it names. If the model "
            f"has custom objects, {_FUNCTION_HINT} the loaded model."
        ) from error


def _read_config_texts(source: ModelSource, path: Path) -> list[str]:
    """Return the JSON of the architecture and, for an HDF5 file, that of the compile arguments."""
    if source.archive_names:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo("config.json").file_size
            validate_size(f"config.json in {path.name}", size, _MAX_CONFIG_BYTES, "Save the model again.")
            return [archive.read("config.json").decode()]
    if path.is_dir():
        return [(path / "config.json").read_text(encoding="utf-8")]
    with import_module("h5py").File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path.name} is an HDF5 file without a Keras architecture, such as save_weights writes. Save the "
                f'model with model.save("model.keras"), or {_FUNCTION_HINT} the model with its weights loaded.'
            )
        texts = [file.attrs[name] for name in ("model_config", "training_config") if name in file.attrs]
    return [text.decode() if isinstance(text, bytes) else text for text in texts]


def _iter_nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every JSON object in `value`."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iter_nodes(item)


def _find_unsafe_name(node: dict[str, Any]) -> str | None:
    """Return what `node` refers to, if that can run code, import a module or read another file."""
    if isinstance(vocabulary := node.get("vocabulary"), str):
        return vocabulary
    if node.get("class_name") in _UNSAFE_CLASS_NAMES:
        return str(node["class_name"])
    return f"{node['module']}.{_get_object_name(node)}" if _has_custom_module(node) else None


def _has_custom_module(node: dict[str, Any]) -> bool:
    return "class_name" in node and bool(node.get("module")) and not _ALLOWED_MODULES.fullmatch(str(node["module"]))


def _get_object_name(node: dict[str, Any]) -> str:
    return str(node.get("config") if node["class_name"] == "function" else node["class_name"])


def _import_custom_objects(nodes: list[dict[str, Any]]) -> dict[str, Any]:
    """Import the modules of the custom classes and functions, which also registers those that are decorated."""
    add_working_directory_to_path()
    custom_objects = {}
    for node in filter(_has_custom_module, nodes):
        with suppress(ImportError, AttributeError):  # Keras then names the missing object
            name = _get_object_name(node)
            custom_objects[name] = getattr(import_module(node["module"]), name)
    return custom_objects
