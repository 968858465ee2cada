"""Translating the arguments of Hugging Face's Trainer into a recipe."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from modelassay.core.config_loading import validate_config
from modelassay.core.errors import InputError
from modelassay.models.huggingface.classifiers.provenance import Provenance
from modelassay.models.huggingface.classifiers.sources import ARGUMENTS_FILE
from modelassay.training.config import RecipeConfig

_DEFAULT_ARGUMENTS = {
    "num_train_epochs": 3,
    "max_steps": -1,
    "per_device_train_batch_size": 8,
    "gradient_accumulation_steps": 1,
    "_n_gpu": 1,
    "world_size": 1,
    "optim": "adamw_torch",
    "learning_rate": 5e-5,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "weight_decay": 0,
    "max_grad_norm": 1,
    "label_smoothing_factor": 0,
    "lr_scheduler_type": "linear",
    "warmup_steps": 0,
    "warmup_ratio": 0,
}
_SCHEDULES = {"linear": "linear", "cosine": "cosine", "constant": "constant", "constant_with_warmup": "constant"}
_OPTIMIZERS = ("adamw", "sgd", "rmsprop")
_UNSUPPORTED_ARGUMENTS = ("neftune_noise_alpha", "optim_args")


def build_recipe(provenance: Provenance, overrides: RecipeConfig, member_count: int) -> RecipeConfig:
    """Return the Trainer's recipe, with the keys that `overrides` sets. Trainer's defaults replace unknown values.

    Without saved arguments, `overrides` with `epochs` describes the user's own loop, and is returned unchanged.
    """
    if overrides.epochs and not provenance.arguments:
        return overrides
    arguments = _DEFAULT_ARGUMENTS | dict(provenance.arguments)
    declared_values = {name: getattr(overrides, name) for name in overrides.model_fields_set - {"start"}}
    try:
        values = _translate_arguments(arguments) | declared_values
        steps_per_epoch = ceil(member_count / values["batch_size"])
        if not (overrides.epochs or overrides.max_steps):
            values = _translate_duration(arguments, steps_per_epoch) | values
            values.setdefault("stop_fraction", provenance.stop_fraction)
        values["epochs"] = values.get("epochs") or ceil(values["max_steps"] / steps_per_epoch)
        return validate_config(RecipeConfig, values)
    except (InputError, TypeError, ArithmeticError) as error:
        raise InputError(
            f"The arguments in {ARGUMENTS_FILE} and [recipe] are not a valid recipe ({str(error).removesuffix('.')}). "
            "Correct that key in [recipe], or pass a training function with --train."
        ) from error


def list_unsupported_arguments(arguments: Mapping[str, Any]) -> list[str]:
    """Return, as `name=value`, the Trainer's arguments that a recipe only approximates or ignores."""
    arguments = _DEFAULT_ARGUMENTS | dict(arguments)
    names = [name for name in _UNSUPPORTED_ARGUMENTS if arguments.get(name)]
    if _find_optimizer(arguments) is None:
        names.append("optim")
    if arguments["lr_scheduler_type"] not in _SCHEDULES:
        names.append("lr_scheduler_type")
    return [f"{name}={arguments[name]}" for name in names]


def _translate_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    device_count = max(1, arguments["_n_gpu"]) * arguments["world_size"]
    has_warmup = arguments["lr_scheduler_type"] != "constant"
    return {
        "batch_size": arguments["per_device_train_batch_size"]
        * arguments["gradient_accumulation_steps"]
        * device_count,
        "optimizer": _find_optimizer(arguments) or "adamw",
        "learning_rate": arguments["learning_rate"],
        "adam_betas": (arguments["adam_beta1"], arguments["adam_beta2"]),
        "adam_epsilon": arguments["adam_epsilon"],
        "weight_decay": arguments["weight_decay"],
        "decay_biases_and_norms": False,
        "clip_grad_norm": max(0, arguments["max_grad_norm"]) or None,
        "label_smoothing": arguments["label_smoothing_factor"],
        "schedule": _SCHEDULES.get(arguments["lr_scheduler_type"], "linear"),
        "schedule_interval": "step",
        "warmup_steps": (arguments["warmup_steps"] or arguments["warmup_ratio"]) * has_warmup,
    }


def _translate_duration(arguments: Mapping[str, Any], steps_per_epoch: int) -> dict[str, Any]:
    if arguments["max_steps"] > 0:
        return {"max_steps": arguments["max_steps"]}
    epochs = arguments["num_train_epochs"]
    return {"max_steps": ceil(epochs * steps_per_epoch)} if epochs % 1 else {"epochs": int(epochs)}


def _find_optimizer(arguments: Mapping[str, Any]) -> str | None:
    return next((name for name in _OPTIMIZERS if name in str(arguments["optim"]).split("_")), None)
