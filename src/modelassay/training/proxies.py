"""Proxy trainers: common model families, for a target whose own trainer is unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import dummy, ensemble, linear_model, neighbors, neural_network, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from modelassay.core.arrays import Floats
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records
from modelassay.stats.logistic import build_logistic_regression
from modelassay.training.base import ConstantClassifier, Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.resources import Resources
from modelassay.training.weighting import Weighting

type Grid = Mapping[str, Sequence[Any]]
type Encoding = Literal["one-hot", "unscaled indicators", "ordinal"]

_LEAF_SIZES = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 400)
_DEPTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, None)
_ITERATION_COUNTS = (10, 20, 30, 40, 50, 70, 100, 150, 200, 300, 500)
_LEARNING_RATES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3)
_LEAF_COUNTS = (2, 4, 6, 8, 15, 31, 63, 127)
_TREE_ENCODINGS = ("one-hot", "ordinal")
_FOREST_GRID = {"min_samples_leaf": _LEAF_SIZES, "max_depth": _DEPTHS, "max_features": ("sqrt", 0.3, 0.6, 1.0)}
_GRIDS: dict[str, Grid] = {
    "linear": {"alpha": (1e-4, 0.1, 1.0, 10.0, 30.0, 100.0, 1000.0), "encoding": ("one-hot", "unscaled indicators")},
    "forest": {**_FOREST_GRID, "encoding": _TREE_ENCODINGS},
    "extra trees": _FOREST_GRID,
    "tree": {"min_samples_leaf": _LEAF_SIZES, "max_depth": _DEPTHS},
    "neighbours": {"n_neighbors": (1, 3, 5, 10, 15, 25, 50, 100), "weights": ("uniform", "distance")},
    "network": {"alpha": (1e-4, 1e-2, 0.1, 1.0, 3.0), "steps": (100, 300, 1000, 3000, 6000), "width": (32, 128, 256)},
    "booster": {
        "max_leaf_nodes": _LEAF_COUNTS,
        "max_iter": _ITERATION_COUNTS,
        "learning_rate": _LEARNING_RATES,
        "min_samples_leaf": _LEAF_SIZES,
        "encoding": _TREE_ENCODINGS,
    },
    "gradient boosting": {
        "max_depth": _DEPTHS[:6],
        "learning_rate": _LEARNING_RATES,
        "n_estimators": _ITERATION_COUNTS[:-2],
    },
    "lightgbm": {
        "num_leaves": _LEAF_COUNTS,
        "n_estimators": _ITERATION_COUNTS,
        "learning_rate": _LEARNING_RATES,
        "min_child_samples": (1, 5, 10, 20, 50, 100, 200),
        "encoding": _TREE_ENCODINGS,
    },
    "xgboost": {
        "max_depth": _DEPTHS[:-3],
        "learning_rate": _LEARNING_RATES,
        "n_estimators": _ITERATION_COUNTS,
        "min_child_weight": (0, 1, 5, 10, 30),
        "encoding": _TREE_ENCODINGS,
    },
}
"""The values that the search tries for each hyperparameter, in order."""

_DEFAULTS: dict[str, dict[str, Any]] = {
    "constant": {},
    "linear": {"alpha": 1.0},
    "forest": {"min_samples_leaf": 1, "max_depth": None, "max_features": "sqrt"},
    "extra trees": {"min_samples_leaf": 1, "max_depth": None, "max_features": "sqrt"},
    "tree": {"min_samples_leaf": 1, "max_depth": None},
    "neighbours": {"n_neighbors": 5, "weights": "uniform"},
    "network": {"alpha": 1e-4, "steps": 3000, "width": 128},
    "booster": {"max_leaf_nodes": 31, "max_iter": 100, "learning_rate": 0.1, "min_samples_leaf": 20},
    "gradient boosting": {"max_depth": 3, "n_estimators": 100, "learning_rate": 0.1},
    "lightgbm": {"num_leaves": 31, "n_estimators": 100, "learning_rate": 0.1, "min_child_samples": 20},
    "xgboost": {"max_depth": 6, "n_estimators": 100, "learning_rate": 0.3, "min_child_weight": 1},
}
_REGULARIZED_STARTS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("forest", {"min_samples_leaf": 5}),
    ("forest", {"min_samples_leaf": 50}),
    ("forest", {"max_depth": 6}),
    ("tree", {"max_depth": 5}),
    ("booster", {"max_leaf_nodes": 6}),
    ("booster", {"max_leaf_nodes": 63, "learning_rate": 0.3, "min_samples_leaf": 3}),
    ("lightgbm", {"num_leaves": 6}),
    ("lightgbm", {"num_leaves": 15, "learning_rate": 0.05}),
    ("xgboost", {"max_depth": 3, "learning_rate": 0.1}),
)
BOOSTER_FAMILIES = ("booster", "gradient boosting", "lightgbm", "xgboost")
_OPTIONAL_LIBRARIES = ("lightgbm", "xgboost")
_MAX_TREE_COUNT = 501
_MAX_EXACT_BOOSTING_CELLS = 300_000
"""Rows times columns times classes, beyond which scikit-learn's exact gradient boosting is too slow."""
_MAX_BOOSTED_CELLS = 1000
"""Classes times columns, beyond which a multiclass booster is too slow to be a candidate."""


@dataclass(frozen=True)
class ProxyTrainer:
    """Trains a model of `family`, with `overrides` in place of that family's default hyperparameters."""

    family: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    weighting: Weighting = Weighting()  # noqa: RUF009 - frozen, so safe to share
    resources = Resources(is_thread_safe=True)

    @property
    def parameters(self) -> dict[str, Any]:
        """The effective hyperparameters, including the feature encoding."""
        return {"encoding": "one-hot", **_DEFAULTS[self.family], **self.overrides}

    @property
    def digest(self) -> str:
        """The cache key, from the hyperparameters, the weighting and the library versions."""
        library_version = import_module(self.family).__version__ if self.family in _OPTIONAL_LIBRARIES else ""
        description = repr((self.family, sorted(self.parameters.items()), self.weighting))
        return compute_digest("proxy", description, version("scikit-learn"), library_version)

    def with_weighting(self, weighting: Weighting) -> ProxyTrainer:
        """Return a copy that applies `weighting`."""
        return replace(self, weighting=weighting)

    def list_neighbors(self) -> list[ProxyTrainer]:
        """Return the trainers that differ by one step of the grid in one hyperparameter."""
        changes = list_grid_steps(_GRIDS.get(self.family, {}), self.parameters)
        if self.family in BOOSTER_FAMILIES:
            # Larger trees and a lower learning rate offset each other, so neither step helps alone.
            size_name = next(iter(_GRIDS[self.family]))
            size_steps = [change for change in changes if size_name in change]
            rate_steps = [change for change in changes if "learning_rate" in change]
            changes += [size | rate for size, rate in zip(size_steps, reversed(rate_steps), strict=False)]
        return [replace(self, overrides={**self.overrides, **change}) for change in changes]

    def fit(self, records: Records, seed: int) -> Predictor:
        """Train a model of this family on `records`."""
        records, weights = self.weighting.apply_to_records(records, seed)
        parameters = self.parameters
        featurizer = _ProxyFeaturizer(records, parameters.pop("encoding"), self.family)
        class_indices, labels = np.arange(0), records.labels
        if records.spec.classes:
            class_indices, labels = np.unique(labels, return_inverse=True)
            if len(class_indices) == 1:
                return ConstantClassifier(int(class_indices[0]))
        model = _build_estimator(self.family, parameters, records, seed)
        options: dict[str, Any] = {}
        if weights is not None and self.family != "neighbours":
            options["sample_weight"] = weights
        if self.family == "lightgbm" and featurizer.categorical_indices:
            options["categorical_feature"] = featurizer.categorical_indices
        return _ProxyModel(featurizer, model.fit(featurizer.transform(records), labels, **options), class_indices)


def list_grid_steps(grid: Grid, current: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each change of one parameter in `current` to an adjacent value of `grid`."""
    steps = []
    for name, values in grid.items():
        if current[name] in values:
            index = values.index(current[name])
            steps += [{name: values[adjacent]} for adjacent in (index - 1, index + 1) if 0 <= adjacent < len(values)]
    return steps


def list_proxy_trainers(
    members: Records, target_scores: Floats, families: Sequence[str] | None = None
) -> list[ProxyTrainer]:
    """Return the starting points of the search: all those that suit `members`, or only those of `families`."""
    if members.features.shape[1] == 0:  # saved predictions without features
        return [ProxyTrainer("constant")]
    available_families = _select_families(members, families)
    forest_overrides: dict[str, Any] = {}
    if not members.spec.classes:
        forest_overrides["max_features"] = 1.0  # the default of a regression forest
    elif tree_count := _infer_tree_count(target_scores):
        forest_overrides["n_estimators"] = tree_count
    starting_points = [*((family, {}) for family in _GRIDS), *_REGULARIZED_STARTS]
    return [
        ProxyTrainer(family, overrides | (forest_overrides if family in ("forest", "extra trees") else {}))
        for family, overrides in starting_points
        if family in available_families
    ]


def _select_families(members: Records, requested_families: Sequence[str] | None) -> set[str]:
    """Omit the families that are not installed, redundant or too slow for `members`."""
    families = {name for name in requested_families or _GRIDS if name not in _OPTIONAL_LIBRARIES or find_spec(name)}
    if "lightgbm" in families:  # the same algorithm as "booster", and several times faster
        families.discard("booster")
    class_count = len(members.spec.classes) if members.spec.classes else 1
    if not requested_families and class_count > 2:
        sample = members.select_rows(np.arange(min(len(members), 200)))
        if class_count * Featurizer(sample)(sample).ordinal_matrix.shape[1] > _MAX_BOOSTED_CELLS:
            families.difference_update(BOOSTER_FAMILIES)
    if len(members) * members.features.shape[1] * max(1, class_count - 1) > _MAX_EXACT_BOOSTING_CELLS:
        families.discard("gradient boosting")
    return families


def _infer_tree_count(probabilities: Floats) -> int | None:
    """The probabilities of a fully grown forest are multiples of one over its number of trees."""
    values = np.unique(probabilities)
    if 3 < len(values) < _MAX_TREE_COUNT:
        for tree_count in range(3, _MAX_TREE_COUNT):
            if np.allclose(values * tree_count, (values * tree_count).round(), atol=1e-3):
                return tree_count
    return None


class _ProxyFeaturizer:
    """Turns records into the matrix that one proxy family trains on."""

    def __init__(self, records: Records, encoding: Encoding, family: str) -> None:
        features = records.get_used_features()
        is_numeric = isinstance(features, pd.DataFrame) and all(dtype.kind in "fiub" for dtype in features.dtypes)
        # Unscaled values let a tree model reproduce the target's splits exactly.
        self._is_raw = is_numeric and not records.spec.categorical and family not in ("linear", "neighbours", "network")
        self._encoding, self._scales = encoding, None
        self.categorical_indices: list[int] = []
        if self._is_raw:
            return
        self._featurizer = Featurizer(records)
        if encoding == "ordinal":
            self.categorical_indices = list(
                range(len(self._featurizer(records.select_rows(np.arange(1))).category_codes))
            )
        elif encoding == "unscaled indicators" and isinstance(
            matrix := self._featurizer(records).one_hot_matrix, np.ndarray
        ):
            low, high = matrix.min(axis=0), matrix.max(axis=0)
            is_indicator = ((matrix == low) | (matrix == high)).all(axis=0) & (low < high)
            self._scales = np.where(is_indicator, high - low, 1)

    def transform(self, records: Records) -> Any:
        if self._is_raw:
            features: Any = records.get_used_features()
            matrix = features.to_numpy(np.float64, na_value=np.nan)
            return np.where(np.isinf(matrix), np.nan, matrix)
        encoded = self._featurizer(records)
        if self._encoding == "ordinal":
            return encoded.ordinal_matrix
        return encoded.one_hot_matrix if self._scales is None else encoded.one_hot_matrix / self._scales


@dataclass(frozen=True)
class _ProxyModel:
    featurizer: _ProxyFeaturizer
    model: Any
    class_indices: NDArray[Any]

    def predict_scores(self, records: Records) -> Floats:
        matrix = self.featurizer.transform(records)
        if records.spec.classes is None:
            return np.asarray(self.model.predict(matrix), dtype=np.float64)
        scores = np.zeros((len(records), len(records.spec.classes)))
        scores[:, self.class_indices] = self.model.predict_proba(matrix)
        return scores

    def predict_labels(self, records: Records) -> NDArray[Any]:
        scores = self.predict_scores(records)
        return scores if scores.ndim == 1 else np.asarray(scores.argmax(axis=1))


def _build_estimator(family: str, parameters: dict[str, Any], records: Records, seed: int) -> Any:
    task = "Classifier" if records.spec.classes else "Regressor"
    if family == "constant":
        return getattr(dummy, f"Dummy{task}")()
    if family == "linear" and records.spec.classes:
        return build_logistic_regression(parameters["alpha"], max_iter=300)
    if family == "linear":
        return linear_model.Ridge(**parameters)
    if family == "neighbours":
        neighbor_count = min(parameters["n_neighbors"], len(records))
        return getattr(neighbors, f"KNeighbors{task}")(n_neighbors=neighbor_count, weights=parameters["weights"])
    if family == "network":
        batch_size = min(128, len(records))
        network = getattr(neural_network, f"MLP{task}")(
            hidden_layer_sizes=(parameters["width"],),
            alpha=parameters["alpha"],
            batch_size=batch_size,
            max_iter=int(np.clip(parameters["steps"] * batch_size // len(records), 2, parameters["steps"] // 30)),
            random_state=seed,
        )
        return network if records.spec.classes else TransformedTargetRegressor(network, transformer=StandardScaler())
    tree_estimators: dict[str, tuple[Any, str, dict[str, Any]]] = {
        "forest": (ensemble, "RandomForest", {}),
        "extra trees": (ensemble, "ExtraTrees", {}),
        "tree": (tree, "DecisionTree", {}),
        "booster": (ensemble, "HistGradientBoosting", {"early_stopping": False}),
        "gradient boosting": (ensemble, "GradientBoosting", {}),
        "lightgbm": (None, "LGBM", {"n_jobs": 1, "verbose": -1, "deterministic": True, "force_row_wise": True}),
        "xgboost": (None, "XGB", {"n_jobs": 1}),
    }
    module, prefix, fixed_parameters = tree_estimators[family]
    return getattr(module or import_module(family), prefix + task)(random_state=seed, **fixed_parameters, **parameters)
