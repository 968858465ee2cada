"""Decoding images, and converting them into the arrays that a model takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from modelassay.core.arrays import Ints
from modelassay.core.errors import InputError, ModelAssayError, format_exception
from modelassay.core.files import require_file
from modelassay.core.limits import MIB, validate_size
from modelassay.data.readers.sources import RawDataset, open_source
from modelassay.data.readers.tables import wrap_dataframe
from modelassay.data.readers.torch_datasets import to_numpy

MAX_PIXEL_COUNT = 80_000_000
MAX_ARRAY_BYTES = 8192 * MIB
"""The limit for the converted images of one split."""

_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
"""Pillow knows further formats, of which EPS runs an interpreter."""

type Preprocessing = Callable[[Image.Image], Any]


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    """Labelled images that have not been converted for a model.

    Attributes:
        source: The name of the directory or the split in error messages.
        images: Files or PIL images. The sequence may be lazy.
        labels: One label for each image.
        table: Further columns, such as a sensitive one.
        ids: Each image's default record identifier, if the source has any.
        class_names: For a directory, its sorted subdirectories, including the empty ones.
    """

    source: str
    images: Sequence[Path | Image.Image]
    labels: pd.Series[Any]
    table: pd.DataFrame | None = None
    ids: Sequence[str] = ()
    class_names: tuple[str, ...] = ()

    def select_images(self, indices: Ints) -> ImageSet:
        """Return the images at `indices`."""
        return replace(
            self,
            images=[self.images[index] for index in indices.tolist()],
            labels=self.labels.iloc[indices],
            table=None if self.table is None else self.table.iloc[indices],
            ids=[self.ids[index] for index in indices] if self.ids else (),
        )

    def iter_headers(self) -> Iterator[ImageHeader]:
        """Yield each image's header."""
        for index in range(len(self.images)):
            with self.open_image(index) as image:
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                yield ImageHeader(size=image.size, mode=image.mode, has_orientation=orientation != 1)

    @contextmanager
    def open_image(self, index: int) -> Iterator[Image.Image]:
        """Yield the image at `index`. An error in decoding it becomes an InputError that names it."""
        try:
            if not isinstance(source := self.images[index], Path):
                yield source.copy()
                return
            with Image.open(require_file(source), formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXEL_COUNT:
                    raise Image.DecompressionBombError
                yield image
        except ModelAssayError:
            raise
        except Image.DecompressionBombError:
            raise InputError(
                f"{self.describe_image(index)} is over the limit of {MAX_PIXEL_COUNT:,} pixels. Resize or remove it."
            ) from None
        except Exception as error:  # a corrupt file can raise anything
            raise InputError(
                f"Cannot decode {self.describe_image(index)} ({format_exception(error)}). Replace or remove it."
            ) from error

    def describe_image(self, index: int) -> str:
        """Return the name of the image at `index` for an error message."""
        return str(Path(self.source, self.ids[index])) if self.ids else f"image {index + 1} of {self.source}"

    def build_dataset(self, arrays: NDArray[Any]) -> RawDataset:
        """Return the dataset in which `arrays` replace the images."""
        dataset = open_source((arrays, self.labels), self.source, (), None)
        if self.table is not None and dataset.matrix is not None:
            dataset = replace(dataset, table=wrap_dataframe(self.table, self.source))
        return replace(dataset, labels=self.labels.set_axis(dataset.table.cells.index))


@dataclass(frozen=True, kw_only=True)
class ImageHeader:
    """An image's width and height, its PIL mode, and whether its EXIF data rotates or mirrors it."""

    size: tuple[int, int]
    mode: str
    has_orientation: bool


@dataclass(frozen=True)
class ImageConverter:
    """Decodes and preprocesses images. By default it decodes them as torchvision's `ImageFolder` does.

    Attributes:
        preprocessing: Returns an array, a tensor, an image or a mapping with `pixel_values`.
        converts_to_rgb: Whether `preprocessing` receives RGB images, instead of the modes of the files.
        applies_orientation: Whether EXIF orientation is applied, as by OpenCV and Hugging Face's datasets.
    """

    preprocessing: Preprocessing
    converts_to_rgb: bool = True
    applies_orientation: bool = False

    def convert_images(self, images: ImageSet, thread_count: int = 1) -> NDArray[Any]:
        """Return the preprocessed images, stacked along a new first axis.

        Raises:
            InputError: An image is corrupt or too large, the preprocessing fails, or its results differ in shape.
        """
        image_count, first_array = len(images.images), self._convert_image(images, 0)
        validate_size(
            f"{images.source}, with {image_count:,} images of shape {first_array.shape},",
            image_count * first_array.nbytes,
            MAX_ARRAY_BYTES,
            "Pass a random sample of the images.",
        )
        arrays = np.empty((image_count, *first_array.shape), first_array.dtype)

        def store_image(index: int) -> None:
            array = self._convert_image(images, index)
            if (array.shape, array.dtype) != (first_array.shape, first_array.dtype):
                raise InputError(
                    f"The preprocessing returns {array.dtype} of shape {array.shape} for {images.describe_image(index)}"
                    f", but {first_array.dtype} of shape {first_array.shape} for {images.describe_image(0)}. "
                    "Make it resize every image to the model's input size."
                )
            arrays[index] = array

        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(store_image, range(image_count), buffersize=4 * thread_count))
        return arrays

    def _convert_image(self, images: ImageSet, index: int) -> NDArray[Any]:
        with images.open_image(index) as stored_image:
            image = ImageOps.exif_transpose(stored_image) if self.applies_orientation else stored_image
            image = _convert_to_rgb(image) if self.converts_to_rgb else image.copy()
        try:
            output = self.preprocessing(image)
            array = np.asarray(to_numpy(output["pixel_values"] if isinstance(output, Mapping) else output))
            if array.dtype.kind not in "fiub" or array.ndim == 0:
                raise TypeError(f"it returned a {type(output).__name__}")
        except Exception as error:  # the user's function may raise anything
            raise InputError(
                f"The preprocessing failed on {images.describe_image(index)} ({format_exception(error)}). "
                "It must take one PIL image, and return an array or a tensor."
            ) from error
        return array[0] if array.ndim == 4 and len(array) == 1 else array


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values to 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")
