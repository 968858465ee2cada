"""Selecting the adapter for a model, among those that modelassay and other installed packages register.

The first of these that accepts a source loads it:

1. the built-in adapters of specific libraries, so that another package cannot take over their models;
2. the adapters of other packages, which are imported only now;
3. the built-in fallbacks, for any estimator and any function.

Each group is sorted by `order`, then by name. A skops file or `FILE.py:NAME` is unpacked first, and a file that no
adapter accepts is unpacked as a pickle. The object inside is then dispatched like any other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from modelassay.core.errors import InputError, ModelAssayError, format_exception
from modelassay.core.files import require_file
from modelassay.core.registry import is_built_in, list_entry_points, load_named_plugin
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.containers import (
    is_python_reference,
    is_skops_file,
    load_pickle,
    load_python_object,
    load_skops,
    translate_file_errors,
)
from modelassay.models.unsupported import FUNCTION_HINT, build_directory_error, build_object_error

_GROUP = "modelassay.adapters"


class AdapterMatch(NamedTuple):
    """An adapter, and the source that it accepts: the original one, or the object from inside a container."""

    adapter: ModelAdapter
    source: ModelSource


def load_target(model: Any, options: LoadOptions | None = None) -> Target | BlackBox:
    """Load a model with the first adapter that accepts it.

    Args:
        model: An object, a path or a `ModelSource`.
        options: By default the model is loaded for an audit, and no file is trusted.

    Raises:
        InputError: No adapter accepts the model, it needs `trust_pickle`, or loading failed.
    """
    options = options or LoadOptions()
    adapter, source = resolve_adapter(
        model if isinstance(model, ModelSource) else ModelSource.from_value(model), options
    )
    with translate_file_errors(source.file) if source.file else _translate_adapter_errors(adapter):
        loaded = adapter.load_target(source, options)
    if not isinstance(loaded, Target | BlackBox):
        raise InputError(
            f"The {adapter.name} adapter's load_target returned {loaded!r:.60}, not a Target or a BlackBox."
        )
    return loaded


def resolve_adapter(source: ModelSource, options: LoadOptions) -> AdapterMatch:
    """Unpack `source` if it is a container, and return the adapter for it. Errors are as in `load_target`."""
    if source.path and is_python_reference(source.path):
        source = ModelSource.from_value(
            load_python_object(source.path, options), is_text_generator=source.is_text_generator
        )
    if source.path:
        with translate_file_errors(source.path):
            if is_skops_file(source):
                model = load_skops(source.path, options)
            elif adapter := _find_adapter(source):
                return AdapterMatch(adapter, source)
            elif source.path.is_dir():
                raise build_directory_error(source.path)
            else:
                model = load_pickle(require_file(source.path), options)
        source = replace(source, model=model, path=None)
    if adapter := _find_adapter(source):
        return AdapterMatch(adapter, source)
    raise build_object_error(source.model)


def is_language_model(source: ModelSource) -> bool:
    """Return whether `source` is declared or known to be a language model, without loading or unpacking it."""
    if source.is_text_generator:
        return True
    if source.file or (source.path and is_python_reference(source.path)):
        return False
    adapter = _find_adapter(source)
    return adapter is not None and adapter.is_language_model(source)


def list_adapter_names() -> list[str]:
    """Return the name of every registered adapter, without importing any."""
    return list(list_entry_points(_GROUP))


def load_adapter(name: str) -> ModelAdapter:
    """Return the adapter that is registered as `name`.

    Raises:
        InputError: No installed package registers `name`, or its entry point is not an adapter of that name.
    """
    return load_named_plugin(_GROUP, name, ModelAdapter, noun="adapter")


def _find_adapter(source: ModelSource) -> ModelAdapter | None:
    for adapter in _iter_adapters():
        with _translate_adapter_errors(adapter):
            if adapter.can_load(source):
                return adapter
    return None


def _iter_adapters() -> Iterator[ModelAdapter]:
    built_in_adapters = _load_adapters(built_in=True)
    yield from (adapter for adapter in built_in_adapters if not adapter.is_fallback)
    yield from _load_adapters(built_in=False)
    yield from (adapter for adapter in built_in_adapters if adapter.is_fallback)


def _load_adapters(*, built_in: bool) -> list[ModelAdapter]:
    adapters = [load_adapter(name) for name in list_adapter_names() if is_built_in(_GROUP, name) == built_in]
    return sorted(adapters, key=lambda adapter: (adapter.order, adapter.name))


@contextmanager
def _translate_adapter_errors(adapter: ModelAdapter) -> Iterator[None]:
    try:
        yield
    except ModelAssayError:
        raise
    except Exception as error:  # the user's model and another package's adapter may raise anything
        raise InputError(
            f"The {adapter.name} adapter failed on the model ({format_exception(error)}). {FUNCTION_HINT}"
        ) from error
