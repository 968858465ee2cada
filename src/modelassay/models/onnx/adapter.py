"""The adapter for ONNX files, `onnx.ModelProto` objects and ONNX Runtime sessions."""

from typing import override

from modelassay.core.extras import require_extra
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource
from modelassay.models.black_box import BlackBox
from modelassay.models.introspection import is_instance_by_name

_IR_VERSION_TAG = b"\x08"
"""The protobuf tag of the first field of a `ModelProto`."""


class OnnxAdapter(ModelAdapter):
    """Loads an ONNX model, which needs no `trust_pickle`."""

    name = "onnx"
    order = 110  # a file's suffix is weaker evidence than the other adapters' magic bytes

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.file:
            return source.file.suffix.lower() in (".onnx", ".ort") or source.header.startswith(_IR_VERSION_TAG)
        return is_instance_by_name(source.model, "InferenceSession", "ModelProto")

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> BlackBox:
        require_extra("onnx", "An ONNX model", "onnx", "onnxruntime")
        from modelassay.models.onnx.session import load_onnx_model

        return load_onnx_model(source.file or source.model, options)
