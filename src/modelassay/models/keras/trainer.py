"""Retraining a Keras model with its compiled optimizer and loss."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from modelassay.core.arrays import create_rng
from modelassay.core.config_loading import validate_config
from modelassay.core.errors import InputError, format_values
from modelassay.data.augmentation import augment_images
from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType
from modelassay.models.keras.backend import keras, limit_threads
from modelassay.models.keras.cloning import clone_model, find_custom_objects, list_kept_weights, list_layers
from modelassay.models.keras.inputs import build_input_arrays, pack_inputs
from modelassay.models.keras.losses import encode_labels, select_loss
from modelassay.models.keras.predictor import KerasQuery, build_keras_predictor
from modelassay.models.keras.schedules import Schedule
from modelassay.training.base import Predictor
from modelassay.training.cache import compute_digest
from modelassay.training.config import RecipeConfig
from modelassay.training.resources import Resources
from modelassay.training.seeding import seed_global_generators
from modelassay.training.weighting import Weighting

_OPTIMIZER_KEYS = {"learning_rate", "momentum", "weight_decay"}
_SUPPORTED_KEYS = {"epochs", "batch_size", "optimizer", "augmentation", "start", *_OPTIMIZER_KEYS}
_EPOCH_SECONDS_PER_CELL = 2e-6


def validate_recipe_keys(recipe: RecipeConfig) -> None:
    """Raise InputError if `recipe` sets a key that the trainer would ignore."""
    if unsupported_keys := sorted(recipe.model_fields_set - _SUPPORTED_KEYS):
        raise InputError(
            f"A Keras model cannot be retrained with {format_values(unsupported_keys)}. Set only "
            f"{', '.join(sorted(_SUPPORTED_KEYS))}, or pass a training function with --train (in Python, recipe=)."
        )


@dataclass(frozen=True, kw_only=True)
class KerasTrainer:
    """Trains clones of a model with its own `train_step`.

    Attributes:
        model: The audited model, with its optimizer and its loss if it is compiled.
        output_type: The type of its outputs.
        recipe: `epochs`, `batch_size`, and the keys that override the compiled optimizer's settings.
        base_weights: The weights before fine-tuning; None for random ones.
        alternative_schedules: The other schedules that explain the optimizer's step count.
        has_estimated_epochs: Whether the epochs follow from that count, which includes any that early stopping undid.
        weighting: The sample weights and oversampling of each fit.
    """

    model: Any
    output_type: OutputType
    recipe: RecipeConfig
    base_weights: list[NDArray[Any]] | None = None
    alternative_schedules: tuple[Schedule, ...] = ()
    has_estimated_epochs: bool = False
    weighting: Weighting = field(default_factory=Weighting)

    @property
    def is_fine_tuning(self) -> bool:
        """Whether training starts from `base_weights`."""
        return self.base_weights is not None

    @property
    def digest(self) -> str:
        """A digest of the architecture, the compile arguments, the recipe, and the weights that are not random."""
        kept_weights = self.base_weights or list(map(keras.ops.convert_to_numpy, list_kept_weights(self.model)))
        config = keras.saving.serialize_keras_object(
            [self.model.get_config(), self.build_optimizer().get_config(), getattr(self.model, "loss", None)]
        )
        settings = keras.__version__, keras.backend.backend(), self.output_type, self.weighting
        return compute_digest(repr(settings), repr(config), self.recipe.model_dump_json(), joblib.hash(kept_weights))

    @property
    def resources(self) -> Resources:
        """Fits share the global random generators. With custom code they stay in this process, which defines it."""
        has_lambda = any(isinstance(layer, keras.layers.Lambda) for layer in list_layers(self.model))
        if has_lambda or find_custom_objects(self.model):
            return Resources(seconds_per_cell=0)
        return Resources(seconds_per_cell=_EPOCH_SECONDS_PER_CELL * self.recipe.require_epochs())

    def with_hyperparameters(self, hyperparameters: Mapping[str, Any]) -> KerasTrainer:
        """Return a copy with these keys of the recipe changed; raise InputError if they do not apply."""
        changes = validate_config(RecipeConfig, hyperparameters)
        validate_recipe_keys(changes)
        return replace(self, recipe=self.recipe.model_copy(update=changes.model_dump(exclude_unset=True)))

    def with_privacy_budget(self, *, epsilon: float, delta: float) -> KerasTrainer:
        """Raise InputError, since a differentially private model of another family would be no fair comparison."""
        raise InputError("DP-SGD is not available for a Keras model. Set train in the arm to a function that uses it.")

    def with_weighting(self, weighting: Weighting) -> KerasTrainer:
        """Return a copy that applies `weighting`."""
        return replace(self, weighting=weighting)

    def with_sample_weights(self, weighting: Weighting) -> KerasTrainer:
        """Return `with_weighting(weighting)`. Any compiled loss can be weighted."""
        return self.with_weighting(weighting)

    def list_regularization_candidates(self) -> list[dict[str, Any]]:
        """Return recipe changes with fewer epochs, or with more decoupled weight decay."""
        epochs = self.recipe.require_epochs()
        weight_decay = 10 * (self.build_optimizer().weight_decay or 0.05)
        candidates: list[dict[str, Any]] = [{"epochs": epochs // factor} for factor in (2, 4, 8) if epochs >= factor]
        return [*candidates, {"weight_decay": weight_decay}]

    def list_neighbors(self) -> list[KerasTrainer]:
        """Return the trainers with another schedule, fewer epochs, or the rate that a callback may have lowered."""
        changes: list[dict[str, Any]] = [
            {"epochs": schedule.epochs, "batch_size": schedule.batch_size} for schedule in self.alternative_schedules
        ]
        if self.has_estimated_epochs:
            changes.append({"epochs": max(1, 2 * self.recipe.require_epochs() // 3)})
        optimizer = self.build_optimizer()
        learning_rate = optimizer.get_config().get("learning_rate")
        if isinstance(learning_rate, float) and "learning_rate" not in self.recipe.model_fields_set:
            changes.append({"learning_rate": 5 * learning_rate})
        return list(map(self.with_hyperparameters, changes))

    def build_optimizer(self) -> Any:
        """Return a new optimizer like the compiled one, with the recipe's overrides."""
        overrides = self.recipe.model_dump(include=_OPTIMIZER_KEYS, exclude_unset=True)
        optimizer = getattr(self.model, "optimizer", None)
        if optimizer is None or "optimizer" in self.recipe.model_fields_set:
            optimizer = keras.optimizers.get(self.recipe.optimizer)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # `compile` adds the loss scaling again
        return type(optimizer).from_config(optimizer.get_config() | overrides)

    def fit(self, records: Records, seed: int) -> Predictor:
        """Train and return one model."""
        records, weights = self.weighting.apply_to_records(records, seed)
        rng, batch_size = create_rng(seed, "keras batches"), self.recipe.batch_size
        example = records.select_rows(np.arange(1))
        widths = [output.size for output in KerasQuery(self.model).predict_arrays(example)]
        loss = select_loss(self.model, self.output_type, widths)
        labels = encode_labels(self.model, records, loss, widths)
        limit_threads()
        with seed_global_generators(seed):
            keras.utils.set_random_seed(seed)
            model = clone_model(self.model, self._build_batch(example, rng), self.base_weights)
            loss_weights = self.model.get_compile_config().get("loss_weights")
            model.compile(optimizer=self.build_optimizer(), loss=loss, loss_weights=loss_weights)
            for _ in range(self.recipe.require_epochs()):
                for indices in np.split(rng.permutation(len(records)), range(batch_size, len(records), batch_size)):
                    model.train_on_batch(
                        self._build_batch(records.select_rows(indices), rng),
                        keras.tree.map_structure(lambda array, indices=indices: array[indices], labels),
                        sample_weight=None if weights is None else weights[indices].astype(np.float32),
                    )
        return build_keras_predictor(KerasQuery(model, 0 if len(widths) == 1 else None), self.output_type)

    def _build_batch(self, records: Records, rng: np.random.Generator) -> Any:
        if self.recipe.augmentation:
            images = np.reshape(np.asarray(records.features), (len(records), *records.spec.shape))
            augmented = augment_images(images, self.recipe.augmentation, rng)
            records = replace(records, features=augmented.reshape(len(records), -1))
        return pack_inputs(self.model, build_input_arrays(self.model, records))
