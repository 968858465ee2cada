"""The baseline: imputing the sensitive column from the other columns and the label, without the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from modelassay.checks.attribute.candidates import Candidates, is_top_candidate_correct
from modelassay.checks.boosters import build_booster
from modelassay.core.arrays import Bools, Floats
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records, concatenate_records
from modelassay.training.executor import Executor

_MAX_BOOSTER_CLASS_COUNT = 16


@dataclass(frozen=True, kw_only=True)
class _ImputationProblem:
    """The true values of the training and validation sets. In every query matrix, the validation rows come first."""

    candidates: Candidates
    training_values: pd.Series[Any]
    validation_values: pd.Series[Any]

    def impute_by_classification(self, model: Any, training_matrix: Any, query_matrix: Any) -> Floats:
        """Fit a classifier of the nearest candidate, and return each candidate's probability of being correct."""
        candidates = self.candidates
        codes = candidates.find_nearest(self.training_values)
        probabilities = np.zeros((query_matrix.shape[0], len(candidates) + 1))  # the last column is code -1
        if len(np.unique(codes)) == 1:
            probabilities[:, codes[0]] = 1
        else:
            model.fit(training_matrix, codes)
            probabilities[:, model.classes_] = model.predict_proba(query_matrix)
        return np.asarray(probabilities[:, :-1] @ candidates.match_values(candidates.values))

    def impute_by_regression(self, model: Any, training_matrix: Any, query_matrix: Any) -> Floats:
        """Fit a regressor, and return the same probabilities from the distribution of its validation residuals."""
        predictions = model.fit(training_matrix, self.training_values.to_numpy(np.float64)).predict(query_matrix)
        residuals = np.sort(self.validation_values.to_numpy(np.float64) - predictions[: len(self.validation_values)])
        offsets = self.candidates.values.to_numpy(np.float64) - predictions[:, None]
        tolerance = self.candidates.tolerance or 0
        upper_ranks = np.searchsorted(residuals, offsets + tolerance, "right")
        lower_ranks = np.searchsorted(residuals, offsets - tolerance, "left")
        return np.asarray((upper_ranks - lower_ranks) / len(residuals))


def impute_column(
    candidates: Candidates,
    query_records: Records,
    *,
    training_set: Records,
    validation_set: Records,
    executor: Executor,
) -> Floats:
    """Return the probability that each candidate is correct, with shape (len(query_records), len(candidates)).

    Several imputers are fitted on `training_set`. Their ensemble is used, unless one of them, an unpruned tree or the
    most frequent value is significantly better on `validation_set`.
    """
    column = candidates.column
    problem = _ImputationProblem(
        candidates=candidates,
        training_values=training_set.get_column(column),
        validation_values=validation_set.get_column(column),
    )
    featurize = Featurizer(training_set, excluded_column=column, with_label=True)
    training, queries = featurize(training_set), featurize(concatenate_records([validation_set, query_records]))
    one_hot_matrices = training.one_hot_matrix, queries.one_hot_matrix
    ordinal_matrices = training.ordinal_matrix, queries.ordinal_matrix

    forest = RandomForestClassifier(40, min_samples_leaf=3, random_state=0)
    tasks: list[Callable[[], Floats]] = [partial(problem.impute_by_classification, forest, *one_hot_matrices)]
    if candidates.tolerance is None:
        linear_model = LogisticRegression(max_iter=100, tol=1e-3)
        tasks.append(partial(problem.impute_by_classification, linear_model, *one_hot_matrices))
        if len(candidates) <= _MAX_BOOSTER_CLASS_COUNT:
            booster = build_booster(30, 0.2, categorical=training.categorical_mask)
            tasks.append(partial(problem.impute_by_classification, booster, *ordinal_matrices))
    else:
        booster = build_booster(100, 0.12, max_leaf_count=24, categorical=training.categorical_mask, regression=True)
        tasks.append(partial(problem.impute_by_regression, Ridge(1e-3), *one_hot_matrices))
        tasks.append(partial(problem.impute_by_regression, booster, *ordinal_matrices))
    # An unpruned tree recovers a value that another column determines, which smoother models only approximate.
    tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
    tasks.append(partial(problem.impute_by_classification, tree, *one_hot_matrices))
    *ensemble_outputs, tree_output = executor.run_tasks(f"Imputing {column} without the model", tasks)

    frequencies = np.broadcast_to(candidates.match_values(problem.training_values).mean(axis=0), tree_output.shape)
    imputations = [np.mean(ensemble_outputs, axis=0), *ensemble_outputs, tree_output, frequencies]
    best_imputation = _select_imputation(imputations, candidates.match_values(problem.validation_values))
    return best_imputation[len(validation_set) :]


def _select_imputation(imputations: list[Floats], validation_matches: Bools) -> Floats:
    """Return the first imputation, unless another's validation accuracy is higher by over one standard error."""
    size = len(validation_matches)
    is_correct = np.array(
        [is_top_candidate_correct(imputation[:size], validation_matches) for imputation in imputations], dtype=float
    )
    gains = is_correct - is_correct[0]
    return imputations[int(np.argmax(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(size)))]
