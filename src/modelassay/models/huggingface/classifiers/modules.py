"""The base of the modules that wrap a transformers classifier, so that the code for torch modules applies."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

from torch import Tensor, nn

from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType
from modelassay.models.huggingface.classifiers.sources import unwrap_network
from modelassay.models.torch.predictor import ModuleQuery
from modelassay.training.base import Predictor


class ClassifierModule(nn.Module, ABC):
    """A `RecordEncoder` whose `forward` returns the logits of `network`.

    Attributes:
        network: A transformers classifier.
        preprocessor: Its tokenizer or image processor, or None.
        class_order: The network's output for each class, if that is not the order of the classes.
    """

    def __init__(self, network: Any, preprocessor: Any) -> None:
        super().__init__()
        self.network = network
        self.preprocessor = preprocessor
        self.class_order: list[int] | None = None

    @abstractmethod
    def encode_records(self, records: Records) -> Tensor:
        """Return one tensor on the CPU, with the records along its first axis."""

    @abstractmethod
    def compute_network_logits(self, inputs: Tensor) -> Tensor:
        """Return the network's logits for a batch from `encode_records`."""

    @abstractmethod
    def describe_preprocessing(self) -> str:
        """Return a text that changes with any setting of the preprocessing."""

    @abstractmethod
    def build_predictor(self, query: ModuleQuery, output_type: OutputType) -> Predictor:
        """Return the predictor for a `query` of this module. It is `Differentiable` if the inputs have a gradient."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the logits in the order of the classes."""
        logits = self.compute_network_logits(inputs)
        return logits if self.class_order is None else logits[:, self.class_order]

    def get_config(self) -> Any:
        """Return the network's configuration."""
        return unwrap_network(self.network).config

    def with_network(self, network: Any) -> Self:
        """Return a module with the same preprocessing, which wraps `network`."""
        module = copy(self)
        module._modules = {"network": network}
        return module


def get_classifier_module(query: ModuleQuery) -> ClassifierModule:
    """Return the module that `query` calls."""
    assert isinstance(query.module, ClassifierModule)
    return query.module
