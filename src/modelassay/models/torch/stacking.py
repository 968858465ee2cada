"""Training several networks of one architecture as a single module, so that they share each step's overhead."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from modelassay.core.errors import InputError
from modelassay.models.torch.tensors import compute_output

_MAX_PARAMETER_COUNT = 2_000_000
"""With more, arithmetic dominates a step, and stacking does not reduce that."""


class _StackedLinear(nn.Module):
    """Takes the networks' batches concatenated along the first dimension."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__()
        first = layers[0]
        weights = torch.stack([layer.weight.T for layer in layers])
        biases = [first.weight.new_zeros(first.out_features) if layer.bias is None else layer.bias for layer in layers]
        is_bias_trainable = first.bias is not None and first.bias.requires_grad
        self.weight = nn.Parameter(weights.detach(), first.weight.requires_grad)
        self.bias = nn.Parameter(torch.stack(tuple(biases)).unsqueeze(1).detach(), is_bias_trainable)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = torch.baddbmm(self.bias, inputs.reshape(len(self.weight), -1, inputs.shape[-1]), self.weight)
        return outputs.reshape(*inputs.shape[:-1], -1)


def stack_modules(modules: Sequence[nn.Module]) -> nn.Module:
    """Return one module that computes all of `modules`, on their concatenated batches of equal size."""
    stack = deepcopy(nn.Sequential(modules[0]))
    for name in _list_linear_layer_names(modules[0]):
        layers = [layer for module in modules if isinstance(layer := module.get_submodule(name), nn.Linear)]
        stack.set_submodule(_get_stacked_name(name), _StackedLinear(layers))
    return stack


def unstack_weights(stack: nn.Module, modules: Sequence[nn.Module]) -> None:
    """Copy the weights of `stack` back into the `modules` from which it was built."""
    for name in _list_linear_layer_names(modules[0]):
        stacked_state = stack.get_submodule(_get_stacked_name(name)).state_dict()
        for index, module in enumerate(modules):
            state = {"weight": stacked_state["weight"][index].T, "bias": stacked_state["bias"][index, 0]}
            layer = module.get_submodule(name)
            layer.load_state_dict({key: state[key] for key in layer.state_dict()})


def can_stack_modules(module: nn.Module, build_other: Callable[[], nn.Module], inputs: Tensor) -> bool:
    """Return whether the architecture is small, has state in linear layers only, and computes the same when stacked.

    Args:
        module: An instance, which is put in evaluation mode.
        build_other: Returns a differently initialized instance.
        inputs: A small batch.
    """
    linear_state_size = sum(len(module.get_submodule(name).state_dict()) for name in _list_linear_layer_names(module))
    if (
        any("BatchNorm" in type(layer).__name__ for layer in module.modules())
        or linear_state_size != len(module.state_dict())
        or count_parameters(module) > _MAX_PARAMETER_COUNT
    ):
        return False
    with torch.no_grad():
        pair = [module, build_other()]
        batches = inputs, inputs.flip(0)[:1].expand_as(inputs)
        expected = torch.cat([compute_output(item.eval(), batch) for item, batch in zip(pair, batches, strict=True)])
        try:
            actual = compute_output(stack_modules(pair).eval(), torch.cat(batches))
            return torch.allclose(actual, expected, rtol=1e-3, atol=1e-4)
        except RuntimeError, AttributeError, InputError:  # its forward() reads the attributes of its layers
            return False


def count_parameters(module: nn.Module) -> int:
    """Return the number of scalar parameters in `module`."""
    return sum(parameter.numel() for parameter in module.parameters())


def _list_linear_layer_names(module: nn.Module) -> list[str]:
    return [name for name, layer in module.named_modules() if type(layer) is nn.Linear]


def _get_stacked_name(layer_name: str) -> str:
    """The stack wraps the network in a `Sequential`, since the network may itself be the linear layer."""
    return f"0.{layer_name}" if layer_name else "0"
