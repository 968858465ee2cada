"""Importing Keras on an installed backend. The other modules of this package import `keras` from here."""

import json
import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path

_BACKENDS = ("tensorflow", "torch", "jax")


def _import_keras() -> Any:
    """Keras defaults to TensorFlow, and writes that default to keras.json, even where it is not installed."""
    installed_backends = [name for name in _BACKENDS if find_spec(name)]
    if find_spec("keras") is None or not installed_backends:
        raise InputError("A Keras model needs Keras 3 and one of its backends. Run: pip install keras torch")
    if _read_configured_backend() not in installed_backends:
        os.environ.setdefault("KERAS_BACKEND", installed_backends[0])  # worker processes inherit it
    return import_module("keras")


def _read_configured_backend() -> Any:
    with suppress(OSError, ValueError):
        config_file = Path(expand_user_path(os.environ.get("KERAS_HOME", "~/.keras")), "keras.json")
        return json.loads(config_file.read_bytes()).get("backend")
    return None


keras = _import_keras()


def limit_threads() -> None:
    """Use one CPU thread on the torch backend, as for every other library."""
    if keras.backend.backend() == "torch":
        import_module("torch").set_num_threads(1)
