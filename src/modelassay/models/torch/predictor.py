"""A module's predictions, from a clone so that the user's module is never modified."""

from dataclasses import dataclass, field, replace
from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.base import Target
from modelassay.models.black_box import BlackBox, BlackBoxPredictor, QueryFunction
from modelassay.models.capabilities import TrainerFactory
from modelassay.models.torch.cloning import clone_module
from modelassay.models.torch.exports import BatchLimits, get_batch_limits, set_evaluation_mode
from modelassay.models.torch.preprocessing import list_image_preprocessors
from modelassay.models.torch.stacking import count_parameters
from modelassay.models.torch.structured import bind_item_structure
from modelassay.models.torch.tensors import build_input_tensor, convert_to_logits, list_outputs, select_device
from modelassay.models.torch.weights import ModuleWeights

_BATCH_CELLS = 400_000
_MIN_BATCH_SIZE, _MAX_BATCH_CELLS = 16, 4_000_000
"""A batch of large records has this size, unless it would exceed that number of cells."""


@dataclass(frozen=True)
class ModuleQuery:
    """The query function for the output at `output_index` of `module`, which is on `device` and in evaluation mode."""

    module: nn.Module
    device: torch.device
    output_index: int = 0
    batch_limits: BatchLimits = field(default_factory=BatchLimits)

    def __call__(self, records: Records) -> Any:
        query = self.bind_records(records)
        with torch.no_grad():
            outputs = query.compute_output(build_input_tensor(records, query.module)).cpu()
        return np.asarray(outputs.double() if outputs.is_floating_point() else outputs)

    def bind_records(self, records: Records) -> ModuleQuery:
        """Return a copy whose module takes the rows of `records`, whichever inputs they hold."""
        return replace(self, module=bind_item_structure(self.module, records.spec.item_structure))

    def compute_output(self, inputs: Tensor) -> Tensor:
        """Return the output for any number of records, with one row for each."""
        batches = inputs.split(self._select_batch_size(inputs))
        return torch.cat([self._list_outputs(batch)[self.output_index].reshape(len(batch), -1) for batch in batches])

    def list_output_queries(self, records: Records) -> list[QueryFunction]:
        """Return one query function for each tensor that the module returns for `records`."""
        query = self.bind_records(records)
        with torch.no_grad():
            outputs = query._list_outputs(build_input_tensor(records, query.module)[: self.batch_limits.max_size])
        return [replace(self, output_index=index) for index in range(len(outputs))]

    def _select_batch_size(self, inputs: Tensor) -> int:
        """Memory grows with the cells of a record, where each index counts as its embedding."""
        cell_count = inputs[0].numel()
        if inputs.dtype == torch.int64:
            cell_count *= max(getattr(layer, "embedding_dim", 1) for layer in self.module.modules())
        size = max(_BATCH_CELLS // cell_count, min(_MIN_BATCH_SIZE, _MAX_BATCH_CELLS // cell_count))
        return min(max(size, self.batch_limits.min_size), self.batch_limits.max_size)

    def _list_outputs(self, batch: Tensor) -> list[Tensor]:
        """A batch that is too small for the module is filled with copies of its records."""
        record_count, batch = len(batch), batch.to(self.device)
        if record_count < self.batch_limits.min_size:
            batch = batch[torch.arange(self.batch_limits.min_size) % record_count]
        return [output[:record_count] for output in list_outputs(self.module, batch)]


@dataclass(frozen=True)
class TorchPredictor(BlackBoxPredictor):
    """The predictor for a module that returns scores. It is `Differentiable`."""

    query: ModuleQuery

    def build_input_tensor(self, records: Records) -> Tensor:
        """Return the features of `records` in the module's shape, dtype and device."""
        return build_input_tensor(records, self.query.module).to(self.query.device)

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """Return the logits for `inputs`, with shape (record_count, class_count)."""
        return convert_to_logits(self.query.compute_output(inputs), self.output_type)


@dataclass(frozen=True, kw_only=True)
class ModuleBlackBox(BlackBox):
    """The black box of a module, whose target is `Differentiable` if it returns the scores of one label."""

    query: ModuleQuery

    @override
    def build_target(self, sample: Records) -> Target:
        target = super().build_target(sample)
        if target.output_type == "labels" or sample.spec.outputs:
            return target
        return replace(target, predictor=TorchPredictor(self.query.bind_records(sample), target.output_type))


def build_module_black_box(module: nn.Module, trainer_factory: TrainerFactory) -> BlackBox:
    """Return the black box that queries a clone of `module` in evaluation mode."""
    clone, device = clone_module(module), select_device()
    name = getattr(clone, "original_name", type(clone).__name__)
    if getattr(clone.forward, "__qualname__", None) in ("_forward_unimplemented", "LightningModule.forward"):
        raise InputError(
            f"The torch module {name} has no forward method. Add one, or pass the submodule that predicts."
        )
    set_evaluation_mode(clone)
    return ModuleBlackBox(
        query=ModuleQuery(clone.to(device), device, batch_limits=get_batch_limits(module)),
        description=f"The torch module {name}",
        libraries=("torch",),
        model_object=module,
        parameter_count=count_parameters(clone),
        capabilities=(ModuleWeights(module), trainer_factory, *list_image_preprocessors(clone)),
    )
