"""The adapter for PyTorch modules, their weights and their files."""

from collections.abc import Mapping
from typing import Any, override

from modelassay.core.extras import require_extra
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource
from modelassay.models.black_box import BlackBox

_LEGACY_MAGIC_BYTES = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
"""The pickled number with which `torch.save` began a file before it wrote ZIP archives."""


class TorchAdapter(ModelAdapter):
    """Loads an `nn.Module`, an exported program or a checkpoint, or a torch or safetensors file that holds one."""

    name = "torch"

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.file:
            return (
                source.file.suffix == ".safetensors"
                or _LEGACY_MAGIC_BYTES in source.header
                or any(name.endswith(("/data.pkl", "archive_format")) for name in source.archive_names)
            )
        is_model = _is_torch_instance(source.model, "Module", "ExportedProgram") or _has_tensors(source.model)
        return is_model and not source.is_text_generator

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> BlackBox:
        name = source.file.name if source.file else "The model"
        require_extra("torch", name, "torch")
        from modelassay.models.torch.checkpoints import restore_module
        from modelassay.models.torch.files import load_torch_file
        from modelassay.models.torch.predictor import build_module_black_box
        from modelassay.models.torch.trainer import TorchTrainerFactory

        content = load_torch_file(source.file, source, options) if source.file else source.model
        module, base_model = restore_module(content, name, options)
        return build_module_black_box(module, TorchTrainerFactory(base_model))


def _is_torch_instance(value: Any, *class_names: str) -> bool:
    bases = type(value).__mro__
    return any(base.__name__ in class_names and base.__module__.partition(".")[0] == "torch" for base in bases)


def _has_tensors(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return any(_is_torch_instance(child, "Tensor", "Module") or _has_tensors(child) for child in value.values())
