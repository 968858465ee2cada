"""The image preprocessing that a timm model stores in its `pretrained_cfg`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class TimmPreprocessor:
    """The `ImagePreprocessor` that applies timm's evaluation transform for `pretrained_cfg`."""

    pretrained_cfg: Mapping[str, Any]

    def preprocess_image(self, image: Image) -> NDArray[Any]:
        """Return the resized, cropped and normalized image, with shape (C, H, W)."""
        is_grayscale = self.pretrained_cfg["input_size"][0] == 1
        return np.asarray(self._transform(image.convert("L" if is_grayscale else "RGB")))

    @cached_property
    def _transform(self) -> Any:
        from timm.data import create_transform, resolve_data_config

        return create_transform(**resolve_data_config(pretrained_cfg=self.pretrained_cfg))


def list_image_preprocessors(module: nn.Module) -> list[TimmPreprocessor]:
    """Return the preprocessor of a timm model, and none for any other module."""
    config = getattr(module, "pretrained_cfg", None)
    return [TimmPreprocessor(config)] if isinstance(config, Mapping) and "input_size" in config else []
