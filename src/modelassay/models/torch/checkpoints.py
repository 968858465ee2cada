"""Restoring a module from a checkpoint that holds only its weights."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.export import ExportedProgram

from modelassay.core.arrays import create_rng
from modelassay.core.errors import InputError, format_exception, format_values
from modelassay.core.user_code import UserCode
from modelassay.models.base import LoadOptions
from modelassay.models.torch.base_models import BaseModel, find_base_model
from modelassay.models.torch.cloning import clone_module
from modelassay.training.seeding import seed_global_generators

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "network", "net", "module", "weights")


class RestoredModule(NamedTuple):
    """A trained module, and the pretrained model from which it was evidently fine-tuned, if any."""

    module: nn.Module
    base_model: BaseModel | None = None


def restore_module(content: Any, name: str, options: LoadOptions) -> RestoredModule:
    """Return the module that `content` is or holds, or `options.architecture` with the weights that it holds.

    Raises:
        InputError: The architecture is missing or does not match. The message refers to `content` as `name`.
    """
    model = _find_model(content)
    if isinstance(model, ExportedProgram):
        return RestoredModule(model.module())
    if isinstance(model, nn.Module):
        return RestoredModule(model)
    if model is None:
        found = f"the keys {format_values(content)}" if isinstance(content, Mapping) else f"a {type(content).__name__}"
        raise InputError(f"{name} holds {found}, and no module or state dict. Save module.state_dict().")
    if options.architecture is None:
        raise InputError(
            f"{name} holds weights without the module. Name the function or the class that builds the module: "
            "--architecture model.py:build (in Python, architecture=). For a Hugging Face model, pass its directory."
        )
    initial_module = _build_architecture(options, content.get("hyper_parameters") or {})
    module = clone_module(initial_module)
    _load_weights(module, model, name)
    return RestoredModule(module, find_base_model(initial_module, module) if options.purpose == "audit" else None)


def _find_model(content: Any) -> Any:
    """Return the module, the exported program or the state dict, which may be nested in a checkpoint; else None."""
    if not isinstance(content, Mapping):
        return content if isinstance(content, nn.Module | ExportedProgram) else None
    for key in _CHECKPOINT_KEYS:
        if (model := _find_model(content.get(key))) is not None:
            return model
    return content if any(isinstance(value, Tensor) for value in content.values()) else None


def _build_architecture(options: LoadOptions, hyperparameters: Mapping[str, Any]) -> nn.Module:
    """Return a new module. A function or a class receives the `hyperparameters` of a Lightning checkpoint."""
    module = options.architecture
    if isinstance(module, str | Path):
        options.require_trust(f"{Path(module).name} is Python code")
        module = UserCode(Path.cwd()).load_object(str(module))
    if not isinstance(module, nn.Module):
        try:
            parameters = inspect.signature(module).parameters
            # A usual seed, such as 0, could reproduce the initial weights of the audited module.
            with seed_global_generators(int(create_rng(0, "architecture").integers(2**32))):
                module = module(**{key: value for key, value in hyperparameters.items() if key in parameters})
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"architecture failed ({format_exception(error)}). It must return the module without arguments."
            ) from error
    if not isinstance(module, nn.Module):
        raise InputError(f"architecture returned a {type(module).__name__}. It must return a torch module.")
    return clone_module(module)


def _load_weights(module: nn.Module, state: Mapping[str, Any], name: str) -> None:
    state = _remove_wrapper_prefixes(state, set(module.state_dict()))
    try:
        missing_keys, unexpected_keys = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        cause = " ".join(str(error).splitlines()[1:2]).strip()
        raise InputError(f"{name} does not match the architecture: {cause} Pass the one that was trained.") from error
    # A safetensors file stores tied weights once.
    tensors = module.state_dict(keep_vars=True)
    loaded_ids = {id(tensor) for key, tensor in tensors.items() if key in state}
    missing_keys = [key for key in missing_keys if id(tensors[key]) not in loaded_ids]
    causes = [
        f"{description} {format_values(keys)}"
        for description, keys in (("it lacks", missing_keys), ("the architecture lacks", unexpected_keys))
        if keys
    ]
    if causes:
        raise InputError(f"{name} does not match the architecture: {'; '.join(causes)}. Pass the one that was trained.")


def _remove_wrapper_prefixes(state: Mapping[str, Any], expected_keys: set[str]) -> Mapping[str, Any]:
    """Remove the mark of `torch.compile`, and the prefix of a wrapper such as `module.` or Lightning's `model.`."""
    renamed = {key.replace("_orig_mod.", ""): value for key, value in state.items()}
    prefixes = {key[: index + 1] for key in renamed for index, character in enumerate(key) if character == "."}
    prefix = max(["", *sorted(prefixes)], key=lambda prefix: sum(prefix + key in renamed for key in expected_keys))
    return {key.removeprefix(prefix): value for key, value in renamed.items()}
