"""Retraining a classifier by its Trainer's recipe, or by the user's training function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, cast, override

from torch import nn

from modelassay.core.errors import InputError, format_exception
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, Target
from modelassay.models.black_box import BlackBoxPredictor
from modelassay.models.huggingface.classifiers.base_models import NetworkInitializer
from modelassay.models.huggingface.classifiers.images import has_pixel_values
from modelassay.models.huggingface.classifiers.loading import LoadedClassifier
from modelassay.models.huggingface.classifiers.modules import ClassifierModule, get_classifier_module
from modelassay.models.huggingface.classifiers.sources import get_network_modality, split_network_and_preprocessor
from modelassay.models.huggingface.classifiers.texts import SequenceClassifier, has_token_ids
from modelassay.models.huggingface.classifiers.training_setup import resolve_training_setup
from modelassay.models.torch.predictor import ModuleQuery, TorchPredictor
from modelassay.models.torch.stacking import count_parameters
from modelassay.models.torch.trainer import TorchTrainer, TorchTrainerFactory
from modelassay.models.user_trainer import build_user_trainer, load_training_function
from modelassay.training.base import Predictor, Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.config import RecipeConfig
from modelassay.training.resources import Resources

_SECONDS_PER_PARAMETER_AND_CELL = 1e-10


@dataclass(frozen=True, kw_only=True)
class ClassifierTrainer(TorchTrainer):
    """Trains networks from `initializer`, each with its own random head, inside copies of `module`."""

    module: ClassifierModule
    initializer: NetworkInitializer

    @property
    @override
    def digest(self) -> str:
        initializer = self.initializer
        settings = self.module.class_order, sorted(initializer.frozen_names), initializer.describe_adapter()
        return compute_digest(
            super().digest, self.module.describe_preprocessing(), initializer.config.to_json_string(), repr(settings)
        )

    @property
    @override
    def resources(self) -> Resources:
        epoch_seconds = _SECONDS_PER_PARAMETER_AND_CELL * count_parameters(self.module)
        return replace(super().resources, seconds_per_cell=epoch_seconds * self.recipe.require_epochs())

    @override
    def fit_batch(self, training_sets: Sequence[Records], seed: int) -> list[Predictor]:
        try:
            predictors = cast("list[TorchPredictor]", super().fit_batch(training_sets, seed))
        except RuntimeError as error:
            if not self.recipe.epsilon:
                raise
            raise InputError(  # position embeddings are shared by a batch, so Opacus gets no gradient for each record
                f"DP-SGD cannot train this {self.initializer.network_class.__name__} ({format_exception(error)}). "
                "Pass a differentially private training function as train, instead of epsilon."
            ) from error
        return [self.module.build_predictor(predictor.query, self.output_type) for predictor in predictors]

    @override
    def initialize_module(self, seed: int) -> nn.Module:
        return self.module.with_network(self.initializer.build_network(seed))


@dataclass(frozen=True)
class ClassifierTrainerFactory:
    """The `RecipeSource` and the `TrainerFactory` of `classifier`."""

    classifier: LoadedClassifier

    def attach_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Target:
        """Return `target` with its trainer, if one is known, and a diagnostic. `recipe` overrides the saved values."""
        module = get_classifier_module(cast(ModuleQuery, cast(BlackBoxPredictor, target.predictor).query))
        setup = resolve_training_setup(self.classifier, recipe, len(members), options)
        message, trainer = setup.message, None
        if isinstance(module, SequenceClassifier) and not has_token_ids(members):
            message += f" {module.describe_truncation()}"
        if setup.initializer:
            initializer = replace(setup.initializer, config=module.get_config())
            trainer = ClassifierTrainer(
                module=module.with_network(initializer.build_network(seed=0)),
                initializer=initializer,
                is_fine_tuning=True,
                recipe=setup.recipe,
                output_type=target.output_type,
            ).with_hyperparameters({})  # validates the support for DP-SGD
        diagnostic = Diagnostic(name="saved recipe", passed=setup.is_complete, message=message)
        return replace(target, trainer=trainer, diagnostics=(*target.diagnostics, diagnostic))

    def build_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Trainer:
        """Return the trainer for `recipe.train`. It gets tensors if the records are token IDs or `pixel_values`."""
        train, source_digest = load_training_function(recipe.train, options)
        train = _add_preprocessor(train, self.classifier)
        trainer: Any
        if has_token_ids(members) or has_pixel_values(members):
            trainer = TorchTrainerFactory().build_trainer(RecipeConfig(train=train), target, members, options)
        else:
            trainer = build_user_trainer(train, target, members, options)
        return cast(Trainer, replace(trainer, digest=source_digest or trainer.digest))


def _add_preprocessor(train: Callable[..., Any], audited: LoadedClassifier) -> Callable[..., Any]:
    """Return `train`, changed to pair a classifier that lacks a preprocessor with the audited model's."""

    @wraps(train)
    def train_with_preprocessor(*arguments: Any, **keywords: Any) -> Any:
        model = train(*arguments, **keywords)
        network, preprocessor = split_network_and_preprocessor(model)
        if network is audited.network:
            raise InputError(
                "The training function must fine-tune a new copy of the base model, not the audited model."
            )
        return (network, audited.preprocessor) if preprocessor is None and get_network_modality(network) else model

    return train_with_preprocessor
