"""The network from which reference models start. It never holds weights that were learned from the members."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from math import sqrt
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.classifiers.loading import (
    LoadedClassifier,
    load_saved_network,
    resolve_recorded_directory,
)
from modelassay.models.huggingface.classifiers.provenance import Provenance, read_arguments
from modelassay.models.huggingface.classifiers.sources import (
    is_peft_model,
    resolve_directory,
    split_network_and_preprocessor,
    unwrap_network,
)
from modelassay.models.huggingface.config import get_short_name
from modelassay.models.huggingface.pretrained import translate_loading_errors
from modelassay.training.seeding import seed_global_generators

_SCALE_TOLERANCE = 0.25
_DRIFT_PER_STEP = 3
"""In learning rates. A weight drifts by about this times the square root of the number of steps."""

type Weights = Mapping[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class NetworkInitializer:
    """Builds an audited classifier's architecture as it was before training.

    Attributes:
        network_class: A transformers model.
        config: Its configuration.
        peft_config: The adapter to add, if the audited model has one.
        base_weights: The base model's weights. Every other one, such as the head's, is initialized randomly.
        frozen_names: The parameters that training did not change.
    """

    network_class: Any
    config: Any
    peft_config: Any = None
    base_weights: Weights = field(default_factory=dict)
    frozen_names: frozenset[str] = frozenset()

    @classmethod
    def from_network(cls, network: Any) -> Self:
        """Return the initializer for training the architecture of `network` from random weights."""
        peft_config = replace(network.active_peft_config, inference_mode=False) if is_peft_model(network) else None
        inner = unwrap_network(network)
        return cls(network_class=type(inner), config=deepcopy(inner.config), peft_config=peft_config)

    def describe_adapter(self) -> str:
        """Return the PEFT adapter's settings, in the same form in every process."""
        settings = self.peft_config.to_dict() if self.peft_config else {}
        return json.dumps(settings, default=lambda value: sorted(value) if isinstance(value, set) else repr(value))

    def build_network(self, seed: int) -> Any:
        """Return a new network in single precision, on the CPU."""
        with seed_global_generators(seed), torch.no_grad():
            network = self.network_class(deepcopy(self.config)).float()
            state = network.state_dict()
            for name, weight in self.base_weights.items():
                _get_leading_rows(state[name], weight).copy_(_get_leading_rows(weight, state[name]))
            for name, parameter in network.named_parameters():
                parameter.requires_grad &= name not in self.frozen_names
            if self.peft_config is None:
                return network
            import peft

            return peft.get_peft_model(network, deepcopy(self.peft_config))


@dataclass(frozen=True)
class BaseModel:
    """A candidate for the model before fine-tuning.

    Attributes:
        name: Its display name, without the rest of its path.
        weights: All that it stores.
        directory: None for an object.
    """

    name: str
    weights: Weights
    directory: Path | None = None

    def has_weights_of(self, network: nn.Module) -> bool:
        """Return whether this is a copy of `network`, in any precision."""
        return all(_is_equal(self.weights.get(name), parameter) for name, parameter in network.named_parameters())

    def is_fine_tuned(self, network: nn.Module, provenance: Provenance) -> bool:
        """Return whether this is `network`, or another checkpoint of the Trainer run that `provenance` records."""
        is_same_run = self.directory and provenance.arguments and read_arguments(self.directory) == provenance.arguments
        return bool(is_same_run) or self.has_weights_of(network)

    def build_initializer(self, network: Any) -> NetworkInitializer:
        """Return the initializer of `network` from these weights; raise InputError if most of them do not fit."""
        initializer = NetworkInitializer.from_network(network)
        state = replace(initializer, peft_config=None).build_network(seed=0).state_dict()
        weights = {name: weight for name, weight in self.weights.items() if _has_matching_shape(name, weight, state)}
        if 2 * len(weights) < len(state):
            raise InputError(
                f"The base model {self.name} has only {len(weights)} of the {len(state)} weights of the audited "
                f"{initializer.network_class.__name__}. Pass the model that was fine-tuned as --base-model."
            )
        frozen_names = (
            name for name, parameter in network.named_parameters() if _is_equal(weights.get(name), parameter)
        )
        return replace(initializer, base_weights=weights, frozen_names=frozenset(frozen_names))


def load_base_model(source: Any, classifier: LoadedClassifier, options: LoadOptions, *, is_recorded: bool) -> BaseModel:
    """Load a directory, a hub name, a model or a pair. `is_recorded` is true for a name from the classifier's files."""
    if not isinstance(source, str | Path):
        network, _ = split_network_and_preprocessor(source)
        if not hasattr(network, "base_model_prefix"):
            raise InputError(
                f"Cannot use a {type(network).__name__} as recipe.start. "
                "Pass a directory, a hub name or a transformers model."
            )
        encoder_weights = network.base_model.state_dict(prefix=f"{network.base_model_prefix}.")
        weights = {name: weight.cpu().clone() for name, weight in (encoder_weights | network.state_dict()).items()}
        return BaseModel(type(network).__name__, weights)
    name = Path(source).as_posix()
    display_name = get_short_name(name) or name
    with translate_loading_errors(display_name, "a base model"):
        directory = (resolve_recorded_directory if is_recorded else resolve_directory)(name, options)
        network, missing_names = load_saved_network(directory, display_name, classifier.modality, options)
    weights = {key: weight for key, weight in network.state_dict().items() if key not in missing_names}
    return BaseModel(display_name, weights, directory)


def is_near_initialization(network: nn.Module, *, learning_rate: float, step_count: int) -> bool:
    """Return whether most weight matrices have the scale that training from random weights would have left."""
    if is_peft_model(network):
        return False
    initial_network = NetworkInitializer.from_network(network).build_network(seed=0)
    drift = _DRIFT_PER_STEP * learning_rate * sqrt(step_count)
    scales = [
        (float(initial.detach().std()), float(trained.detach().float().std()))
        for initial, trained in zip(initial_network.parameters(), network.parameters(), strict=True)
        if initial.ndim > 1
    ]
    return 2 * sum(abs(trained - initial) <= _SCALE_TOLERANCE * initial + drift for initial, trained in scales) > len(
        scales
    )


def _has_matching_shape(name: str, weight: Tensor, state: Weights) -> bool:
    """The token embeddings fit with any number of rows, since tokens may have been added."""
    first_axis = 1 if any(part in name for part in ("word_embeddings", "embed_tokens", "wte", "shared")) else 0
    return name in state and weight.shape[first_axis:] == state[name].shape[first_axis:]


def _get_leading_rows(weight: Tensor, other: Tensor) -> Tensor:
    return weight if weight.shape == other.shape else weight[: len(other)]


def _is_equal(base_weight: Tensor | None, weight: Tensor) -> bool:
    """Compare in the lower of the two precisions."""
    if base_weight is None:
        return False
    dtype = min(base_weight.dtype, weight.dtype, key=lambda dtype: dtype.itemsize)
    return torch.equal(base_weight.to(dtype), weight.to("cpu", dtype))
