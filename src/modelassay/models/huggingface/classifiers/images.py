"""An image classifier as a module that takes raw images or its own `pixel_values`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from modelassay.core.errors import InputError
from modelassay.data.augmentation import find_channel_axis
from modelassay.data.records import Records
from modelassay.models.capabilities import OutputType
from modelassay.models.huggingface.classifiers.modules import ClassifierModule
from modelassay.models.torch.predictor import ModuleQuery, TorchPredictor
from modelassay.training.base import Predictor

_MAX_LEVEL = 255
_PROBE_SIZE = (256, 256)


@dataclass(frozen=True)
class ImageProcessing:
    """The `ImagePreprocessor` for a transformers image processor.

    A record is an 8-bit image from which the processor computes the same `pixel_values` as from the original file.
    The processor is only called, so this works for any that resizes, crops the center and normalizes.
    """

    processor: Any
    mode: str = "RGB"

    def compute_pixel_values(self, images: list[Image.Image]) -> Tensor:
        """Return the processor's output for `images`."""
        pixel_values: Tensor = self.processor([image.convert(self.mode) for image in images], return_tensors="pt")[
            "pixel_values"
        ]
        return pixel_values.float()

    def accepts_native_size(self, size: tuple[int, int]) -> bool:
        """Return whether images of this width and height need less memory unchanged than from `preprocess_image`."""
        return size[0] * size[1] <= self._black[0].numel()

    def preprocess_image(self, image: Image.Image) -> NDArray[Any]:
        """Return the part of `image` that the model sees, with the margin that the processor crops."""
        return _add_margin(self._recover_pixels(image), self._margin)

    def compute_approximate_values(self, images: Tensor, size: torch.Size) -> Tensor:
        """Return a differentiable approximation of the `pixel_values` of that `size`, for images (N, H, W, C)."""
        (before, after), (height, width) = self._margin, size
        channels_first = self._order_channels(images.permute(0, 3, 1, 2))
        resized = functional.interpolate(
            channels_first, (before + height + after, before + width + after), mode="bilinear"
        )
        return resized[..., before : before + height, before : before + width] * self._scale.to(images)

    @cached_property
    def _black(self) -> Tensor:
        return self.compute_pixel_values([Image.new("RGB", _PROBE_SIZE)])[0]

    @cached_property
    def _scale(self) -> Tensor:
        """The change of each channel's value for one level."""
        white = self.compute_pixel_values([Image.new("RGB", _PROBE_SIZE, "white")])[0]
        return (white - self._black)[:, :1, :1] / _MAX_LEVEL

    @cached_property
    def _margin(self) -> tuple[int, int]:
        """The padding before and after each axis with which the processor returns an image's pixels unchanged."""
        channel_count, height, width = self._black.shape
        noise = np.random.default_rng(0).integers(0, _MAX_LEVEL, (height, width, channel_count), dtype=np.uint8)
        for before in range(height // 3):
            for after in range(max(0, before - 1), before + 2):
                if np.array_equal(self._recover_pixels(convert_to_image(_add_margin(noise, (before, after)))), noise):
                    return before, after
        raise InputError(
            f"The {type(self.processor).__name__} does more than resize, crop and normalize an image. "
            "Set preprocessing to a function from a PIL image to the model's pixel_values."
        )

    def _recover_pixels(self, image: Image.Image) -> NDArray[Any]:
        levels = (self.compute_pixel_values([image])[0] - self._black[:, :1, :1]) / self._scale
        return self._order_channels(levels).permute(1, 2, 0).round().clamp(0, _MAX_LEVEL).byte().numpy()

    def _order_channels(self, images: Tensor) -> Tensor:
        return images.flip(-3) if getattr(self.processor, "do_flip_channel_order", False) else images


class ImageClassifier(ClassifierModule):
    """Runs the processor on each batch of raw images. Floating-point records with channels first are `pixel_values`."""

    def __init__(self, network: Any, processor: Any) -> None:
        """Wrap `network`. Without `processor`, it takes only `pixel_values`."""
        mode = "L" if getattr(network.config, "num_channels", None) == 1 else "RGB"
        super().__init__(network, None if processor is None else ImageProcessing(processor, mode))

    @override
    def encode_records(self, records: Records) -> Tensor:
        if records.spec.layout != "image":
            raise InputError(
                "An image classifier takes a directory of images by class, 8-bit images of shape (N, H, W, C), or "
                "pixel_values of shape (N, C, H, W)."
            )
        images = torch.from_numpy(records.to_model_input())
        if has_pixel_values(records):
            return images.float()
        if self.preprocessor is None:
            raise InputError(
                "The model has no image processor. Save it into the model's directory with save_pretrained(), name a "
                "model that has it with --base-model, or in Python pass the pair (model, image_processor)."
            )
        channel_axis = find_channel_axis(records.spec.shape)
        images = images[..., None] if channel_axis is None else images.movedim(channel_axis + 1, -1)
        if not images.is_floating_point():
            return images.byte()
        return images.float() * (_MAX_LEVEL if images.max() <= 1 else 1)

    @override
    def compute_network_logits(self, inputs: Tensor) -> Tensor:
        is_raw = find_channel_axis(tuple(inputs.shape[1:])) != 0
        logits: Tensor = self.network(
            pixel_values=self._process_images(inputs) if is_raw else inputs, return_dict=True
        ).logits
        return logits

    @override
    def describe_preprocessing(self) -> str:
        return repr(self.preprocessor)

    @override
    def build_predictor(self, query: ModuleQuery, output_type: OutputType) -> Predictor:
        return _ImagePredictor(query, output_type)

    def _process_images(self, images: Tensor) -> Tensor:
        """The values are the processor's own. A gradient passes through their approximation."""
        arrays = images.detach().float().round().clamp(0, _MAX_LEVEL).byte().cpu().numpy()
        pixel_values: Tensor = self.preprocessor.compute_pixel_values(list(map(convert_to_image, arrays)))
        pixel_values = pixel_values.to(images.device)
        if images.requires_grad:
            approximation = self.preprocessor.compute_approximate_values(images, pixel_values.shape[2:])
            pixel_values = pixel_values + (approximation - approximation.detach())
        return pixel_values


class _ImagePredictor(TorchPredictor):
    """Gives white-box attacks floating-point inputs, unless encoding has reordered the values of a record."""

    @override
    def build_input_tensor(self, records: Records) -> Tensor:
        inputs = super().build_input_tensor(records)
        return inputs if find_channel_axis(records.spec.shape) == 0 else inputs.float()


def has_pixel_values(records: Records) -> bool:
    """Return whether `records` are already processed: floating-point images with their channels first."""
    return find_channel_axis(records.spec.shape) == 0 and np.asarray(records.features).dtype.kind == "f"


def convert_to_image(pixels: NDArray[Any]) -> Image.Image:
    """Return the image for 8-bit `pixels` of shape (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _add_margin(pixels: NDArray[Any], margin: tuple[int, int]) -> NDArray[Any]:
    return np.pad(pixels, (margin, margin, (0, 0)), mode="edge")
