"""Deferring the import of a package's public names until their first use."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def build_lazy_getattr(package_name: str, names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """Return a `__getattr__` for the package `package_name` (PEP 562).

    Args:
        package_name: The package's `__name__`.
        names_by_module: The deferred names, by the path of their module within modelassay.
    """

    def import_attribute(name: str) -> Any:
        for module_name, names in names_by_module.items():
            if name in names:
                return getattr(import_module(f"modelassay.{module_name}"), name)
        raise AttributeError(f"module {package_name!r} has no attribute {name!r}")

    return import_attribute
