"""Copying a module without the wrappers and hooks of its training setup."""

import inspect
from collections import OrderedDict
from contextlib import suppress
from copy import deepcopy

import cloudpickle
import torch
from torch import nn

from modelassay.models.introspection import is_instance_by_name

_WRAPPED_ATTRIBUTES = {
    "OptimizedModule": "_orig_mod",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "DifferentiallyPrivateDistributedDataParallel": "module",
    "AbstractGradSampleModule": "_module",
}
_OPACUS_ATTRIBUTES = ("autograd_grad_sample_hooks", "ft_compute_sample_grad")
_HOOK_ATTRIBUTES = ("_forward_hooks", "_backward_hooks")


def unwrap_module(module: nn.Module) -> nn.Module:
    """Return the module inside the wrappers of `torch.compile`, data parallelism and Opacus."""
    for class_name, attribute in _WRAPPED_ATTRIBUTES.items():
        if is_instance_by_name(module, class_name):
            return unwrap_module(module.get_submodule(attribute))
    return module


def clone_module(module: nn.Module) -> nn.Module:
    """Return a copy that shares no state with `module`, and has no wrappers or Opacus hooks at any depth."""
    module = unwrap_module(module)
    if isinstance(module, torch.fx.GraphModule | torch.jit.ScriptModule):
        return deepcopy(module)
    module = _strip_module(module)
    attributes = [value for layer in module.modules() for value in vars(layer).values()]
    # A deep copy would share closures, which refer to the original's layers.
    if not any(inspect.isfunction(value) and value.__closure__ for value in attributes):
        with suppress(RuntimeError):  # it holds a non-leaf tensor, as after weight normalization
            return deepcopy(module)
    clone: nn.Module = cloudpickle.loads(cloudpickle.dumps(module))
    return clone


def _strip_module(module: nn.Module) -> nn.Module:
    """Return a shallow copy without wrappers and Opacus hooks, or `module` if it has none."""
    module = unwrap_module(module)
    if isinstance(module, torch.jit.ScriptModule):
        return module
    state = {name: value for name, value in vars(module).items() if name not in _OPACUS_ATTRIBUTES}
    state["_modules"] = {
        name: child if child is None else _strip_module(child) for name, child in module._modules.items()
    }
    for name in _HOOK_ATTRIBUTES:
        state[name] = OrderedDict((key, hook) for key, hook in state[name].items() if not _is_opacus_hook(hook))
    if state.keys() == vars(module).keys() and all(
        state[name] == vars(module)[name] for name in ("_modules", *_HOOK_ATTRIBUTES)
    ):
        return module
    stripped = object.__new__(type(module))
    vars(stripped).update(state)
    return stripped


def _is_opacus_hook(hook: object) -> bool:
    function = getattr(hook, "func", hook)  # the backward hook is a `partial`
    return str(getattr(function, "__module__", "")).startswith("opacus.")
