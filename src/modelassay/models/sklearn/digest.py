"""The digest of an unfitted estimator: its parameters, and the code that they refer to."""

import inspect
import sys
from functools import partial
from types import CodeType
from typing import Any
from uuid import uuid4

import joblib
import numpy as np

from modelassay.models.boosters.parameters import BOOSTER_LIBRARIES
from modelassay.models.introspection import is_instance_by_name
from modelassay.training.cache import compute_digest

_VERSIONED_PACKAGES = {
    "sklearn",
    "numpy",
    "scipy",
    "pandas",
    "category_encoders",
    "feature_engine",
    *BOOSTER_LIBRARIES,
    *sys.stdlib_module_names,
}


def compute_estimator_digest(estimator: Any) -> str:
    """Return a digest that is stable across processes; a unique one if a parameter cannot be described."""
    try:
        return compute_digest(np.__version__, repr(_describe_value(estimator)))
    except Exception:  # hashing the user's objects may raise anything
        return compute_digest(uuid4().hex)


def _describe_value(value: Any) -> Any:
    """Return a nested structure whose `repr` identifies `value`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_describe_value(item) for item in value]
    if isinstance(value, dict):
        return sorted((repr(key), _describe_value(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _describe_value(value.tolist())
    if isinstance(value, partial):
        return _describe_value([value.func, value.args, value.keywords])
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe_value(value.co_consts)
    if inspect.isclass(value) or inspect.isfunction(value):
        return _describe_code(value)
    if hasattr(value, "get_params") and not is_instance_by_name(value, "sklearn.FrozenEstimator"):
        return _describe_code(type(value)), _describe_value(value.get_params(deep=False))
    return _describe_code(type(value)), joblib.hash(value)


def _describe_code(definition: Any) -> Any:
    """Identify a library's class or function by its version, and the user's by its bytecode."""
    package = str(definition.__module__).partition(".")[0]
    name = f"{definition.__module__}.{definition.__qualname__}"
    if package in _VERSIONED_PACKAGES:
        return name, getattr(sys.modules[package], "__version__", "")
    if inspect.isfunction(definition):
        closure = [cell.cell_contents for cell in definition.__closure__ or ()]
        captured_values = [value for value in closure if not inspect.isclass(value)]
        return name, _describe_value([definition.__code__, definition.__defaults__, captured_values])
    method_code = [member.__code__ for member in vars(definition).values() if inspect.isfunction(member)]
    return name, _describe_value(method_code), [_describe_code(base) for base in definition.__bases__]
