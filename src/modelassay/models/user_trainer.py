"""Retraining with the user's training function, whichever library it uses."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Floats, Ints
from modelassay.core.errors import InputError
from modelassay.core.files import compute_file_digest
from modelassay.core.user_code import UserCode
from modelassay.data.records import Records
from modelassay.data.restoration import restore_pair, restore_source
from modelassay.data.synthetic import add_synthetic_records
from modelassay.models.base import LoadOptions, Target
from modelassay.models.black_box import BlackBox, sample_evenly, select_smoke_test_records
from modelassay.models.capabilities import OutputType
from modelassay.models.registry import load_target
from modelassay.stats.roc import compute_macro_auc
from modelassay.training.base import Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.resources import Resources
from modelassay.training.seeding import seed_global_generators
from modelassay.training.weighting import Weighting

_MAX_DIGEST_RECORDS = 200

type ArgumentBuilder = Callable[[Callable[..., Any], Records], tuple[Any, ...]]
"""Returns the positional arguments for a training function and a training set."""


class TrainingFunction(NamedTuple):
    """The user's training function, and a digest of its source files; None if it was given as an object."""

    train: Callable[..., Any]
    source_digest: str | None


def load_training_function(train: Any, options: LoadOptions) -> TrainingFunction:
    """Return `recipe.train`, which is a function or a reference such as "file.py:function"."""
    if callable(train):
        return TrainingFunction(train, None)
    reference = str(train)
    options.require_trust(f"{Path(reference).name} is Python code")
    code = UserCode(Path.cwd())
    function = code.load_function(reference)
    file_digests = map(compute_file_digest, code.list_source_files(reference))
    return TrainingFunction(function, compute_digest(Path(reference).name, *file_digests))


def build_user_trainer(
    train: Any,
    target: Target,
    members: Records,
    options: LoadOptions,
    *,
    build_arguments: ArgumentBuilder | None = None,
) -> UserTrainer:
    """Return the trainer for the user's training function.

    Args:
        train: `recipe.train`: a function, or a reference such as "file.py:function".
        target: The audited model. Its weighting applies if the function has a parameter `sample_weight`.
        members: The training set.
        options: A reference requires `trust_pickle`.
        build_arguments: Returns the positional arguments for a function and a training set. By default they are the
            records in the form in which the user gave them or, if the function fails on those, as the model takes them.
    """
    function, source_digest = load_training_function(train, options)
    trainer = UserTrainer(
        function,
        build_arguments or _build_source_arguments,
        audited_model=target.model_object,
        build_fallback_arguments=None if build_arguments else _build_model_arguments,
    )
    if source_digest:
        trainer = _add_stable_digest(trainer, source_digest, members)
    return trainer.with_sample_weights(target.weighting) if _supports_sample_weight(function) else trainer


@dataclass(frozen=True)
class UserTrainer:
    """Calls a training function, which returns a newly trained model that any adapter can load.

    Attributes:
        train: The user's function.
        build_arguments: Returns its positional arguments for a training set.
        digest: By default unique, since a function in memory may depend on anything.
        audited_model: The target's model object, which `train` must not return.
        weighting: From `sample_weight`. The trainer search never varies it, since `train` has all the other steps.
        build_fallback_arguments: Returns the arguments for a second call, if the first gives no usable model.
    """

    train: Callable[..., Any]
    build_arguments: ArgumentBuilder
    digest: str = field(default_factory=lambda: uuid4().hex)
    audited_model: Any = None
    weighting: Weighting = field(default_factory=Weighting)
    build_fallback_arguments: ArgumentBuilder | None = None
    resources = Resources(seconds_per_cell=1e-4)  # its cost is unknown, and serial fits waste more than idle workers

    def with_sample_weights(self, weighting: Weighting) -> Self:
        """Return a copy that passes `sample_weight`; raise InputError if the function lacks that parameter."""
        if not _supports_sample_weight(self.train):
            raise InputError(
                "sample_weight is set, but the training function has no parameter sample_weight. Add that parameter, "
                "or compute the weights inside the function and remove the setting."
            )
        if weighting == self.weighting:
            return self
        return replace(self, weighting=weighting, digest=compute_digest(self.digest, repr(weighting)))

    def fit(self, records: Records, seed: int) -> Predictor:
        """Call the function with the global random generators seeded, and return its model as a predictor."""
        if self.build_fallback_arguments is None:
            return self._fit_with(self.build_arguments, records, seed)
        try:
            predictor = self._fit_with(self.build_arguments, records, seed)
            _validate_predictor(predictor, records)
        except Exception:  # the user's function may raise anything
            with suppress(Exception):
                return self._fit_with(self.build_fallback_arguments, records, seed)
            raise
        return predictor

    def _fit_with(self, build_arguments: ArgumentBuilder, records: Records, seed: int) -> Predictor:
        _, weights = self.weighting.apply_to_records(records, seed)
        keywords = {} if weights is None else {"sample_weight": weights}
        with seed_global_generators(seed):
            model = self.train(*build_arguments(self.train, records), **keywords)
        if model is None or model is self.audited_model:
            raise InputError("The training function must build a new model, train it and return it.")
        return build_predictor(load_target(model, LoadOptions(purpose="reference")), records, seed)


def build_predictor(loaded: Target | BlackBox, records: Records, seed: int) -> Predictor:
    """Return a model that was trained like the audited one as a predictor of the labels of `records`.

    Args:
        loaded: The model. It may lack some of the audited model's classes.
        records: Its training set, or other records with the audit's spec.
        seed: Seeds the synthetic records from which a black box's output type is inferred.
    """
    if isinstance(loaded, BlackBox):
        sample = add_synthetic_records(records, np.random.default_rng(seed))
        return loaded.select_output(records).build_target(sample).require_capability(Predictor)
    return loaded.require_capability(Predictor) if records.spec.outputs else _align_classes(loaded, records)


@dataclass(frozen=True)
class _ClassAlignedPredictor:
    """Maps a model's `classes` to the audited model's, at `class_indices`. It may lack some of those."""

    predictor: Predictor
    output_type: OutputType
    classes: tuple[Any, ...]
    class_indices: Ints

    def predict_scores(self, records: Records) -> Floats:
        scores = np.zeros((len(records), len(records.spec.classes or ())))
        scores[:, self.class_indices] = self.predictor.predict_scores(self._replace_classes(records))
        return scores

    def predict_labels(self, records: Records) -> NDArray[Any]:
        return np.asarray(self.class_indices[self.predictor.predict_labels(self._replace_classes(records))])

    def _replace_classes(self, records: Records) -> Records:
        return replace(records, spec=replace(records.spec, classes=self.classes))


def _align_classes(model: Target, training_set: Records) -> Predictor:
    predictor, classes = model.require_capability(Predictor), model.schema.classes
    if classes is None:
        return predictor
    for labels in (training_set.spec.classes or (), training_set.spec.source_format.original_labels):
        class_indices = pd.Index(labels).get_indexer_for(pd.Index(classes))
        if (class_indices >= 0).all():
            break
    else:  # the function recoded the labels, which is assumed to preserve their order
        class_indices = np.unique(training_set.labels)
    return _ClassAlignedPredictor(predictor, model.output_type, classes, class_indices)


def _build_source_arguments(train: Callable[..., Any], records: Records) -> tuple[Any, ...]:
    return (restore_source(records),) if _has_one_parameter(train) else restore_pair(records)


def _build_model_arguments(train: Callable[..., Any], records: Records) -> tuple[Any, ...]:
    labels = records.list_label_values()
    return records.to_model_input(), np.column_stack(labels) if records.spec.outputs else labels[0]


def _has_one_parameter(train: Callable[..., Any]) -> bool:
    """Return whether `train` needs only one argument, as with `train(table)` or `train(table, seed=0)`."""
    return not any(
        parameter.kind is parameter.VAR_POSITIONAL
        or (index == 1 and parameter.name.lower() in ("y", "labels"))
        or (index == 1 and parameter.default is parameter.empty and parameter.name != "sample_weight")
        for index, parameter in enumerate(inspect.signature(train).parameters.values())
        if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
    )


def _validate_predictor(predictor: Predictor, records: Records) -> None:
    """Raise if the model rejects the records, or was trained on labels that its function expected to be recoded."""
    if not records.spec.source_format.original_labels:
        predictor.predict_scores(select_smoke_test_records(records))
        return
    sample = sample_evenly(records, _MAX_DIGEST_RECORDS)
    if compute_macro_auc(predictor.predict_scores(sample), sample.labels) <= 0.5:
        raise InputError(
            "The model from the training function does not predict its training labels. The function receives the "
            "labels as they are in the members, so recode them in it as label_values does."
        )


def _add_stable_digest(trainer: UserTrainer, source_digest: str, members: Records) -> UserTrainer:
    """The function may read other files, so the predictions of a model trained on a few records enter the digest."""
    sample = sample_evenly(members, _MAX_DIGEST_RECORDS)
    with suppress(Exception):  # it may need more records; then its results are not cached
        scores = trainer.fit(sample, seed=0).predict_scores(add_synthetic_records(sample, np.random.default_rng(0)))
        return replace(trainer, digest=compute_digest(source_digest, scores.round(9).tobytes()))
    return trainer


def _supports_sample_weight(train: Callable[..., Any]) -> bool:
    return "sample_weight" in inspect.signature(train).parameters
