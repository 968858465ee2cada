"""Saved models for `soundness.py --adapters`. Each module has SETUPS: by name, a function that builds an AdapterCase.

The function takes the data directory and a temporary directory.
"""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, NamedTuple


class AdapterCase(NamedTuple):
    """A model as its owner saved it, with its records and its true training function.

    Attributes:
        settings: Further keywords of both audits.
        default_settings: Further keywords of the audit that is not given `train`.
    """

    model: Any
    members: Any
    non_members: Any
    train: Callable[..., Any]
    settings: Mapping[str, Any] = MappingProxyType({})
    default_settings: Mapping[str, Any] = MappingProxyType({})


def list_adapter_setups():
    """Return the setups of every module in this package, by name."""
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {name: build_case for module in modules for name, build_case in module.SETUPS.items()}
