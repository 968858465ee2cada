"""The relation between the records' labels and a statsmodels model's response variable."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.models.introspection import is_instance_by_name
from modelassay.models.outputs import Classes
from modelassay.models.statsmodels.design import list_variables
from modelassay.models.unsupported import FUNCTION_HINT

type _Transform = Callable[[Any], Floats]

_TRANSFORMS: dict[str, tuple[_Transform, _Transform]] = {
    "": (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
    "log10": (np.log10, partial(np.power, 10.0)),
    "sqrt": (np.sqrt, np.square),
}
"""By NumPy's name: a function of the label that a formula may predict, and its inverse."""
_RESPONSE_EXPRESSION = re.compile(r"""((np|numpy)\.(?P<function>\w+)\(|C\()?(\w+|Q\(['"].+['"]\))(?(1)\))""")


@dataclass(frozen=True)
class Response:
    """What a model predicts.

    Attributes:
        label: The name of the label column, if the model stores it.
        classes: None for a regressor.
        success_index: For a binary model, the index of the class whose probability it predicts; otherwise None.
        transform: The function of a regressor's label that it predicts, such as "log"; empty for the label itself.
    """

    label: str | None
    classes: Classes = None
    success_index: int | None = None
    transform: str = ""

    def encode_labels(self, labels: NDArray[Any]) -> Floats:
        """Return the response variable for `Records.labels`."""
        if self.success_index is not None:
            labels = labels == self.success_index
        return _TRANSFORMS[self.transform][0](labels.astype(np.float64))

    def decode_outputs(self, outputs: Floats) -> Floats:
        """Return class probabilities, or values in the label's unit, for the model's predictions."""
        if self.success_index is None:
            return _TRANSFORMS[self.transform][1](outputs)
        return np.column_stack([outputs, 1 - outputs] if self.success_index == 0 else [1 - outputs, outputs])


def infer_response(model: Any) -> Response:
    """Return what `model` predicts; raise InputError if that is not one label or a supported function of it."""
    has_names = model.data.orig_endog is not None or "ynames" in model.data._cache  # remove_data may have dropped them
    names = model.endog_names if has_names else None
    label, transform = names if isinstance(names, str) else None, ""
    if formula := getattr(model, "formula", None):
        label, transform = _parse_left_side(formula, model.data.frame)
    if is_instance_by_name(model, "statsmodels.MultinomialModel"):
        return Response(label, _parse_class_names(list(model._ynames_map.values())))
    is_binomial = is_instance_by_name(model, "statsmodels.BinaryModel") or is_instance_by_name(
        getattr(model, "family", None), "statsmodels.Binomial"
    )
    if isinstance(names, list):
        if not (is_binomial and formula and len(names) == 2):
            raise InputError(f"The model's response has {len(names)} columns, not one label. {FUNCTION_HINT}")
        # For strings or booleans, patsy gives columns such as y[no] and y[yes], and a GLM predicts the first.
        return Response(label, _parse_class_names([name.partition("[")[2][:-1] for name in names]), success_index=0)
    if is_binomial and (model.endog is None or np.isin(model.endog, (0, 1)).all()):
        return Response(label, (0, 1), success_index=1)
    return Response(label, transform=transform)


def _parse_left_side(formula: str, frame: Any) -> tuple[str, str]:
    """Return the label's name and `Response.transform`."""
    expression = formula.partition("~")[0].strip()
    match = _RESPONSE_EXPRESSION.fullmatch(expression)
    labels = [name for name in list_variables(expression) if name in frame] if match else []
    if not (match and len(labels) == 1 and (transform := match["function"] or "") in _TRANSFORMS):
        raise InputError(
            f"The formula's response {expression!r} is not a column, or its np.log, np.log1p, np.log10 or np.sqrt. "
            f"Store the response in a column and fit the model on that. {FUNCTION_HINT}"
        )
    return labels[0], transform


def _parse_class_names(names: list[Any]) -> tuple[Any, ...]:
    """statsmodels stores the classes as strings."""
    if set(names) == {"False", "True"}:
        return tuple(name == "True" for name in names)
    numbers = pd.to_numeric(pd.Series(names), errors="coerce")
    if numbers.isna().any():
        return tuple(names)
    return tuple(numbers.astype(int) if (numbers % 1 == 0).all() else numbers)
