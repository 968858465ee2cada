"""Retraining a scikit-learn estimator as it was trained."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.errors import InputError, suggest_name
from modelassay.data.records import Records
from modelassay.models.boosters.parameters import list_parameter_aliases
from modelassay.models.capabilities import OutputType
from modelassay.models.introspection import get_library_name, is_instance_by_name
from modelassay.models.sklearn.approximations import (
    EXACT_SPLIT_TREES,
    add_densifying_step,
    can_share_preprocessing,
    densify_matrix,
    reduce_forest_size,
)
from modelassay.models.sklearn.composition import KNOWN_LIBRARIES, get_final_estimator
from modelassay.models.sklearn.digest import compute_estimator_digest
from modelassay.models.sklearn.multi_output import add_missing_classes
from modelassay.models.sklearn.predictor import SklearnPredictor
from modelassay.models.sklearn.regularization import list_estimator_candidates
from modelassay.training.base import ConstantClassifier, Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.proxies import list_grid_steps
from modelassay.training.resources import Resources
from modelassay.training.seeding import seed_global_generators
from modelassay.training.weighting import Weighting

_PREPROCESSING_MODULES = tuple(
    f"sklearn.{name}" for name in ("compose", "feature_extraction", "impute", "pipeline", "preprocessing")
)
_FAST_ESTIMATOR_MODULES = ("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.neighbors", "sklearn.tree")
_FAST_SECONDS_PER_CELL = 1e-6
_MAX_RARE_COLUMN_FRACTION = 0.1
_MAX_SHARED_RECORDS = 200_000
"""With more, preprocessing is a small fraction of a fit, and a shared copy is a large fraction of the memory."""
_XGBOOST_SAMPLING_GRID = dict.fromkeys(("subsample", "colsample_bytree"), (0.3, 0.5, 0.65, 0.8, 1.0))


@dataclass(frozen=True)
class SklearnTrainer:
    """Fits copies of an unfitted estimator.

    Attributes:
        estimator: The unfitted estimator.
        output_type: The output of the audited model, which its copies expose too.
        weighting: The sample weights and oversampling of each fit.
        has_estimated_parameters: True for an XGBoost model whose file did not store its tree parameters.
    """

    estimator: Any
    output_type: OutputType
    weighting: Weighting = field(default_factory=Weighting)
    has_estimated_parameters: bool = False

    @cached_property
    def digest(self) -> str:
        """A digest of the estimator's parameters and code, and of the weighting."""
        digest = compute_estimator_digest(self.estimator)
        return digest if self.weighting == Weighting() else compute_digest(digest, repr(self.weighting))

    @cached_property
    def resources(self) -> Resources:
        """What one fit requires. Only compiled ensembles without any of the user's code are thread-safe."""
        final_estimator = get_final_estimator(self.estimator)
        parameters = [value for value in _get_parameters(self.estimator).values() if value is not final_estimator]
        is_thread_safe = _is_compiled_ensemble(final_estimator) and not any(map(_has_user_code, parameters))
        if type(final_estimator).__module__.startswith(_FAST_ESTIMATOR_MODULES):
            return Resources(is_thread_safe=is_thread_safe, seconds_per_cell=_FAST_SECONDS_PER_CELL)
        return Resources(is_thread_safe=is_thread_safe)

    def fit(self, records: Records, seed: int) -> Predictor:
        """Return a copy of the estimator that is fitted on `records`, on one thread."""
        if records.spec.outputs:
            records = add_missing_classes(get_final_estimator(self.estimator), records, seed)
        records, weights = self.weighting.apply_to_records(records, seed)
        model, labels, class_indices = self._copy_estimator(seed), records.labels, np.arange(0)
        final_estimator = get_final_estimator(model)
        if records.spec.outputs:
            labels = np.column_stack(records.list_label_values())
        elif records.spec.classes is not None:
            class_indices, consecutive_labels = np.unique(labels, return_inverse=True)
            if len(class_indices) == 1:
                return ConstantClassifier(int(class_indices[0]))
            labels = np.array(records.spec.classes)[labels]
            if get_library_name(final_estimator) == "xgboost":
                labels = consecutive_labels  # it accepts only the labels 0, 1, 2, ...
            if len(class_indices) == 2:
                _set_binary_objective(final_estimator, original_class_count=len(records.spec.classes))
        if is_instance_by_name(final_estimator, *EXACT_SPLIT_TREES):
            model = add_densifying_step(model)
        keywords = {} if weights is None else {_get_weight_keyword(model): weights}
        with nullcontext() if self.resources.is_thread_safe else seed_global_generators(seed):
            model.fit(records.to_model_input(), labels, **keywords)
        return SklearnPredictor(model, self.output_type, class_indices)

    def with_weighting(self, weighting: Weighting) -> SklearnTrainer:
        """Return a copy that applies `weighting`."""
        return replace(self, weighting=weighting)

    def with_sample_weights(self, weighting: Weighting) -> SklearnTrainer:
        """Return `with_weighting(weighting)`; raise InputError if the final estimator accepts no sample weights."""
        final_estimator = get_final_estimator(self.estimator)
        parameters = inspect.signature(final_estimator.fit).parameters.values()
        if not any(
            parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters
        ):
            raise InputError(
                f"sample_weight is set, but {type(final_estimator).__name__}.fit takes no sample_weight. Remove it."
            )
        return self.with_weighting(weighting)

    def with_hyperparameters(self, hyperparameters: Mapping[str, Any]) -> SklearnTrainer:
        """Return a copy with these hyperparameters. A name without a step prefix refers to the final estimator."""
        estimator = deepcopy(self.estimator)
        prefixed_names, final_estimator = _get_parameters(estimator), get_final_estimator(estimator)
        for name, value in hyperparameters.items():
            owner = estimator if name in prefixed_names else final_estimator
            current = _get_parameters(owner)
            if name not in current:  # XGBoost and LightGBM would silently accept it
                hint = suggest_name(name, [*current, *prefixed_names])
                raise InputError(f"the model has no hyperparameter {name!r}. {hint}")
            if isinstance(current[name], tuple) and isinstance(value, list):  # TOML has no tuples
                value = tuple(value)
            owner.set_params(**dict.fromkeys({name, self._get_effective_name(name)} & current.keys(), value))
        return replace(self, estimator=estimator)

    def list_regularization_candidates(self) -> list[dict[str, Any]]:
        """Return hyperparameter changes that reduce memorization, from weak to strong; none for an unknown family."""
        final_estimator = get_final_estimator(self.estimator)
        if not hasattr(final_estimator, "get_params"):
            return []
        current = final_estimator.get_params(deep=False)
        changes = []
        for candidate in list_estimator_candidates(final_estimator, current):
            values = {self._get_effective_name(name): value for name, value in candidate.items()}
            changes.append({name: value for name, value in values.items() if current.get(name) != value})
        return [change for change in changes if change]

    def list_neighbors(self) -> list[SklearnTrainer]:
        """Return variants of the sampling rates, which XGBoost's trees do not reveal; none for other models."""
        if not self.has_estimated_parameters:
            return []
        current = {name: getattr(get_final_estimator(self.estimator), name) or 1.0 for name in _XGBOOST_SAMPLING_GRID}
        return [self.with_hyperparameters(change) for change in list_grid_steps(_XGBOOST_SAMPLING_GRID, current)]

    def reduce_ensemble_size(self) -> SklearnTrainer | None:
        """Return a copy with far fewer trees; None unless the estimator is a large enough forest."""
        estimator = reduce_forest_size(self.estimator)
        return None if estimator is None else replace(self, estimator=estimator)

    def split_preprocessing(self, pool: Records) -> tuple[SklearnTrainer, Callable[[Records], Records]] | None:
        """Return the final estimator's trainer, and the preprocessing fitted on `pool`; None if it cannot be shared."""
        if len(pool) > _MAX_SHARED_RECORDS or not can_share_preprocessing(self.estimator):
            return None
        preprocessing, final_estimator = deepcopy(self.estimator[:-1]), self.estimator.steps[-1][1]
        pool_matrix = preprocessing.fit_transform(pool.to_model_input())
        if isinstance(pool_matrix, pd.DataFrame) or pool_matrix.dtype.kind not in "fiu":
            return None
        # Categories of only one or two records would give the reference models far more columns than the target has.
        if np.mean((pool_matrix != 0).sum(axis=0) <= 2) > _MAX_RARE_COLUMN_FRACTION:
            return None

        def preprocess_records(records: Records) -> Records:
            matrix = pool_matrix if records is pool else preprocessing.transform(records.to_model_input())
            if is_instance_by_name(final_estimator, *EXACT_SPLIT_TREES):  # they would convert it in each fit
                matrix = densify_matrix(matrix).astype(np.float32)
            matrix = matrix.tocsr() if hasattr(matrix, "nnz") else np.ascontiguousarray(matrix)
            return replace(records, features=matrix, spec=replace(records.spec, layout="array", is_flattened=True))

        return replace(self, estimator=final_estimator), preprocess_records

    def _get_effective_name(self, name: str) -> str:
        """Return the alias of the parameter `name` that the estimator sets, which overrides `name`; else `name`."""
        final_estimator = get_final_estimator(self.estimator)
        aliases = list_parameter_aliases(get_library_name(final_estimator), name) - {name}
        parameters = _get_parameters(final_estimator)
        return next((alias for alias in sorted(aliases) if parameters.get(alias) is not None), name)

    def _copy_estimator(self, seed: int) -> Any:
        """A fixed `random_state` is kept, so that a network's reference models have its initial weights."""
        model = deepcopy(self.estimator)
        changes: dict[str, Any] = {}
        for prefixed_name, value in _get_parameters(model).items():
            name = prefixed_name.rpartition("__")[2]
            if name == "random_state" and not isinstance(value, int | np.integer):
                changes[prefixed_name] = seed
            elif name in ("n_jobs", "nthread", "num_threads"):
                changes[prefixed_name] = 1
            elif name == "verbose" and value and value > 0:
                changes[prefixed_name] = False
        return model.set_params(**changes) if changes else model


def _get_parameters(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params(deep=True)) if hasattr(estimator, "get_params") else {}


def _set_binary_objective(estimator: Any, *, original_class_count: int) -> None:
    """Make an XGBoost or LightGBM estimator with a multiclass objective trainable on two classes."""
    library, objective = get_library_name(estimator), str(getattr(estimator, "objective", None))
    if library == "xgboost" and objective.startswith("multi:"):
        estimator.set_params(objective="binary:logistic")
    elif library == "lightgbm" and objective.startswith("multiclass") and original_class_count > 2:
        estimator.set_params(objective="binary")
    else:
        return
    if "num_class" in estimator.get_params():
        estimator.set_params(num_class=None)


def _get_weight_keyword(model: Any) -> str:
    """Return the keyword of `model.fit` that passes sample weights to the final estimator."""
    if is_instance_by_name(model, "sklearn.Pipeline"):
        name, last_step = model.steps[-1]
        return f"{name}__{_get_weight_keyword(last_step)}"
    return "sample_weight"


def _is_compiled_ensemble(estimator: Any) -> bool:
    is_ensemble = is_instance_by_name(
        estimator, "sklearn.BaseForest", "sklearn.BaseHistGradientBoosting", "xgboost.XGBModel", "lightgbm.LGBMModel"
    )
    return is_ensemble and get_library_name(estimator) in KNOWN_LIBRARIES


def _has_user_code(parameter: Any) -> bool:
    """Return whether a parameter is a function, or an estimator other than scikit-learn's preprocessing."""
    if hasattr(parameter, "get_params"):
        return not type(parameter).__module__.startswith(_PREPROCESSING_MODULES)
    return callable(parameter) and not isinstance(parameter, type | np.ufunc)
