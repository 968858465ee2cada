"""Completing the plan's recipe with what a Keras model stores about its training."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.core.errors import InputError, ModelAssayError, format_exception
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, Target
from modelassay.models.black_box import select_smoke_test_records
from modelassay.models.keras.backend import keras
from modelassay.models.keras.cloning import clone_model
from modelassay.models.keras.inputs import build_input_arrays, pack_inputs
from modelassay.models.keras.losses import encode_labels, select_loss
from modelassay.models.keras.predictor import KerasQuery
from modelassay.models.keras.schedules import Schedule, count_training_records, detect_validation_split, list_schedules
from modelassay.models.keras.trainer import KerasTrainer, validate_recipe_keys
from modelassay.models.registry import load_target
from modelassay.models.user_trainer import build_user_trainer
from modelassay.training.base import Trainer
from modelassay.training.config import RecipeConfig

_MAX_ALTERNATIVE_SCHEDULES = 3
_TRAIN_HINT = "pass a training function with --train (in Python, recipe=)"


class KerasRecipeSource:
    """The `RecipeSource` and the `TrainerFactory` of a Keras model."""

    def attach_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Target:
        """Return `target` with its trainer and a diagnostic. Without a recipe, a model that has none gets proxies.

        Raises:
            InputError: The model cannot be retrained by a recipe that the plan declares.
        """
        validate_recipe_keys(recipe)
        try:
            trainer, diagnostics = _build_keras_trainer(recipe, target, members, options)
        except InputError as error:
            if recipe.model_fields_set:
                raise
            diagnostic = Diagnostic(name="training recipe", passed=False, message=str(error))
            return replace(target, diagnostics=(*target.diagnostics, diagnostic))
        return replace(target, trainer=trainer, diagnostics=(*target.diagnostics, *diagnostics))

    def build_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Trainer:
        """Return the trainer for `recipe.train`. For named classes of images, it gets the arguments of `fit`."""
        has_class_names = members.spec.layout == "image" and isinstance((members.spec.classes or (0,))[0], str)
        build_arguments = partial(_build_fit_arguments, target.model_object) if has_class_names else None
        return build_user_trainer(recipe.train, target, members, options, build_arguments=build_arguments)


def _build_keras_trainer(
    recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions
) -> tuple[KerasTrainer, list[Diagnostic]]:
    model = target.model_object
    schedules = _list_model_schedules(model, recipe, len(members))
    splits = sorted({schedule.validation_split for schedule in schedules} - {0})
    if validation_split := detect_validation_split(target, members, splits):
        schedules = [schedule for schedule in schedules if schedule.validation_split == validation_split]
    schedule, *alternatives = schedules
    update = {"epochs": schedule.epochs, "batch_size": schedule.batch_size, "start": None}
    trainer = KerasTrainer(
        model=model,
        output_type=target.output_type,
        recipe=recipe.model_copy(update=_find_initial_learning_rate(model, recipe) | update),
        base_weights=None if recipe.start is None else _load_base_weights(recipe.start, model, options),
        alternative_schedules=tuple(alternatives[:_MAX_ALTERNATIVE_SCHEDULES]),
        has_estimated_epochs=recipe.epochs is None,
    )
    _validate_trainer(trainer, select_smoke_test_records(members))
    diagnostics = [_build_validation_diagnostic(validation_split, len(members))] if validation_split else []
    if not {"epochs", "batch_size"} <= recipe.model_fields_set:
        message = (
            f"Keras stores no arguments of fit(), so retraining starts from the estimate epochs={schedule.epochs}, "
            f"batch_size={schedule.batch_size}. If those are wrong, set recipe.epochs and recipe.batch_size."
        )
        diagnostics.append(Diagnostic(name="training recipe", passed=True, message=message))
    return trainer, diagnostics


def _list_model_schedules(model: Any, recipe: RecipeConfig, member_count: int) -> list[Schedule]:
    step_count = 0
    if (optimizer := getattr(model, "optimizer", None)) is not None:
        step_count = int(keras.ops.convert_to_numpy(optimizer.iterations)) * (
            optimizer.gradient_accumulation_steps or 1
        )
    if not (step_count or recipe.epochs):
        raise InputError(
            "The Keras model has no optimizer state, from which its training could be inferred. Set recipe.epochs, "
            f"with the batch size and the optimizer's settings, or {_TRAIN_HINT}."
        )
    return list_schedules(
        step_count,
        member_count,
        epochs=recipe.epochs,
        batch_size=recipe.batch_size if "batch_size" in recipe.model_fields_set else None,
        steps_per_epoch=getattr(getattr(model, "history", None), "params", {}).get("steps"),
    )


def _find_initial_learning_rate(model: Any, recipe: RecipeConfig) -> dict[str, Any]:
    """The optimizer has only the last rate of a callback such as `ReduceLROnPlateau`, but the history has them all."""
    rates = getattr(getattr(model, "history", None), "history", {}).get("learning_rate")
    return {"learning_rate": float(rates[0])} if rates and "learning_rate" not in recipe.model_fields_set else {}


def _load_base_weights(source: Any, model: Any, options: LoadOptions) -> list[NDArray[Any]]:
    base_model = load_target(source, options).model_object
    weights: list[NDArray[Any]] = base_model.get_weights() if isinstance(base_model, keras.Model) else []
    if [array.shape for array in weights] != [tuple(weight.shape) for weight in model.weights]:
        raise InputError("recipe.start must be the whole Keras model, with its head, as it was before fine-tuning.")
    if all(map(np.array_equal, weights, model.get_weights(), strict=True)):
        raise InputError("recipe.start has the audited model's weights. Pass a copy from before fine-tuning.")
    return weights


def _validate_trainer(trainer: KerasTrainer, sample: Records) -> None:
    """Raise InputError unless a clone with the model's weights predicts as the model does, and can take a step."""
    model = trainer.model
    try:
        clone = clone_model(model, pack_inputs(model, build_input_arrays(model, sample)), model.get_weights())
        outputs, expected_outputs = (np.hstack(KerasQuery(item).predict_arrays(sample)) for item in (clone, model))
        if not np.allclose(outputs, expected_outputs, rtol=1e-2, atol=1e-3):
            raise ValueError("a copy that is built from its configuration predicts differently")
        if not model.trainable_weights:
            raise ValueError("all its weights are frozen")
        one_step_trainer = trainer.with_hyperparameters({"epochs": 1})
        one_step_trainer.fit(sample, seed=0).predict_scores(sample)
        assert one_step_trainer.digest  # it serializes the configuration
    except ModelAssayError:
        raise
    except Exception as error:  # custom layers may raise anything
        raise InputError(
            f"The Keras model cannot be retrained ({format_exception(error)}). Correct that, or {_TRAIN_HINT}."
        ) from error


def _build_validation_diagnostic(validation_split: float, member_count: int) -> Diagnostic:
    training_count = count_training_records(member_count, validation_split)
    message = (
        f"The model fits the last {validation_split:.0%} of the members worse than the others, as after "
        f"fit(validation_split={validation_split}), which does not train on them. They lower the attack's scores. "
        f"Pass only the first {training_count:,} records as the members."
    )
    return Diagnostic(name="validation split", passed=False, message=message, understates=True)


def _build_fit_arguments(model: Any, train: Any, records: Records) -> tuple[Any, ...]:
    widths = [output.size for output in KerasQuery(model).predict_arrays(records.select_rows(np.arange(1)))]
    labels = encode_labels(model, records, select_loss(model, "probabilities", widths), widths)
    return pack_inputs(model, build_input_arrays(model, records)), labels
