"""Retraining a module by a declared recipe, or by the user's training function."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modelassay.core.arrays import Floats, create_rng
from modelassay.core.config_loading import validate_config
from modelassay.core.errors import InputError
from modelassay.core.extras import require_extra
from modelassay.data.augmentation import augment_images
from modelassay.data.readers.torch_items import to_numpy
from modelassay.data.records import Records, concatenate_records
from modelassay.models.base import LoadOptions, Target, wrap_prediction_errors
from modelassay.models.black_box import BlackBoxPredictor, select_smoke_test_records
from modelassay.models.capabilities import OutputType
from modelassay.models.registry import load_target
from modelassay.models.torch.base_models import BaseModel
from modelassay.models.torch.cloning import clone_module, unwrap_module
from modelassay.models.torch.loops import train_module
from modelassay.models.torch.predictor import ModuleQuery, TorchPredictor
from modelassay.models.torch.stacking import can_stack_modules, count_parameters, stack_modules, unstack_weights
from modelassay.models.torch.structured import StructuredModule, bind_item_structure
from modelassay.models.torch.tensors import (
    build_input_tensor,
    build_label_tensor,
    compute_output,
    convert_to_logits,
    select_device,
)
from modelassay.models.torch.training_sets import build_training_arguments
from modelassay.models.user_trainer import build_user_trainer
from modelassay.training.base import Predictor, Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.config import RecipeConfig
from modelassay.training.resources import Resources
from modelassay.training.seeding import seed_global_generators
from modelassay.training.weighting import Weighting

_EPOCH_SECONDS_PER_CELL = 1e-6
_MAX_SMALL_PARAMETER_COUNT = 20_000
"""Four larger networks already amortize the overhead of a step, so the next four are faster on another core."""
_RECIPE_KEY_ALIASES = {"lr": "learning_rate", "optimiser": "optimizer"}
_PROBE_RECORD_COUNT = 8
_NO_SCORES_MESSAGE = "A declared recipe needs a torch module that returns scores. Otherwise set recipe.train."


@dataclass(frozen=True, kw_only=True)
class TorchTrainer:
    """Trains clones of a module by a declared recipe.

    Attributes:
        module: The architecture, on the CPU.
        is_fine_tuning: Whether training starts from the weights of `module`, instead of reinitializing them.
        random_parameter_indices: The parameters that fine-tuning initializes anew, such as those of a new head.
        recipe: The epochs, the optimizer and the other hyperparameters.
        output_type: The type of the module's output at `output_index`.
        output_index: Which of the module's outputs predicts the label.
        uses_global_rng: Whether its layers draw from the global random generator in training, as dropout does.
        is_stackable: Whether several clones can be trained as one module.
        weighting: The sample weights and oversampling of each fit.
        teacher: Returns the class probabilities to fit instead of the labels.
    """

    module: nn.Module
    is_fine_tuning: bool
    random_parameter_indices: tuple[int, ...] = ()
    recipe: RecipeConfig
    output_type: OutputType
    output_index: int = 0
    uses_global_rng: bool = True
    is_stackable: bool = False
    weighting: Weighting = field(default_factory=Weighting)
    teacher: Callable[[Records], Floats] | None = None

    @cached_property
    def digest(self) -> str:
        """A digest of the architecture, the recipe, and the weights that are not reinitialized."""
        initial_weights = [
            parameter.float().numpy(force=True)
            for parameter in self.module.parameters()
            if self.is_fine_tuning or not parameter.requires_grad
        ]
        config = self.recipe.model_dump_json(exclude={"start"}) + repr((self.output_index, self.weighting))
        if self.teacher:
            config += "distilled"
        device_type = select_device().type
        return compute_digest(torch.__version__, device_type, repr(self.module), config, joblib.hash(initial_weights))

    @property
    def resources(self) -> Resources:
        """What one fit requires. GPU fits always run in threads, which share one CUDA context."""
        return Resources(
            is_thread_safe=not self._needs_global_seed or select_device().type == "cuda",
            seconds_per_cell=_EPOCH_SECONDS_PER_CELL * (self.recipe.epochs or 1),
        )

    @property
    def group_size(self) -> int:
        """The maximum number of models in one call of `fit_batch`."""
        if not self.is_stackable or self.recipe.epsilon or self.recipe.patience:
            return 1
        is_large = count_parameters(self.module) > _MAX_SMALL_PARAMETER_COUNT
        return 4 if is_large and select_device().type == "cpu" else 8

    @property
    def _needs_global_seed(self) -> bool:
        return self.uses_global_rng or bool(self.recipe.epsilon)

    def with_hyperparameters(self, hyperparameters: Mapping[str, Any]) -> TorchTrainer:
        """Return a copy with these keys of the recipe changed; raise InputError if the result is invalid."""
        values = self.recipe.model_dump(exclude_unset=True, exclude={"start"})
        values |= {_RECIPE_KEY_ALIASES.get(name, name): value for name, value in hyperparameters.items()}
        recipe = validate_config(RecipeConfig, values)
        _validate_dp_support(self.module, recipe)
        return replace(self, recipe=recipe)

    def with_privacy_budget(self, *, epsilon: float, delta: float) -> TorchTrainer:
        """Return a copy that trains with DP-SGD; raise InputError if the module or the recipe does not allow that."""
        return self.with_hyperparameters({"epsilon": epsilon, "delta": delta})

    def with_teacher(self, teacher: Callable[[Records], Floats], *, epoch_fraction: float) -> TorchTrainer:
        """Return a copy that fits the probabilities from `teacher` for `epoch_fraction` of the recipe's schedule.

        It uses no DP-SGD, early stopping, label smoothing, augmentation or weighting.
        """
        recipe = self.recipe
        changes = {
            "epochs": ceil(epoch_fraction * recipe.require_epochs()),
            "max_steps": recipe.max_steps and ceil(epoch_fraction * recipe.max_steps),
            # A value below 1 already is a fraction of the steps.
            "warmup_steps": recipe.warmup_steps
            if recipe.warmup_steps < 1
            else ceil(epoch_fraction * recipe.warmup_steps),
            "epsilon": None,
            "patience": None,
            "label_smoothing": 0,
            "augmentation": (),
        }
        return replace(self, recipe=recipe.model_copy(update=changes), weighting=Weighting(), teacher=teacher)

    def with_weighting(self, weighting: Weighting) -> TorchTrainer:
        """Return a copy that applies `weighting`."""
        return replace(self, weighting=weighting)

    def with_sample_weights(self, weighting: Weighting) -> TorchTrainer:
        """Return `with_weighting(weighting)`. The loss of any module can be weighted."""
        return self.with_weighting(weighting)

    def list_regularization_candidates(self) -> list[dict[str, Any]]:
        """Return recipe changes with fewer epochs, more weight decay, or both."""
        current = self.recipe.model_dump()
        epochs = current["epochs"]
        weight_decay = 10 * (self.recipe.weight_decay or (0.03 if self.recipe.optimizer == "adamw" else 3e-4))
        candidates: list[dict[str, Any]] = [{"epochs": max(1, epochs // factor)} for factor in (2, 4, 8)]
        candidates += [{"weight_decay": weight_decay}, {"weight_decay": weight_decay, "epochs": max(1, epochs // 4)}]
        changes = ({key: value for key, value in values.items() if current[key] != value} for values in candidates)
        return [change for change in changes if change]

    def fit(self, records: Records, seed: int) -> Predictor:
        """Train and return one model."""
        return self.fit_batch([records], seed)[0]

    def fit_batch(self, training_sets: Sequence[Records], seed: int) -> list[Predictor]:
        """Train and return one model for each of up to `group_size` training sets, initialized from `seed` + index."""
        training_sets, weight_arrays = zip(
            *(self.weighting.apply_to_records(item, seed) for item in training_sets), strict=True
        )
        weights = None
        if weight_arrays[0] is not None:
            weights = torch.tensor(np.concatenate([array / array.mean() for array in weight_arrays]))
        device, records = select_device(), concatenate_records(training_sets)
        inputs = build_input_tensor(records, self.module)
        labels = (
            torch.tensor(self.teacher(records), dtype=torch.float32) if self.teacher else build_label_tensor(records)
        )
        modules = [self.initialize_module(seed + index).to(device) for index in range(len(training_sets))]
        stack = stack_modules(modules) if len(modules) > 1 else modules[0]
        augmentation_rng = create_rng(seed, "augmentation")

        def compute_loss(module: nn.Module, batch: Tensor) -> Tensor:
            rows = inputs.index_select(0, batch)
            if self.recipe.augmentation and module.training:
                rows = _augment_batch(rows, records.spec.shape, self.recipe, augmentation_rng)
            outputs = compute_output(module, rows.to(device), self.output_index)
            losses = self._compute_record_losses(outputs, labels[batch].to(device))
            return (losses if weights is None else losses * weights[batch].to(losses)).mean()

        with seed_global_generators(seed) if self._needs_global_seed else nullcontext():
            if self.recipe.epsilon:
                from modelassay.models.torch.dp_sgd import train_with_dp_sgd

                train_with_dp_sgd(stack, compute_loss, training_size=len(records), recipe=self.recipe, seed=seed)
            else:
                training_sizes = [len(training_set) for training_set in training_sets]
                train_module(stack, compute_loss, training_sizes=training_sizes, recipe=self.recipe, seed=seed)
        if len(modules) > 1:
            unstack_weights(stack, modules)
        queries = [ModuleQuery(module.eval(), device, self.output_index) for module in modules]
        return [TorchPredictor(query, self.output_type) for query in queries]

    def initialize_module(self, seed: int) -> nn.Module:
        """Return a clone without anything learned from the members. Frozen weights are kept as pretrained."""
        module = clone_module(self.module)
        with seed_global_generators(seed), torch.no_grad():
            if self.is_fine_tuning:
                for index, parameter in enumerate(module.parameters()):
                    if index in self.random_parameter_indices:
                        _shuffle_values(parameter)
                return module
            for layer in reversed(list(module.modules())):
                parameters = list(layer.parameters())
                is_frozen = bool(parameters) and not any(parameter.requires_grad for parameter in parameters)
                reset = getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)
                if reset and not is_frozen:
                    reset()
            for parameter, trained in zip(module.parameters(), self.module.parameters(), strict=True):
                if not parameter.requires_grad:
                    parameter.copy_(trained)
                elif torch.equal(parameter, trained):  # it has no initializer, so its values are shuffled
                    _shuffle_values(parameter)
        return module

    def _compute_record_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.output_type == "values":
            return functional.mse_loss(outputs, labels.to(outputs.dtype).view_as(outputs), reduction="none").mean(dim=1)
        if labels.ndim == 2 and not self.teacher:  # each output is a binary classifier
            losses = self._compute_record_losses(outputs.reshape(-1, 1), labels.flatten().long())
            return losses.view_as(labels).mean(dim=1)
        logits = convert_to_logits(outputs, self.output_type)
        return functional.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing, reduction="none")


@dataclass(frozen=True)
class TorchTrainerFactory:
    """The `TrainerFactory` of a module. `base_model` is the default of `recipe.start`."""

    base_model: BaseModel | None = None

    def build_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Trainer:
        """Return the trainer for `recipe`; raise InputError if the module cannot be retrained by it."""
        audited_module = unwrap_module(target.model_object)
        if recipe.train is not None:
            build_arguments = partial(build_training_arguments, audited_module)
            user_trainer = build_user_trainer(recipe.train, target, members, options, build_arguments=build_arguments)
            if members.spec.item_structure is None and not members.spec.source_format.one_hot_classes:
                return user_trainer
            return replace(user_trainer, build_fallback_arguments=partial(build_arguments, restores_format=False))
        recipe.require_epochs()
        base_model = (
            self.base_model if recipe.start is None else _load_base_model(recipe.start, audited_module, options)
        )
        if base_model is None and isinstance(audited_module, torch.jit.ScriptModule | torch.fx.GraphModule):
            raise InputError("A compiled module cannot be retrained. Pass the original module, or set recipe.train.")
        if target.output_type == "labels":
            raise InputError(_NO_SCORES_MESSAGE)
        module = _prepare_module(base_model.module if base_model else audited_module)
        module = bind_item_structure(module, members.spec.item_structure)
        trainer = TorchTrainer(
            module=module,
            is_fine_tuning=base_model is not None,
            random_parameter_indices=base_model.random_parameter_indices if base_model else (),
            recipe=recipe,
            output_type=target.output_type,
            output_index=_get_output_index(target, members),
        )
        _validate_dp_support(module, recipe)
        return _probe_trainer(trainer, members)


def _get_output_index(target: Target, members: Records) -> int:
    """Return which tensor of the module predicts the labels; raise InputError if the recipe has no loss for it."""
    query, outputs = target.require_capability(BlackBoxPredictor).query, members.spec.outputs
    if isinstance(query, ModuleQuery) and (
        not outputs
        or (
            {len(output.classes or ()) for output in outputs} in ({0}, {2})
            and query(select_smoke_test_records(members)).shape[1] == len(outputs)
        )
    ):
        return query.output_index
    raise InputError(
        "For several labels, a declared recipe needs one tensor with a column for each label, and labels that are "
        "all binary or all continuous. Otherwise set recipe.train."
    )


def _probe_trainer(trainer: TorchTrainer, members: Records) -> TorchTrainer:
    """Return `trainer` with `uses_global_rng` and `is_stackable`, from forward passes on a few `members`."""
    module = trainer.module
    inputs = build_input_tensor(members.select_rows(np.arange(min(len(members), _PROBE_RECORD_COUNT))), module)
    with seed_global_generators(0), torch.no_grad(), wrap_prediction_errors():
        probe = trainer.initialize_module(0).train()
        rng_state = torch.get_rng_state()
        probe(inputs)
        uses_global_rng = not torch.equal(rng_state, torch.get_rng_state())
        # Stacked networks would share the length of a padded batch.
        is_padded = isinstance(module, StructuredModule) and module.structure.padding is not None
        is_stackable = not is_padded and can_stack_modules(probe, partial(trainer.initialize_module, 1), inputs)
    return replace(trainer, uses_global_rng=uses_global_rng, is_stackable=is_stackable)


def _load_base_model(start: Any, audited_module: nn.Module, options: LoadOptions) -> BaseModel:
    """Return `recipe.start`. By default, weights without a module have the architecture of `audited_module`."""
    module = start
    if not isinstance(start, nn.Module):
        architecture = audited_module if options.architecture is None else options.architecture
        module = load_target(start, replace(options, purpose="reference", architecture=architecture)).model_object
    if not isinstance(module, nn.Module):
        raise InputError(_NO_SCORES_MESSAGE)
    parameter_pairs = zip(module.parameters(), audited_module.parameters(), strict=False)
    if all(torch.equal(base.cpu(), audited.cpu()) for base, audited in parameter_pairs):
        raise InputError("recipe.start has the audited module's weights. Pass a copy from before fine-tuning.")
    return BaseModel(module)


def _prepare_module(module: nn.Module) -> nn.Module:
    """Return a trainable clone on the CPU."""
    clone = clone_module(module).cpu()
    if any(parameter.dtype == torch.float16 for parameter in clone.parameters()):
        clone.float()  # it was converted for serving, and does not train in half precision
    if not any(parameter.requires_grad for parameter in clone.parameters()):
        clone.requires_grad_(True)  # it was frozen for serving
    return clone


def _validate_dp_support(module: nn.Module, recipe: RecipeConfig) -> None:
    if recipe.epsilon:
        require_extra("torch", "DP-SGD", "opacus")
        from modelassay.models.torch.dp_sgd import validate_dp_layers

        validate_dp_layers(clone_module(module))


def _shuffle_values(parameter: Tensor) -> None:
    parameter.copy_(parameter.flatten()[torch.randperm(parameter.numel())].reshape(parameter.shape))


def _augment_batch(
    batch: Tensor, image_shape: tuple[int, ...], recipe: RecipeConfig, rng: np.random.Generator
) -> Tensor:
    images = batch.reshape(len(batch), *image_shape) if batch.ndim == 2 else batch
    return torch.from_numpy(augment_images(to_numpy(images), recipe.augmentation, rng)).to(batch).reshape(batch.shape)
