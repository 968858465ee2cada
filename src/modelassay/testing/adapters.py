"""The contract test that every model adapter must pass."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from joblib.externals.loky.backend.reduction import dumps, loads
from scipy.optimize import linear_sum_assignment

from modelassay.auditing.config_merging import load_config
from modelassay.auditing.loading.inputs import (
    AuditInputs,
    InMemoryInputs,
    build_load_options,
    load_inputs,
    select_model_source,
)
from modelassay.data.records import Records
from modelassay.models.base import ModelAdapter, ModelSource, Target
from modelassay.models.capabilities import TextGenerator, TokenScorer
from modelassay.models.http.connection import EndpointConnection
from modelassay.models.registry import load_adapter, resolve_adapter
from modelassay.models.user_trainer import UserTrainer
from modelassay.testing.assertions import assert_condition
from modelassay.training.base import Predictor, RegularizableTrainer, Trainer
from modelassay.training.executor import limit_threads_and_warnings

_MAX_PERMUTATION_GAIN = 0.1
"""The probability that the true classes may gain from reordering the score columns, by chance."""
_TOLERANCE = 1e-4


def assert_adapter_contract(
    name: str, model: Any, members: Any, non_members: Any, *, trust_pickle: bool = False, **settings: Any
) -> Target:
    """Load a model twice as an audit does, and assert that the checks can rely on its adapter, target and trainer.

    Args:
        name: The adapter's registered name.
        model: A small model that the adapter loads: an object or a path.
        members: Its training set.
        non_members: Its test set.
        trust_pickle: Whether code from the model's files may be run.
        settings: Further keys of a plan, such as `label` or `recipe`.

    Returns:
        The target, for assertions about what the adapter loaded.

    Raises:
        AssertionError: The adapter breaks the contract.
    """
    adapter, config = load_adapter(name), load_config(None, {"jobs": 1, **settings})
    in_memory = InMemoryInputs(model, members, non_members)
    with (
        limit_threads_and_warnings(),
        EndpointConnection(config.endpoint) if config.endpoint else nullcontext() as connection,
    ):
        source = select_model_source(config, in_memory, connection)
        _validate_detection(adapter, source)
        selected = resolve_adapter(source, build_load_options(config, trust_pickle=trust_pickle)).adapter
        assert_condition(selected is adapter, f"The {selected.name} adapter loads this model, not the {name} adapter.")
        inputs, reloaded = (load_inputs(config, in_memory, trust_pickle, connection) for _ in range(2))
        _validate_metadata(inputs.target)
        if inputs.target.is_predictor:
            _validate_predictor_target(inputs, reloaded.target)
        else:
            _validate_text_generator(inputs.target, inputs.members)
    return inputs.target


def _validate_detection(adapter: ModelAdapter, source: ModelSource) -> None:
    module_names = set(sys.modules)
    adapter.can_load(source)
    with TemporaryDirectory() as directory:
        (text_file := Path(directory, "notes.txt")).write_text("This is not a model.")
        (empty_file := Path(directory, "empty")).touch()
        for value in (object(), {}, text_file, empty_file, Path(directory), Path(directory, "missing")):
            assert_condition(not adapter.can_load(ModelSource.from_value(value)), f"can_load accepts {value!r}.")
    imported = {name.partition(".")[0] for name in sys.modules.keys() - module_names} - sys.stdlib_module_names
    assert_condition(not imported, f"can_load imports {sorted(imported)}. Import a framework only in load_target.")


def _validate_metadata(target: Target) -> None:
    assert_condition(bool(target.description), "The target has no description.")
    for library in target.libraries:
        has_version = hasattr(sys.modules.get(library), "__version__")
        assert_condition(
            has_version, f"libraries lists {library!r}, which is not an imported package with a __version__."
        )


def _validate_predictor_target(inputs: AuditInputs, reloaded: Target) -> None:
    target, records = inputs.target, inputs.non_members or inputs.members
    scores = _validate_predictions(target, records, "The target")
    assert_condition(_is_close(reloaded.predict_scores(records), scores), "Loading the model again changes its scores.")
    if records.spec.classes:
        _validate_class_order(target, inputs.members)
    if records.spec.classes and target.predicts_argmax:
        label_scores = scores[np.arange(len(records)), target.predict_labels(records)]
        assert_condition(
            _is_close(label_scores, scores.max(axis=1)),
            "A predicted label is not the most probable class. Correct that, or set predicts_argmax=False.",
        )
    if target.trainer and reloaded.trainer:
        _validate_trainer(target.trainer, inputs.members, records)
        _validate_trainer_variants(target.trainer)
        assert_condition(
            _is_close(target.predict_scores(records), scores), "Training a reference model changes the target."
        )
        assert_condition(
            target.trainer.digest == reloaded.trainer.digest or isinstance(target.trainer, UserTrainer),
            "Loading the model again changes the trainer's digest, so its results could never be cached.",
        )


def _validate_class_order(target: Target, members: Records) -> None:
    """No other order of the score columns should fit the members' labels clearly better."""
    scores, labels = target.predict_scores(members), np.unique(members.labels)
    class_means = np.array([scores[members.labels == label].mean(axis=0) for label in labels])[:, labels]
    _, best_columns = linear_sum_assignment(class_means, maximize=True)
    gain = class_means[np.arange(len(labels)), best_columns].sum() - class_means.trace()
    assert_condition(gain < _MAX_PERMUTATION_GAIN, "The score columns are not in the order of records.spec.classes.")


def _validate_predictions(predictor: Predictor, records: Records, subject: str) -> np.ndarray:
    """Return the scores for `records`."""
    classes, digest = records.spec.classes, records.compute_exact_digest()
    scores, labels = predictor.predict_scores(records), predictor.predict_labels(records)
    expected_shape = (len(records), len(classes)) if classes else (len(records),)
    assert_condition(
        scores.shape == expected_shape, f"{subject} returns scores of shape {scores.shape}, not {expected_shape}."
    )
    assert_condition(labels.shape == (len(records),), f"{subject} returns labels of shape {labels.shape}.")
    if classes:
        are_probabilities = (scores >= 0).all() and _is_close(scores.sum(axis=1), np.ones(len(records)))
        assert_condition(bool(are_probabilities), f"{subject} returns scores that are not probabilities.")
        are_indices = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < len(classes))).all()
        assert_condition(bool(are_indices), f"{subject} returns labels that are not indices into records.spec.classes.")
    assert_condition(records.compute_exact_digest() == digest, f"{subject} modifies the records.")
    for indices in (np.arange(1), np.arange(len(records))[::-2]):
        subset_scores = predictor.predict_scores(records.select_rows(indices))
        assert_condition(
            _is_close(subset_scores, scores[indices]), f"{subject} scores a record differently in another batch."
        )
    return scores


def _validate_trainer(trainer: Trainer, members: Records, records: Records) -> None:
    def fit_and_score(candidate: Trainer, training_set: Records) -> np.ndarray:
        return _validate_predictions(candidate.fit(training_set, 0), records, "A reference model")

    scores = fit_and_score(trainer, members)
    # Fits may run in another process.
    restored = _call_or_fail(lambda: loads(dumps(trainer)), "The trainer cannot be pickled")
    assert_condition(
        _is_close(fit_and_score(restored, members), scores), "Two fits with one seed give different models."
    )
    half = members.select_rows(np.arange(0, len(members), 2))
    assert_condition(not _is_close(fit_and_score(trainer, half), scores), "A reference model ignores its training set.")
    if len(members.spec.classes or ()) > 2:
        training_set = members.select_rows(members.labels != 0)
        _call_or_fail(lambda: fit_and_score(trainer, training_set), "The trainer fails if a class has no records")


def _validate_trainer_variants(trainer: Trainer) -> None:
    """A variant with the original's digest would be served the original's cached results."""
    if isinstance(trainer, RegularizableTrainer):
        for candidate in trainer.list_regularization_candidates():
            variant = trainer.with_hyperparameters(candidate)
            assert_condition(variant.digest != trainer.digest, f"The trainer's digest does not depend on {candidate}.")


def _validate_text_generator(target: Target, records: Records) -> None:
    records = records.select_rows(np.arange(min(len(records), 8)))
    responses = target.require_capability(TextGenerator).generate_responses(records)
    is_valid = len(responses) == len(records) and all(isinstance(response, str) for response in responses)
    assert_condition(is_valid, "generate_responses does not return one string for each record.")
    if scorer := target.get_capability(TokenScorer):
        statistics = scorer.compute_text_statistics(records)
        assert_condition(
            len(statistics) == len(records), "compute_text_statistics does not return one row for each record."
        )
        first_row = scorer.compute_text_statistics(records.select_rows(np.arange(1)))
        assert_condition(_is_close(first_row, statistics[:1]), "A text's statistics depend on the rest of its batch.")


def _call_or_fail[T](function: Callable[[], T], message: str) -> T:
    try:
        return function()
    except AssertionError:
        raise
    except Exception as error:  # the adapter's code may raise anything
        raise AssertionError(f"{message}: {error!r}") from error


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    return actual.shape == expected.shape and np.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE)
