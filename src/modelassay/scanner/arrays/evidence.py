"""Classifying arrays of floats as a model's weights, by their values and their names."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modelassay.scanner.heuristics import detect_float_weights

WEIGHT_ARRAYS_WARNING = "The file's arrays of floats look like a model's weights."

_MIN_LINEAR_MODEL_SIZE = 4
_MIN_NAMED_COUNT = 512
_MIN_UNNAMED_COUNT = 4096
_WINDOW_SIZE = 128
_MIN_POOLED_SIZE = 16
_INT8_SCALE = 1 / 512
_MAX_UNNAMED_MEDIAN = 0.3
"""Standardized data has a median magnitude of 0.67. A layer's weights shrink with the square root of its width."""

_WEIGHT_NAME = re.compile(
    r"(?<![a-z])(?:weights?|kernels?|coefs?|coefficients|model|theta\d+|w\d+)(?![a-z])"
    r"|(?:^| )w(?:_\w+)?$|(?-i:[a-z]Weights)",
    re.IGNORECASE,
)
BIAS_NAMES = r"bias|biases|intercepts?_?|b\d+"
_BIAS_NAME = re.compile(rf"(?<![a-z])(?:{BIAS_NAMES})$", re.IGNORECASE)


@dataclass
class WeightEvidence:
    """Totals over the arrays of one file or directory."""

    plausible_count: int = 0
    """The number of values that are distributed like a layer's weights."""
    named_plausible_count: int = 0
    """The same count at any scale, in arrays or files that are named like weights."""
    named_signed_count: int = 0
    """The number of values in arrays that are named like weights and have both signs, unlike sample weights."""
    has_bias: bool = False
    pooled_values: list[float] = field(default_factory=list)
    """Values of arrays that are smaller than a window, until they fill one."""

    def add_array(self, name: str, values: NDArray[np.floating], *, file_name: str = "") -> None:
        """Count the values of an array with the key `name`, in a file whose name may also suggest weights."""
        self.add_key(name)
        values = values[np.isfinite(values) & (values != 0)]  # pruning and L1 penalties leave zeros
        is_named = bool(_WEIGHT_NAME.search(name))
        if is_named and len(values) and values.min() < 0 < values.max() and (values % 1 != 0).any():
            self.named_signed_count += len(values)
        if len(values) < _WINDOW_SIZE:
            self._add_pooled_values(values.tolist() if len(values) >= _MIN_POOLED_SIZE else [])
            return
        windows = values[: len(values) - len(values) % _WINDOW_SIZE].reshape(-1, _WINDOW_SIZE)
        windows = windows[abs((windows < 0).mean(axis=1) - 0.5) < 0.3]
        windows = windows[detect_float_weights(windows)]
        self.plausible_count += _WINDOW_SIZE * int((np.median(abs(windows), axis=1) < _MAX_UNNAMED_MEDIAN).sum())
        if is_named or _WEIGHT_NAME.search(file_name):
            self.named_plausible_count += windows.size

    def add_key(self, name: str) -> None:
        """Record whether the key `name` denotes a bias."""
        self.has_bias |= bool(_BIAS_NAME.search(name))

    def _add_pooled_values(self, values: list[float]) -> None:
        self.pooled_values += values
        if len(self.pooled_values) >= _WINDOW_SIZE:
            window, self.pooled_values = self.pooled_values[:_WINDOW_SIZE], self.pooled_values[_WINDOW_SIZE:]
            self.add_array("", np.array(window))

    def __add__(self, other: Self) -> WeightEvidence:
        total = WeightEvidence(
            plausible_count=self.plausible_count + other.plausible_count,
            named_plausible_count=self.named_plausible_count + other.named_plausible_count,
            named_signed_count=self.named_signed_count + other.named_signed_count,
            has_bias=self.has_bias or other.has_bias,
        )
        total._add_pooled_values(self.pooled_values + other.pooled_values)
        return total

    @property
    def is_named_model(self) -> bool:
        """Whether both the names and the values indicate a model."""
        is_linear_model = self.has_bias and self.named_signed_count >= _MIN_LINEAR_MODEL_SIZE
        return is_linear_model or self.named_plausible_count >= _MIN_NAMED_COUNT

    @property
    def is_model(self) -> bool:
        """Whether the arrays indicate a model, with or without their names."""
        return self.is_named_model or self.plausible_count >= _MIN_UNNAMED_COUNT


def decode_floats(content: bytes, dtype: str) -> NDArray[np.floating]:
    """Decode `content` to float64. Signed bytes are scaled as quantized weights."""
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(content, dtype, len(content) // np.dtype(dtype).itemsize).astype(np.float64)
    return values * _INT8_SCALE if dtype == "|i1" else values
