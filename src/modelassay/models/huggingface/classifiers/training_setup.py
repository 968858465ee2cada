"""Deciding from which weights, and by which recipe, a classifier's reference models are trained."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.classifiers.base_models import (
    BaseModel,
    NetworkInitializer,
    is_near_initialization,
    load_base_model,
)
from modelassay.models.huggingface.classifiers.loading import LoadedClassifier
from modelassay.models.huggingface.classifiers.provenance import Provenance
from modelassay.models.huggingface.classifiers.recipes import build_recipe, list_unsupported_arguments
from modelassay.models.huggingface.classifiers.sources import ARGUMENTS_FILE
from modelassay.models.huggingface.config import get_short_name
from modelassay.models.torch.loops import count_steps
from modelassay.training.config import RecipeConfig

_BASE_MODEL_HINT = "name the model before fine-tuning with --base-model (in a plan, recipe.start)"


class TrainingSetup(NamedTuple):
    """How reference models are trained.

    Attributes:
        initializer: None if the initial weights are unknown, so that proxy models must be used.
        recipe: The hyperparameters.
        message: Their sources, and what the user should supply.
        is_complete: Whether nothing had to be assumed.
    """

    initializer: NetworkInitializer | None
    recipe: RecipeConfig
    message: str
    is_complete: bool


def resolve_training_setup(
    classifier: LoadedClassifier, overrides: RecipeConfig, member_count: int, options: LoadOptions
) -> TrainingSetup:
    """Combine the plan's recipe with what the classifier records.

    Raises:
        InputError: `overrides.start` cannot be loaded, has another architecture, or is itself the fine-tuned model.
    """
    network = classifier.network
    provenance, base_model = _find_recorded_base(classifier, options, needs_base=overrides.start is None)
    if overrides.start is not None:
        base_model = load_base_model(overrides.start, classifier, options, is_recorded=False)
        if base_model.is_fine_tuned(network, provenance):
            raise InputError(
                f"The base model {base_model.name} (recipe.start) is the audited model or a checkpoint of its "
                "training. Pass the model from before fine-tuning."
            )
    recipe = build_recipe(provenance, overrides, member_count)
    is_recipe_known = bool(provenance.arguments or overrides.epochs or overrides.max_steps)
    step_count = count_steps(recipe, member_count)
    if base_model:
        initializer, origin = base_model.build_initializer(network), f"Reference models start from {base_model.name}."
    elif is_recipe_known and (
        overrides.epochs or is_near_initialization(network, learning_rate=recipe.learning_rate, step_count=step_count)
    ):
        initializer = NetworkInitializer.from_network(network)
        origin = f"Reference models start from random weights; if the model was fine-tuned, {_BASE_MODEL_HINT}."
    else:
        names = ", ".join(str(get_short_name(name)) for name in provenance.base_names)
        cause = (
            f"The recorded base model ({names}) is unavailable or fine-tuned" if names else "The base model is unknown"
        )
        message = (
            f"{cause}, so proxy models are used, which may "
            f"underestimate the leakage. To retrain it, {_BASE_MODEL_HINT}; if it had none, set recipe.epochs."
        )
        return TrainingSetup(None, recipe, message, is_complete=False)

    sentences = [origin, f"They are trained {_describe_recipe(recipe, step_count)}."]
    if not is_recipe_known:
        sentences.append(
            f"The model has no readable {ARGUMENTS_FILE}, so Trainer's defaults are assumed: set the true values in "
            "[recipe], or pass the directory of Trainer.save_model()."
        )
    if unsupported := list_unsupported_arguments(provenance.arguments):
        sentences.append(f"That omits {', '.join(unsupported)}; to apply it, pass a training function with --train.")
    return TrainingSetup(initializer, recipe, " ".join(sentences), is_complete=is_recipe_known and not unsupported)


def _find_recorded_base(
    classifier: LoadedClassifier, options: LoadOptions, *, needs_base: bool
) -> tuple[Provenance, BaseModel | None]:
    """Return the provenance and the first usable base model that it names.

    An object names the source that it was loaded from. That is its base model if it was trained afterwards, and
    otherwise its own directory, which has the provenance.
    """
    provenance, is_object = classifier.provenance, classifier.directory is None
    for name in provenance.base_names if needs_base or is_object else ():
        with suppress(InputError):  # it is unavailable, or needs trust_pickle
            candidate = load_base_model(name, classifier, options, is_recorded=True)
            if is_object and candidate.directory and candidate.has_weights_of(classifier.network):
                provenance = Provenance.from_directory(candidate.directory)
                saved = replace(classifier, provenance=provenance, directory=candidate.directory)
                return _find_recorded_base(saved, options, needs_base=needs_base)
            if not candidate.is_fine_tuned(classifier.network, provenance):
                return provenance, candidate
    return provenance, None


def _describe_recipe(recipe: RecipeConfig, step_count: int) -> str:
    return (
        f"with {recipe.optimizer} for {round(recipe.stop_fraction * step_count):,} steps of {recipe.batch_size} "
        f"records, at a learning rate of {recipe.learning_rate:g} with a {recipe.schedule} schedule"
    )
