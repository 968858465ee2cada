"""The attacker's learners, which fit the target's hard labels or its scores."""

from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from modelassay.checks.boosters import build_booster
from modelassay.checks.extraction.surrogates import (
    EncodedRecords,
    Learner,
    Surrogate,
    SurrogateTrainingError,
    SurrogateTrainingSet,
)
from modelassay.core.arrays import Bools, Floats
from modelassay.core.errors import format_exception
from modelassay.stats.logistic import build_logistic_regression
from modelassay.training.base import Trainer

type ModelFamily = Literal["linear", "booster", "forest", "network"]

_MAX_BOOSTER_CLASS_COUNT = 5
_SATURATED_PROBABILITY = 1e-12
_PROBABILITY_SMOOTHING = 0.01
_NETWORK_STEP_COUNT = 600


def build_label_learner(family: ModelFamily) -> Learner:
    """Return the learner of `family` that fits hard labels, or a regressor's values."""
    return Learner(family, partial(_fit_on_labels, family))


def list_model_families(class_count: int) -> list[ModelFamily]:
    """Return the model families to try. Boosting fits one ensemble per class, so it is omitted for many classes."""
    if class_count > _MAX_BOOSTER_CLASS_COUNT:
        return ["linear", "forest", "network"]
    return ["linear", "booster", "forest", "network"]


def build_learners(trainer: Trainer | None, *, class_count: int, has_scores: bool, seed: int) -> list[Learner]:
    """Return every learner that the attacker tries. Ties between surrogates go to the earlier learner.

    Args:
        trainer: The target's trainer. It is included, because the attacker may know how the target was trained.
        class_count: The number of classes; 0 for a regressor.
        has_scores: Whether the target returns class scores, rather than labels only.
        seed: The seed for `trainer`.
    """
    families = list_model_families(class_count)
    learners = []
    if has_scores:
        learners += [
            Learner(f"{family} on scores", partial(_fit_on_scores, family), uses_scores=True) for family in families
        ]
    learners += map(build_label_learner, families)
    if trainer:
        learners.append(Learner("the model's own recipe", partial(_fit_with_trainer, trainer, seed)))
    return learners


def _fit_on_labels(family: ModelFamily, training_set: SurrogateTrainingSet) -> Surrogate:
    if not training_set.class_count:
        return _fit_regressor(family, training_set.inputs, training_set.labels)
    observed_classes = np.unique(training_set.labels)
    is_constant = len(observed_classes) <= 1
    classifier = _build_classifier(family, training_set.inputs)
    if not is_constant:
        classifier.fit(_get_matrix(family, training_set.inputs), training_set.labels)

    def predict_scores(inputs: EncodedRecords) -> Floats:
        scores = np.zeros((len(inputs.records), training_set.class_count))
        scores[:, observed_classes] = 1 if is_constant else classifier.predict_proba(_get_matrix(family, inputs))
        return scores

    return predict_scores


def _fit_on_scores(family: ModelFamily, training_set: SurrogateTrainingSet) -> Surrogate:
    """Regress on log-probabilities, which recovers the coefficients of a linear target."""
    scores, inputs = np.asarray(training_set.target_scores), training_set.inputs
    # The first of two probabilities is often computed as one minus the second, so it loses precision early.
    is_unsaturated = scores.min(axis=1) > (_SATURATED_PROBABILITY if training_set.class_count == 2 else 0)
    row_mask = is_unsaturated if family == "linear" and is_unsaturated.mean() > 0.5 else None
    log_scores = np.log(scores + (_PROBABILITY_SMOOTHING if row_mask is None else np.finfo(float).tiny))
    if training_set.class_count > 2:
        return _fit_regressor(family, inputs, log_scores - log_scores.mean(axis=1, keepdims=True), row_mask)
    log_odds = log_scores[:, 1] - log_scores[:, 0]
    threshold = _infer_decision_threshold(log_odds, training_set.labels)
    predict_log_odds = _fit_regressor(family, inputs, log_odds - threshold, row_mask)
    return lambda test_inputs: np.outer(predict_log_odds(test_inputs), [-0.5, 0.5])


def _infer_decision_threshold(log_odds: Floats, labels: NDArray[Any]) -> float:
    """Return the log-odds at which the target's label changes. It is nonzero if the threshold was tuned."""
    negatives, positives = log_odds[labels == 0], log_odds[labels == 1]
    if not len(negatives) or not len(positives) or negatives.max() > positives.min():
        return 0.0
    return 0.0 if negatives.max() < 0 < positives.min() else float(negatives.max() + positives.min()) / 2


def _fit_regressor(
    family: ModelFamily, inputs: EncodedRecords, values: Floats, row_mask: Bools | None = None
) -> Surrogate:
    matrix = _get_matrix(family, inputs)
    if row_mask is not None:
        matrix, values = matrix[row_mask], values[row_mask]
    if family == "booster" and values.ndim > 1:  # it has no multi-output mode
        regressors = [_build_regressor(family, inputs).fit(matrix, column) for column in values.T]
        return lambda test_inputs: np.column_stack(
            [regressor.predict(_get_matrix(family, test_inputs)) for regressor in regressors]
        )
    regressor = _build_regressor(family, inputs).fit(matrix, values)
    return lambda test_inputs: np.asarray(regressor.predict(_get_matrix(family, test_inputs)))


def _fit_with_trainer(trainer: Trainer, seed: int, training_set: SurrogateTrainingSet) -> Surrogate:
    try:
        model = trainer.fit(training_set.inputs.records, seed)
    except Exception as error:  # the user's trainer may need more records than the budget allows
        raise SurrogateTrainingError(format_exception(error)) from error

    def predict_scores(inputs: EncodedRecords) -> Floats:
        scores = model.predict_scores(inputs.records)
        if training_set.class_count:  # make the argmax follow the model's decision threshold
            scores[np.arange(len(scores)), model.predict_labels(inputs.records)] += 1
        return scores

    return predict_scores


def _get_matrix(family: ModelFamily, inputs: EncodedRecords) -> Any:
    return inputs.matrices.ordinal_matrix if family == "booster" else inputs.matrices.one_hot_matrix


def _build_classifier(family: ModelFamily, inputs: EncodedRecords) -> Any:
    match family:
        case "linear":
            return build_logistic_regression(1 / 3, max_iter=200, tol=1e-3)
        case "booster":
            return build_booster(80, 0.12, min_leaf_size=5, categorical=inputs.matrices.categorical_mask)
        case "forest":
            return RandomForestClassifier(50, random_state=0)
        case "network":
            return MLPClassifier(**_get_network_parameters(len(inputs.records)))


def _build_regressor(family: ModelFamily, inputs: EncodedRecords) -> Any:
    match family:
        case "linear":
            return Ridge(1e-3 if sparse.issparse(inputs.matrices.one_hot_matrix) else 1e-6)
        case "booster":
            return build_booster(
                200, 0.12, min_leaf_size=5, categorical=inputs.matrices.categorical_mask, regression=True
            )
        case "forest":
            feature_fraction = 0.3 if inputs.matrices.one_hot_matrix.shape[1] <= 200 else 0.05
            return RandomForestRegressor(40, max_features=feature_fraction, random_state=0)
        case "network":
            network = MLPRegressor(**_get_network_parameters(len(inputs.records)))
            return TransformedTargetRegressor(network, transformer=StandardScaler())


def _get_network_parameters(record_count: int) -> dict[str, Any]:
    batch_size = min(128, record_count)
    return {
        "hidden_layer_sizes": (64,),
        "batch_size": batch_size,
        "max_iter": int(np.clip(_NETWORK_STEP_COUNT * batch_size // record_count, 10, 200)),
        "learning_rate_init": 0.005,
        "alpha": 0.01,
        "random_state": 0,
    }
