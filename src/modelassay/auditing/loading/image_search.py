"""Finding the usual preprocessing under which a model fits its members best, if neither it nor the plan has any."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from math import isqrt
from typing import Any

from numpy.typing import NDArray

from modelassay.auditing.loading.image_fit import MemberSample
from modelassay.core.errors import InputError
from modelassay.data.image_conventions import RESIZE_METHODS, AxisOrder, ImageConvention, Resizing, list_scalings
from modelassay.data.readers.images import ImageConverter

PREPROCESSING_HINT = (
    "Pass the function that converts a PIL image to the model's input with --preprocessing FILE.py:NAME "
    "(in Python, preprocessing=)."
)

_COMMON_SIDES = (224, 128, 64, 32, 28, 48, 96, 100, 150, 160, 180, 256, 299)
_MAX_NATIVE_SIDE = 512
_MAX_ACCEPTED_SIZES = 2
"""A network with global pooling accepts every size."""
_CLOSE_FIT_LOSS = 0.3
_LAYOUTS: tuple[tuple[int, AxisOrder], ...] = (
    (3, "channels first"),
    (3, "channels last"),
    (1, "channels first"),
    (1, "channels last"),
    (1, "no channel axis"),
)

type _Shape = Sequence[int | None]


def find_convention(sample: MemberSample, declared_shape: _Shape | None, thread_count: int) -> ImageConvention:
    """Return the convention with the lowest loss on `sample`.

    Each size and layout that the model accepts is measured with every scaling. Coordinate descent over the channel
    order, the resize method and the scaling then improves the best.

    Args:
        sample: The members on which the model is queried.
        declared_shape: The shape of one input, which may be flat; None if the model declares none.
        thread_count: The number of threads that decode images.

    Raises:
        InputError: The model rejects every usual size and layout.
    """

    @cache
    def resize_sample(resizing: Resizing) -> NDArray[Any]:
        return ImageConverter(resizing).convert_images(sample.images, thread_count)

    @cache
    def measure_loss(convention: ImageConvention) -> float:
        return sample.measure_fit(convention.convert_pixels(resize_sample(convention.resizing))).loss

    def select_scaling(convention: ImageConvention) -> ImageConvention:
        scalings = list_scalings(resize_sample(convention.resizing))
        return min([convention, *(replace(convention, scaling=scaling) for scaling in scalings)], key=measure_loss)

    native_sizes = {header.size for header in sample.headers}
    candidates: list[ImageConvention] = []
    for layouts in islice(_iter_accepted_layouts(sample, native_sizes, declared_shape), _MAX_ACCEPTED_SIZES):
        candidates += map(select_scaling, layouts)
        if min(map(measure_loss, candidates)) < _CLOSE_FIT_LOSS:
            break
    best, previous = min(candidates, key=measure_loss), None
    methods = () if native_sizes == {(best.resizing.width, best.resizing.height)} else RESIZE_METHODS
    while best != previous:
        previous = best
        variants = [replace(best, resizing=replace(best.resizing, method=method)) for method in methods]
        if best.resizing.channel_count == 3:
            variants.append(replace(best, is_bgr=not best.is_bgr))
        best = select_scaling(min([best, *variants], key=measure_loss))
    return best


def _iter_accepted_layouts(
    sample: MemberSample, native_sizes: set[tuple[int, int]], declared_shape: _Shape | None
) -> Iterator[list[ImageConvention]]:
    """Yield, for each size that the model accepts, its accepted layouts. Raise InputError if there is none."""
    errors: list[InputError | None] = []
    for width, height in _list_sizes(native_sizes, declared_shape):
        layouts = []
        for channel_count, axis_order in _LAYOUTS:
            resizing = Resizing(width=width, height=height, channel_count=channel_count)
            if _matches_shape(resizing, axis_order, declared_shape):
                convention = ImageConvention(resizing=resizing, axis_order=axis_order)
                errors.append(sample.measure_fit(ImageConverter(convention).convert_images(sample.probes)).error)
                if errors[-1] is None:
                    layouts.append(convention)
        if layouts:
            yield layouts
    if not errors:
        raise InputError(
            f"The model's input of shape {tuple(declared_shape or ())} is no grayscale or RGB image of a known size. "
            f"{PREPROCESSING_HINT}"
        )
    if all(errors):
        raise InputError(
            "The model rejects the images in every usual size and layout. Check that there is one subdirectory for "
            f"each of its classes. {PREPROCESSING_HINT} The first error was: {errors[0]}"
        )


def _list_sizes(native_sizes: set[tuple[int, int]], declared_shape: _Shape | None) -> list[tuple[int, int]]:
    """Return the widths and heights to try, most probable first."""
    sizes = [size for size in native_sizes if len(native_sizes) == 1 and max(size) <= _MAX_NATIVE_SIDE]
    match declared_shape:
        case [int(count)]:
            sizes += [(side, side) for side in (isqrt(count), isqrt(count // 3))]
        case [_, _, *_] as shape:
            sizes += [(width, height) for height, width in (shape[:2], shape[-2:]) if width and height]
    return list(dict.fromkeys([*sizes, *((side, side) for side in _COMMON_SIDES)]))


def _matches_shape(resizing: Resizing, axis_order: AxisOrder, declared_shape: _Shape | None) -> bool:
    if declared_shape is None:
        return True
    height, width, channel_count = resizing.height, resizing.width, resizing.channel_count
    if len(declared_shape) == 1:  # all layouts of one channel flatten alike
        is_distinct = channel_count > 1 or axis_order == "no channel axis"
        return is_distinct and declared_shape[0] in (None, height * width * channel_count)
    shape = {
        "channels first": (channel_count, height, width),
        "channels last": (height, width, channel_count),
        "no channel axis": (height, width),
    }[axis_order]
    return len(shape) == len(declared_shape) and all(
        expected in (None, size) for expected, size in zip(declared_shape, shape, strict=True)
    )
