"""The usual ways in which training code resizes and scales an image."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

type ResizeMethod = Literal["bilinear", "bilinear without antialiasing", "nearest", "center crop", "87.5% center crop"]
type AxisOrder = Literal["channels first", "channels last", "no channel axis"]

RESIZE_METHODS: tuple[ResizeMethod, ...] = (
    "bilinear",  # torchvision's Resize((height, width))
    "bilinear without antialiasing",  # tf.image.resize and cv2.resize
    "nearest",  # keras.utils.load_img
    "center crop",  # Resize(size), then CenterCrop(size)
    "87.5% center crop",  # Resize(256), then CenterCrop(224)
)
_IMAGENET_CROP_FRACTION = 0.875


@dataclass(frozen=True, kw_only=True)
class Resizing:
    """Converts an RGB image to 8-bit pixels of shape (height, width, channel_count)."""

    width: int
    height: int
    channel_count: int
    method: ResizeMethod = "bilinear"

    def __call__(self, image: Image.Image) -> NDArray[Any]:
        image = image.convert("L") if self.channel_count == 1 else image
        size, bilinear = (self.width, self.height), Image.Resampling.BILINEAR
        match self.method:
            case "bilinear":
                image = image.resize(size, bilinear)
            case "bilinear without antialiasing":
                image = image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), bilinear)
            case "nearest":
                image = image.resize(size, Image.Resampling.NEAREST)
            case "center crop":
                image = ImageOps.fit(image, size, bilinear)
            case "87.5% center crop":
                image = ImageOps.fit(image, size, bilinear, bleed=(1 - _IMAGENET_CROP_FRACTION) / 2)
        return np.atleast_3d(np.asarray(image))


@dataclass(frozen=True)
class Scaling:
    """The mapping `(pixels - offset) / divisor`, with one value for all channels or one for each of R, G and B."""

    description: str
    offset: tuple[float, ...] = (0,)
    divisor: tuple[float, ...] = (1,)


_UNIT_SCALING = Scaling("values from 0 to 1", divisor=(255,))


@dataclass(frozen=True, kw_only=True)
class ImageConvention:
    """A complete preprocessing function for RGB images."""

    resizing: Resizing
    axis_order: AxisOrder
    scaling: Scaling = _UNIT_SCALING
    is_bgr: bool = False

    def __call__(self, image: Image.Image) -> NDArray[Any]:
        return self.convert_pixels(self.resizing(image))

    def convert_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Return the model's input for one result of `resizing`, or for a batch of them."""
        values = (pixels - np.array(self.scaling.offset, np.float32)) / np.array(self.scaling.divisor, np.float32)
        values = values[..., ::-1] if self.is_bgr else values
        if self.axis_order == "channels first":
            return np.asarray(np.moveaxis(values, -1, -3))
        return np.asarray(values if self.axis_order == "channels last" else values[..., 0])

    def describe_steps(self) -> str:
        """Return a phrase for a diagnostic. It holds no statistic of the images."""
        resizing = self.resizing
        channels = "grayscale" if resizing.channel_count == 1 else "BGR" if self.is_bgr else "RGB"
        size = f"{resizing.width} by {resizing.height} pixels ({resizing.method})"
        return f"{size}, {channels}, {self.axis_order}, {self.scaling.description}"


def list_scalings(pixels: NDArray[Any]) -> list[Scaling]:
    """Return the usual scalings, most common first, for a sample of shape (N, height, width, channel_count)."""
    mean, deviation = pixels.mean(axis=(0, 1, 2)), np.maximum(pixels.std(axis=(0, 1, 2)), 1)
    color_scalings = [
        Scaling("ImageNet normalization", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
        Scaling("ImageNet mean subtraction", (123.68, 116.779, 103.939)),
    ]
    return [
        _UNIT_SCALING,
        Scaling("values from 0 to 255"),
        Scaling("values from -1 to 1", (127.5,), (127.5,)),
        *(color_scalings if pixels.shape[-1] == 3 else []),
        Scaling("the members' mean and standard deviation", tuple(mean), tuple(deviation)),
    ]
