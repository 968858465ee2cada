"""Training reference models, of which only the outputs are kept."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from modelassay.core.arrays import Bools, Floats, create_rng
from modelassay.core.errors import IncompleteError, InputError, format_exception
from modelassay.data.records import Records
from modelassay.training.base import BatchTrainer, Predictor, Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.executor import Executor

type QueryFunction = Callable[[Predictor], Floats]


def collect_reference_outputs(
    trainer: Trainer,
    pool: Records,
    training_masks: Bools,
    query_model: QueryFunction,
    *,
    target_outputs: Floats,
    seed: int,
    executor: Executor,
    plural_name: str = "reference models",
) -> Floats:
    """Train one reference model for each row of `training_masks`, and return the outputs of all of them.

    Args:
        trainer: Trains each model.
        pool: The records from which the training sets are drawn.
        training_masks: Shape (reference_model_count, record_count); True where a record is in the training set.
            Records of `pool` beyond the first `record_count` are in every training set.
        query_model: Returns the outputs of one model.
        target_outputs: The target's outputs. They are part of the cache key, so that a retrained target gets new
            reference models even if its trainer's digest is unchanged.
        seed: The seed from which each model's seed is derived.
        executor: Runs and caches the fits.
        plural_name: What the progress display calls the models.

    Returns:
        The results of `query_model`, stacked along a new first axis.

    Raises:
        IncompleteError: A model cannot be trained or queried, or its outputs are not finite.
    """
    target_bytes = np.round(target_outputs, 9).tobytes()
    base_digest = compute_digest(trainer.digest, pool.compute_exact_digest(), target_bytes, str(seed))
    model_count, masked_record_count = training_masks.shape
    batch_size = trainer.group_size if isinstance(trainer, BatchTrainer) else 1
    batches = [range(start, min(start + batch_size, model_count)) for start in range(0, model_count, batch_size)]
    tasks = {
        compute_digest(base_digest, str(batch), training_masks[batch].tobytes()): partial(
            _train_and_query_batch, trainer, pool, training_masks[batch], query_model, seed=seed, first_index=batch[0]
        )
        for batch in batches
    }
    training_size = int(training_masks[0].sum()) + len(pool) - masked_record_count
    outputs = executor.run_cached_fits(
        plural_name if batch_size == 1 else f"batches of {plural_name}",
        tasks,
        resources=trainer.resources,
        record_count=batch_size * training_size,
        column_count=pool.features.shape[1],
    )
    return np.concatenate(outputs)


def fit_models(trainer: Trainer, training_sets: Sequence[Records], seed: int, name: str) -> list[Predictor]:
    """Train one model on each of `training_sets`, of which there must be one unless `trainer` is a BatchTrainer.

    Raises:
        IncompleteError: Training failed. `name` is the subject of the message.
    """
    try:
        if isinstance(trainer, BatchTrainer):
            return trainer.fit_batch(training_sets, seed)
        return [trainer.fit(training_sets[0], seed=seed)]
    except InputError:
        raise
    except Exception as error:  # the user's estimator may raise anything
        raise IncompleteError(
            f"{name} could not be trained ({format_exception(error)}). The audit retrains the model on other "
            "records, so fit(X, y) or the training recipe must work without further arguments."
        ) from error


def _train_and_query_batch(
    trainer: Trainer, pool: Records, training_masks: Bools, query_model: QueryFunction, *, seed: int, first_index: int
) -> Floats:
    rng = create_rng(seed, f"reference {first_index}")
    common_indices = np.arange(training_masks.shape[1], len(pool))
    training_sets = [
        pool.select_rows(rng.permutation(np.concatenate([np.flatnonzero(mask), common_indices])))
        for mask in training_masks
    ]
    name = f"Reference model {first_index + 1}"
    models = fit_models(trainer, training_sets, int(rng.integers(2**31)), name)
    try:
        outputs = np.array([query_model(model) for model in models])
    except Exception as error:  # the user's model may raise anything
        raise IncompleteError(f"{name} cannot predict ({format_exception(error)}). Check the recipe.") from error
    if not np.isfinite(outputs).all():
        raise IncompleteError(f"{name} predicts NaN or infinity, so its training diverged. Check the recipe.")
    return outputs
