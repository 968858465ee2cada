"""Caching the result of a check as JSON, so that loading it executes no code."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import PlainValidator, TypeAdapter, ValidationError

from modelassay.training.cache import Cache

CacheableTable = Annotated[pd.DataFrame, PlainValidator(lambda columns: pd.DataFrame(columns))]
"""The type of a DataFrame field in a cached result."""


def get_or_compute[T](cache: Cache, key: str | None, result_type: type[T], compute: Callable[[], T]) -> T:
    """Return the result cached under `key`, or call `compute` and cache its result. A None key disables caching."""
    if key is None or cache.directory is None:
        return compute()
    if (cached_bytes := cache.get(key)) is not None:
        with suppress(ValidationError):  # another build wrote the entry, with a different schema
            return TypeAdapter(result_type).validate_json(cached_bytes.tobytes())
    result = compute()
    cache.put(key, np.frombuffer(json.dumps(result, default=_to_serializable).encode(), np.uint8))
    return result


def _to_serializable(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("list")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value)  # unlike model_dump(), this keeps the fields that are excluded from reports
