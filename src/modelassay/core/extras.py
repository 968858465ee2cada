"""Checking that optional dependencies are installed."""

from importlib.util import find_spec

from modelassay.core.errors import InputError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raise InputError, with the install command, unless all `modules` are installed. None of them is imported.

    Args:
        extra: The package extra that provides the modules.
        feature: What needs them, as the subject of the message.
        modules: Top-level module names.
    """
    if missing_modules := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{feature} needs {' and '.join(missing_modules)}. Install modelassay with the {extra} extra: "
            f'in a clone, pip install ".[{extra}]"'
        )
