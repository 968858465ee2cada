"""Image augmentation: random for training, and deterministic for the queries of membership inference."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from modelassay.core.arrays import Bools, Ints
from modelassay.core.errors import InputError
from modelassay.core.limits import MIB
from modelassay.data.features import DatasetSpec
from modelassay.data.records import Records

_MAX_CHANNEL_COUNT = 4
_SIDE_TO_PADDING_RATIO = 8
"""4 pixels at a side of 32, as in torchvision's `RandomCrop(32, padding=4)`."""
_MAX_COPY_BYTES = 1024 * MIB
_SHIFTS = ((1, 1, False), (-1, -1, True), (-1, 1, False), (1, -1, True), (0, -1, False), (0, 1, True))
"""The vertical and the horizontal direction of each shifted copy, and whether it is also flipped."""


def find_channel_axis(shape: tuple[int, ...]) -> int | None:
    """Return the channel axis of one image: 0 for (C, H, W), 2 for (H, W, C), and None for any other `shape`."""
    if len(shape) != 3:
        return None
    return 0 if shape[2] > max(shape[0], _MAX_CHANNEL_COUNT) else 2


def validate_augmentation(spec: DatasetSpec, names: Collection[str]) -> None:
    """Raise InputError if `names` lists any augmentation and the records of `spec` are not images."""
    if names and (spec.layout != "image" or len(spec.shape) not in (2, 3)):
        raise InputError(
            f"recipe.augmentation lists {', '.join(names)}, but the records are not images. Remove it, or pass the "
            "images as a directory or as an array of shape (N, H, W), (N, C, H, W) or (N, H, W, C), even if the model "
            "takes them flattened."
        )


def augment_images(images: NDArray[Any], names: Collection[str], rng: np.random.Generator) -> NDArray[Any]:
    """Return a copy of a batch in which each image is augmented independently.

    Args:
        images: Shape (N, H, W), (N, C, H, W) or (N, H, W, C). Reshape flattened images to `spec.shape` first.
        names: "flip" is a horizontal flip with probability 0.5. "crop" is a random crop after padding by an eighth of
            each side with black, which is each channel's minimum in `images`, since they may be normalized.
        rng: The source of the flips and the crop offsets.
    """
    image_count = len(images)
    padding = _compute_padding(images) if "crop" in names else np.zeros(2, dtype=np.int64)
    offsets = rng.integers(-padding, padding, (image_count, 2), endpoint=True)
    return _transform_images(images, offsets, rng.random(image_count) < (0.5 if "flip" in names else 0))


def list_augmented_copies(records: Records, names: Collection[str]) -> list[Records]:
    """Return up to 7 deterministic copies of `records` that the augmentations in `names` can produce.

    The most informative come first: the mirror image, then shifts by half of the crop's padding. Copies after the
    first are omitted once the total would exceed 1 GiB.
    """
    validate_augmentation(records.spec, names)
    has_flip, record_count = "flip" in names, len(records)
    variants = [(0, 0, True)] * has_flip + list(_SHIFTS) * ("crop" in names)
    if not variants:
        return []
    images = np.reshape(np.asarray(records.features), (record_count, *records.spec.shape))
    shift_size = (_compute_padding(images) + 1) // 2
    copies = []
    for vertical, horizontal, is_flipped in variants[: max(1, _MAX_COPY_BYTES // images.nbytes)]:
        offsets = np.tile(shift_size * (vertical, horizontal), (record_count, 1))
        transformed = _transform_images(images, offsets, np.full(record_count, is_flipped and has_flip))
        copies.append(replace(records, features=transformed.reshape(record_count, -1)))
    return copies


def _get_channels_first_view(images: NDArray[Any]) -> NDArray[Any]:
    """Return a view of the batch with shape (N, C, H, W)."""
    channel_axis = find_channel_axis(images.shape[1:])
    return images[:, None] if channel_axis is None else np.moveaxis(images, channel_axis + 1, 1)


def _compute_padding(images: NDArray[Any]) -> Ints:
    """Return the crop's vertical and horizontal padding in pixels."""
    return np.array([max(side // _SIDE_TO_PADDING_RATIO, 1) for side in _get_channels_first_view(images).shape[2:]])


def _transform_images(images: NDArray[Any], offsets: Ints, is_flipped: Bools) -> NDArray[Any]:
    """Return a copy with each image cropped at its row and column offset, and then flipped where `is_flipped`."""
    pixels = _get_channels_first_view(images)
    if offsets.any():
        image_count, channel_count, height, width = pixels.shape
        top, left = np.abs(offsets).max(axis=0)
        padded = np.empty((image_count, channel_count, height + 2 * top, width + 2 * left), images.dtype)
        padded[...] = pixels.min(axis=(0, 2, 3), keepdims=True)
        padded[:, :, top : top + height, left : left + width] = pixels
        windows = sliding_window_view(padded, (height, width), axis=(2, 3))
        pixels = windows[np.arange(image_count), :, top + offsets[:, 0], left + offsets[:, 1]]
    transformed = np.empty(images.shape, images.dtype)
    output_view = _get_channels_first_view(transformed)
    output_view[...] = pixels
    output_view[is_flipped] = pixels[is_flipped, :, :, ::-1]
    return transformed
