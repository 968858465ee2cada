"""Converting directories and sequences of images into arrays, with the model's own preprocessing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import ParsedInputs, RecordSources
from modelassay.auditing.loading.image_fit import MemberSample, SampleFit
from modelassay.auditing.loading.image_search import PREPROCESSING_HINT, find_convention
from modelassay.auditing.loading.predictors import parse_predictor_inputs
from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path
from modelassay.core.frozen import Diagnostic
from modelassay.core.user_code import UserCode
from modelassay.data.image_conventions import ImageConvention
from modelassay.data.readers.huggingface_datasets import resolve_huggingface_source
from modelassay.data.readers.image_datasets import read_image_dataset
from modelassay.data.readers.image_directories import read_image_directory
from modelassay.data.readers.images import ImageConverter, ImageSet, Preprocessing
from modelassay.data.readers.torch_datasets import to_numpy
from modelassay.data.records import ID_COLUMN, Records
from modelassay.models.base import LoadOptions, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.capabilities import ImagePreprocessor
from modelassay.models.input_shape import InputShape


@dataclass(frozen=True)
class ImageLoader:
    """Converts the images of every split in the same way. Create one with `build_image_loader`.

    Attributes:
        converter: Decodes and preprocesses an image.
        config: The plan, with the mapping of a directory's class names to the model's classes.
        splits: The images of the splits that were given as images, by field of `RecordSources`.
        thread_count: The number of threads that decode images.
    """

    converter: ImageConverter
    config: AuditConfig
    splits: dict[str, ImageSet]
    thread_count: int

    def parse_inputs(self, model: Target | BlackBox, sources: RecordSources) -> ParsedInputs:
        """Return `parse_predictor_inputs` for the converted images, with each file's relative path as its ID."""
        datasets = {name: self._convert_images(images) for name, images in self.splits.items()}
        parsed = parse_predictor_inputs(model, replace(sources, **datasets), self.config)
        records: dict[str, Any] = {
            name: _add_ids(getattr(parsed, name), images) for name, images in self.splits.items()
        }
        return replace(parsed, **records)

    def convert_source(self, source: Any, role: str) -> Any:
        """Return a further source, such as triggered records, as a dataset if it holds images; otherwise unchanged."""
        images = _open_image_set(source, role, self.config)
        return source if images is None else self._convert_images(images)

    def list_diagnostics(self, target: Target) -> list[Diagnostic]:
        """Return the diagnostic that records an inferred preprocessing. `target` must have its trainer, if any."""
        if not isinstance(convention := self.converter.preprocessing, ImageConvention):
            return []
        # Reference models that are trained on wrongly preprocessed images differ from the target.
        is_tested = (
            target.trainer is not None and "membership" in self.config.check_names and not self.config.reference_model
        )
        consequence = (
            "If that is wrong, the test of the reference models is likely to fail."
            if is_tested
            else "If that differs from training, the leakage is underestimated."
        )
        message = (
            "The model does not store its image preprocessing, so the usual one that fits the members best was "
            f"applied: {convention.describe_steps()}. {consequence} {PREPROCESSING_HINT}"
        )
        return [Diagnostic(name="image preprocessing", passed=is_tested, message=message, understates=not is_tested)]

    def _convert_images(self, images: ImageSet) -> Any:
        return images.build_dataset(self.converter.convert_images(images, self.thread_count))


def build_image_loader(
    model: Target | BlackBox, sources: RecordSources, config: AuditConfig, options: LoadOptions
) -> ImageLoader | None:
    """Return the loader for `sources`; None if they are neither directories of images nor PIL images.

    The preprocessing is the plan's, else the model's, else the usual one that fits the members best.

    Raises:
        InputError: An image or the plan's `preprocessing` is unusable, or the model takes no images.
    """
    splits = {
        name: images
        for name, source in vars(sources).items()
        if (images := _open_image_set(source, name.replace("_", "-"), config))
    }
    if "members" not in splits:
        if splits or config.preprocessing is not None:
            subject = f"{next(iter(splits.values())).source} holds images" if splits else "preprocessing is set"
            raise InputError(
                f"{subject}, but the members are neither a directory of images nor PIL images. Pass every split as "
                "images, or every split as preprocessed arrays and without preprocessing."
            )
        return None
    sample, thread_count = MemberSample(model, splits["members"], config), options.thread_count
    may_query = model.is_queryable and not (config.endpoint and model.model_object is None)
    if config.preprocessing is not None:
        preprocessing = _load_preprocessing(config.preprocessing, options)
    elif preprocessor := _find_capability(model, ImagePreprocessor):
        preprocessing = np.asarray if _can_keep_native_size(preprocessor, splits) else preprocessor.preprocess_image
    elif may_query:
        preprocessing = find_convention(sample, _find_declared_shape(model), thread_count)
    else:
        raise InputError(f"The image preprocessing of {model.description} is unknown. {PREPROCESSING_HINT}")

    converters = _list_converters(preprocessing, sample, is_user_function=config.preprocessing is not None)
    converter, config = converters[0], sample.configs[0]
    if may_query and len(converters) * len(sample.configs) > 1:
        fits = [_measure_converter(candidate, sample, thread_count) for candidate in converters]
        converter, config = converters[fits.index(min(fits))], min(fits).config
    if config.preprocessing is not None:
        _reject_random_preprocessing(converter, sample.images, thread_count)
    return ImageLoader(converter, config, splits, thread_count)


def _open_image_set(source: Any, role: str, config: AuditConfig) -> ImageSet | None:
    """Return the images of a directory, a pair (PIL images, labels) or a Dataset; None for any other source."""
    match source := resolve_huggingface_source(source, role):
        case str() | Path() if (directory := expand_user_path(source)).is_dir():
            return read_image_directory(directory)
        case [[Image.Image(), *_] as images, labels]:
            if (labels := np.asarray(to_numpy(labels))).shape != (len(images),):
                raise InputError(
                    f"{role} has {len(images):,} images but labels of shape {labels.shape}. Pass one label per image."
                )
            return ImageSet(source=role, images=images, labels=pd.Series(labels, name="y"))
    return read_image_dataset(source, role, config.label_names)


def _load_preprocessing(setting: Any, options: LoadOptions) -> Preprocessing:
    if callable(setting):
        function: Preprocessing = setting
        return function
    options.require_trust(f"{Path(str(setting)).name} is Python code")
    return UserCode(Path.cwd()).load_function(str(setting))


def _find_capability(model: Target | BlackBox, capability: Any) -> Any:
    providers = (getattr(model, "predictor", None), *model.capabilities)
    return next((provider for provider in providers if isinstance(provider, capability)), None)


def _find_declared_shape(model: Target | BlackBox) -> tuple[int | None, ...] | None:
    shape: InputShape | None = _find_capability(model, InputShape)
    if shape is not None:
        return shape.sizes
    return (len(model.schema.columns),) if model.schema.columns else None


def _can_keep_native_size(preprocessor: Any, splits: dict[str, ImageSet]) -> bool:
    """A model that resizes each batch itself needs less memory for small images that all have the same size."""
    if not hasattr(preprocessor, "accepts_native_size"):
        return False
    sizes = (header.size for images in splits.values() for header in images.iter_headers())
    first_size = next(sizes)
    return bool(preprocessor.accepts_native_size(first_size)) and all(size == first_size for size in sizes)


def _list_converters(
    preprocessing: Preprocessing, sample: MemberSample, *, is_user_function: bool
) -> list[ImageConverter]:
    """Return one converter for each way of decoding that training loaders differ in and that affects `sample`."""
    may_keep_mode = is_user_function and any(header.mode != "RGB" for header in sample.headers)
    has_orientation = any(header.has_orientation for header in sample.headers)
    return [
        ImageConverter(preprocessing, converts_to_rgb=not keeps_mode, applies_orientation=applies_orientation)
        for keeps_mode, applies_orientation in product(sorted({False, may_keep_mode}), sorted({False, has_orientation}))
    ]


def _measure_converter(converter: ImageConverter, sample: MemberSample, thread_count: int) -> SampleFit:
    with suppress(InputError):  # if every converter fails, the first reports its error on the whole split
        return sample.measure_fit(converter.convert_images(sample.images, thread_count))
    return SampleFit(np.inf, sample.configs[0])


def _reject_random_preprocessing(converter: ImageConverter, images: ImageSet, thread_count: int) -> None:
    first, second = (converter.convert_images(images, thread_count) for _ in range(2))
    if not np.array_equal(first, second, equal_nan=True):
        raise InputError(
            "preprocessing returns different results for the same image. Pass the evaluation transform, without its "
            'random steps, and list those in the plan: recipe.augmentation = ["flip", "crop"].'
        )


def _add_ids(records: Records, images: ImageSet) -> Records:
    if not images.ids:
        return records
    ids = [images.ids[number - 1] for number in records.row_numbers]
    return replace(records, metadata=records.metadata.assign(**{ID_COLUMN: ids}))
