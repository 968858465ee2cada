"""Converting records to the units in which the model was trained, where its fit shows that they differ.

A model fits its members poorly in the wrong unit, and then seems not to leak them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.image_fit import compute_loss
from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.data.augmentation import find_channel_axis
from modelassay.data.image_conventions import Scaling, list_scalings
from modelassay.data.records import Records
from modelassay.models.base import Target
from modelassay.models.black_box import sample_evenly

_MAX_PROBE_RECORDS = 128
_MAX_LOSS_RATIO = 0.8
_MAX_RELATIVE_ERROR = 0.7
"""Under a label transform, the mean squared error over the label's variance must fall to this."""
_LABEL_TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "log1p": np.log1p,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
}


class UnitConversion(NamedTuple):
    """A function for the records of every split, and the diagnostic that reports it."""

    convert_records: Callable[[Records], Records]
    diagnostic: Diagnostic


def find_unit_conversion(target: Target, members: Records, config: AuditConfig) -> UnitConversion | None:
    """Return the scaling of 8-bit pixels, or the transform of a regression label, that `target` evidently needs.

    Raises:
        InputError: The label needs a transform, which the user's training function may apply again.
    """
    if config.endpoint or members.spec.outputs:
        return None
    sample = sample_evenly(members, _MAX_PROBE_RECORDS)
    has_raw_pixels = getattr(members.features, "dtype", None) == np.uint8 and members.spec.layout == "image"
    if has_raw_pixels and target.is_queryable and "transformers" not in target.libraries:  # it has its own processor
        return _find_pixel_scaling(target, sample, config)
    return _find_label_transform(target, sample, config) if members.spec.classes is None else None


def _find_pixel_scaling(target: Target, sample: Records, config: AuditConfig) -> UnitConversion | None:
    def measure_loss(records: Records) -> float:
        return compute_loss(target.predict_scores(records), records.labels)

    if len(sample.spec.shape) not in (2, 3) or np.asarray(sample.features).max() <= 1:
        return None
    scalings = list_scalings(_view_channels_last(sample))
    losses = [measure_loss(_scale_pixels(scaling, sample)) for scaling in scalings]
    if min(losses) >= _MAX_LOSS_RATIO * measure_loss(sample):
        return None
    scaling, is_tested = scalings[int(np.argmin(losses))], bool(target.trainer or config.recipe)
    message = (
        f"The images hold 8-bit pixels, but the model fits its members much better with {scaling.description}, so "
        "that scaling was applied. If training used another, pass the scaled images."
    )
    diagnostic = Diagnostic(name="pixel scale", passed=False, message=message, understates=not is_tested)
    return UnitConversion(partial(_scale_pixels, scaling), diagnostic)


def _view_channels_last(records: Records) -> Floats:
    images = np.reshape(np.asarray(records.features), (len(records), *records.spec.shape))
    channel_axis = find_channel_axis(records.spec.shape)
    return images[..., None] if channel_axis is None else np.moveaxis(images, channel_axis + 1, -1)


def _scale_pixels(scaling: Scaling, records: Records) -> Records:
    scaled_records = replace(records, features=np.array(records.features, dtype=np.float32, order="C"))
    pixels = _view_channels_last(scaled_records)
    pixels -= np.array(scaling.offset, np.float32)
    pixels /= np.array(scaling.divisor, np.float32)
    return scaled_records


def _find_label_transform(target: Target, sample: Records, config: AuditConfig) -> UnitConversion | None:
    predictions = target.predict_scores(sample)
    if compute_loss(predictions, sample.labels) < 1:
        return None
    with np.errstate(all="ignore"):
        errors = {name: compute_loss(predictions, apply(sample.labels)) for name, apply in _LABEL_TRANSFORMS.items()}
    if not (names := [name for name in errors if errors[name] < _MAX_RELATIVE_ERROR]):
        return None
    name = min(names, key=errors.__getitem__)
    if config.recipe and config.recipe.train:
        raise InputError(
            f"The model predicts the {name} of the label. Pass that as the label, and let the training function fit "
            "the label that it receives."
        )
    message = f"The model predicts the {name} of the label, so every check and the utility use that unit."
    return UnitConversion(
        partial(_transform_labels, name), Diagnostic(name="label unit", passed=False, message=message)
    )


def _transform_labels(name: str, records: Records) -> Records:
    with np.errstate(all="ignore"):
        labels = _LABEL_TRANSFORMS[name](records.labels)
    if not np.isfinite(labels).all():
        raise InputError(
            f"The model predicts the {name} of the label, which is undefined for some records. Pass the label as the "
            "model was trained on it."
        )
    return replace(records, labels=labels)
