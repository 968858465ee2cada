"""The training recipe of a model that does not store its own."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from modelassay.core.errors import InputError
from modelassay.core.fields import SmallFraction
from modelassay.core.frozen import FrozenModel

Augmentation = Literal["flip", "crop"]
_DecayRate = Annotated[float, Field(ge=0, lt=1)]
_KEYS_WITH_TRAIN = {"train", "augmentation", "max_tokens"}


class RecipeConfig(FrozenModel):
    """How the model was trained, so that reference models can be trained in the same way.

    Give either `train`, or `epochs` with the other hyperparameters of a torch module or a language model.
    For a Hugging Face classifier, each key overrides the value that its Trainer saved.
    """

    train: Any = None
    """A function that trains and returns a new model, or its reference as "file.py:function".

    It excludes all other keys but `augmentation` and `max_tokens`. A reference runs code, and needs `--trust-pickle`.
    """
    epochs: int | None = Field(default=None, ge=1)
    """The number of passes over the training set. Required unless `train` is given or the model records it."""
    max_steps: int | None = Field(default=None, ge=1)
    """The number of optimizer steps at which the schedule ends, if that is before the last epoch does."""
    stop_fraction: float = Field(default=1, gt=0, le=1)
    """The fraction of the schedule's steps after which the model was saved, as for an earlier checkpoint."""
    batch_size: int = Field(default=64, ge=1)
    """The number of records in each optimizer step."""
    optimizer: Annotated[
        Literal["adam", "adamw", "sgd", "rmsprop"], BeforeValidator(lambda name: str(name).lower())
    ] = Field(default="adam", validation_alias=AliasChoices("optimizer", "optimiser"))
    """The optimizer. The loss is cross-entropy, or squared error for a regressor."""
    learning_rate: float = Field(default=1e-3, gt=0, validation_alias=AliasChoices("learning_rate", "lr"))
    """The initial learning rate. `lr` is accepted too."""
    momentum: float = Field(default=0, ge=0, lt=1)
    """The momentum of "sgd" and "rmsprop"."""
    adam_betas: tuple[_DecayRate, _DecayRate] = (0.9, 0.999)
    """The decay rates of the moment estimates of "adam" and "adamw"."""
    adam_epsilon: float = Field(default=1e-8, gt=0)
    """The constant in the denominator of "adam" and "adamw"."""
    weight_decay: float = Field(default=0, ge=0)
    """The optimizer's weight decay coefficient."""
    decay_biases_and_norms: bool = True
    """Whether weight decay also applies to biases and layer normalization. It does not in Hugging Face's Trainer."""
    clip_grad_norm: float | None = Field(default=None, gt=0)
    """The L2 norm to which each batch's gradient is clipped. DP-SGD uses `max_grad_norm` instead."""
    label_smoothing: SmallFraction = 0
    """The label smoothing of the cross-entropy loss, as a fraction below 0.5."""
    schedule: Literal["constant", "cosine", "linear"] = "constant"
    """The learning rate schedule. "cosine" and "linear" decay to zero."""
    schedule_interval: Literal["epoch", "step"] = "epoch"
    """Whether the learning rate changes after each epoch or each optimizer step. `warmup_steps` implies "step"."""
    warmup_steps: float = Field(default=0, ge=0)
    """The number of steps in which the learning rate rises linearly from zero; if below 1, a fraction of all steps."""
    max_tokens: int | None = Field(default=None, ge=4)
    """The length to which a text classifier's inputs were truncated. By default, the one that its tokenizer records."""
    patience: int | None = Field(default=None, ge=1)
    """Early stopping: stop after this many epochs without a lower validation loss, and keep the best weights.

    The validation set is 10% of the training records. It cannot be combined with `epsilon`.
    """
    epsilon: float | None = Field(default=None, gt=0)
    """The differential privacy budget. If given, training uses DP-SGD, for all `epochs` and without warmup."""
    delta: float = Field(default=1e-5, gt=0, lt=0.01)
    """The delta of the (epsilon, delta) guarantee of DP-SGD."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """The L2 norm to which DP-SGD clips each record's gradient."""
    augmentation: tuple[Augmentation, ...] = ()
    """The random image augmentations of training. Membership inference then also queries augmented copies."""
    start: Any = None
    """For fine-tuning: the base model as it was before training on the members, or its reference.

    By default, a torch module is trained from new random weights, and a Hugging Face classifier from the base model
    that its files record.
    """

    def require_epochs(self) -> int:
        """Return `epochs`; raise InputError if the recipe lacks it."""
        if self.epochs is None:
            raise InputError(
                "The recipe is incomplete: give epochs, with the other hyperparameters that the model was trained "
                "with, or train."
            )
        return self.epochs

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        """`recipe = function` is short for `recipe.train = function`."""
        return {"train": value} if callable(value) or isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.train is not None and (other_keys := sorted(self.model_fields_set - _KEYS_WITH_TRAIN)):
            raise ValueError(
                f"train cannot be combined with {', '.join(other_keys)}; "
                "give either a training function or hyperparameters, not both"
            )
        if self.epsilon and self.patience:
            raise ValueError(
                f"patience={self.patience} cannot be combined with epsilon={self.epsilon:g}, since early stopping "
                "reads the records outside the privacy budget; remove patience"
            )
        return self
