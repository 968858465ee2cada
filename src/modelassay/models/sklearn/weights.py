"""Collecting the learned parameters of the estimators and boosters inside an object."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.models.boosters.weights import list_booster_markers
from modelassay.models.introspection import is_instance_by_name


@dataclass(frozen=True)
class EstimatorWeights:
    """The `WeightSource` for `model`, which may be any object that pickling can traverse."""

    model: Any

    def iter_weight_arrays(self) -> Iterator[NDArray[Any]]:
        """Yield the coefficients, split thresholds or leaf values of each estimator."""
        return iter(_collect_weights(self.model).arrays)

    def list_byte_markers(self) -> list[bytes]:
        """Return the markers of each LightGBM or XGBoost booster."""
        return [marker for booster in _collect_weights(self.model).boosters for marker in list_booster_markers(booster)]


class _WeightCollector(pickle.Pickler):
    """Visits every object that pickling would, and discards the pickle."""

    def __init__(self) -> None:
        super().__init__(self)
        self.arrays: list[NDArray[Any]] = []
        self.boosters: list[Any] = []

    def write(self, content: Any) -> None:
        pass

    def reducer_override(self, value: Any) -> Any:
        if is_instance_by_name(value, "sklearn.Tree"):
            self.arrays.append(value.threshold)
        elif is_instance_by_name(value, "sklearn.TreePredictor"):
            self.arrays.append(value.nodes["value"][value.nodes["is_leaf"] > 0])
        elif is_instance_by_name(value, "lightgbm.Booster", "xgboost.Booster"):
            self.boosters.append(value)
        elif is_instance_by_name(value, "catboost.CatBoost") and value.is_fitted():
            self.arrays.append(value.get_leaf_values())
        elif hasattr(value, "get_params") and not isinstance(value, type):
            attributes = vars(value)
            coefficients = [attributes.get("coef_"), attributes.get("dual_coef_"), *attributes.get("coefs_", [])]
            self.arrays += [array for array in coefficients if isinstance(array, np.ndarray)]
        return NotImplemented


def _collect_weights(model: Any) -> _WeightCollector:
    collector = _WeightCollector()
    with suppress(Exception):  # the traversal ends at an object that cannot be pickled
        collector.dump(model)
    return collector
