"""Measuring how well a model fits a sample of the members' images, to choose among ways of reading them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import RecordSources
from modelassay.auditing.loading.predictors import parse_predictor_inputs
from modelassay.core.arrays import Floats, create_rng
from modelassay.core.errors import InputError
from modelassay.data.categories import match_categories
from modelassay.data.parsing import parse_records
from modelassay.data.readers.images import ImageSet
from modelassay.models.base import Target
from modelassay.models.black_box import BlackBox

_SAMPLE_SIZE = 128
_PROBE_COUNT = 8
_LABEL_SMOOTHING = 0.005
"""Without it, inputs on too large a scale would fit best: they saturate the outputs, and often keep the argmax."""
_MIN_PROBABILITY = 1e-30
_SHARPENING_FACTORS = (1, 1.5, 2.2, 3.3)
"""Without them, an underconfident model would fit best on a larger scale than that of its training."""


@dataclass(frozen=True, order=True)
class SampleFit:
    """The loss on the sample, and the plan with the best class mapping. If the model raised `error`, it is infinite."""

    loss: float
    config: AuditConfig = field(compare=False)
    error: InputError | None = field(default=None, compare=False)


class MemberSample:
    """A random sample of `members`, on which `model` is queried.

    Attributes:
        images: The sample.
        probes: Its first few images, which suffice to resolve the input spec but lack some classes.
        headers: Those of `images`.
        configs: The plan with each plausible mapping of the labels to the model's classes, the most usual first.
    """

    def __init__(self, model: Target | BlackBox, members: ImageSet, config: AuditConfig) -> None:
        self._model = model
        order = create_rng(0, "image sample").permutation(len(members.images))
        self.images = members.select_images(order[:_SAMPLE_SIZE])
        self.probes = members.select_images(order[:_PROBE_COUNT])
        self.headers = list(self.images.iter_headers())
        self.configs = [config.model_copy(update=update) for update in _list_class_settings(model, members, config)]
        is_regression = config.task == "regression" or (config.task is None and members.labels.dtype.kind == "f")
        labels = config.label_values.values() or members.labels.dropna().tolist()
        self._probe_classes = None if is_regression else sorted(set(labels))

    def measure_fit(self, arrays: NDArray[Any]) -> SampleFit:
        """Return the fit of `arrays`, which are the preprocessed `images` or `probes`, under the best of `configs`."""
        return min(self._measure_config(arrays, config) for config in self.configs)

    def _measure_config(self, arrays: NDArray[Any], config: AuditConfig) -> SampleFit:
        probes = self.probes.build_dataset(arrays[:_PROBE_COUNT])
        dataset = self.images.select_images(np.arange(len(arrays))).build_dataset(arrays)
        probe_config = config.model_copy(update={"classes": config.classes or self._probe_classes})
        try:
            parsed = parse_predictor_inputs(self._model, RecordSources(members=probes), probe_config)
            records = parse_records(dataset, parsed.input_spec).records
            return SampleFit(compute_loss(parsed.target.predict_scores(records), records.labels), config)
        except InputError as error:
            return SampleFit(np.inf, config, error)


def compute_loss(scores: Floats, labels: NDArray[Any]) -> float:
    """Return a classifier's smoothed cross-entropy, or a regressor's mean squared error over the label's variance."""
    if scores.ndim == 1:
        return float(np.square(scores - labels).mean() / (labels.var() or 1))
    logits = np.log(np.maximum(scores, _MIN_PROBABILITY))
    all_losses = (-log_softmax(factor * logits, axis=1) for factor in _SHARPENING_FACTORS)
    return min(
        float(losses[np.arange(len(labels)), labels].mean() + _LABEL_SMOOTHING * losses.mean()) for losses in all_losses
    )


def _list_class_settings(model: Target | BlackBox, members: ImageSet, config: AuditConfig) -> list[dict[str, Any]]:
    """Return the plan's `classes` and `label_values` for each plausible meaning of a directory's class names."""
    names = members.class_names
    classes = model.schema.classes if isinstance(model, Target) else config.classes or model.declared_classes
    is_regressor = classes is None if isinstance(model, Target) else config.task == "regression"
    if not names or config.label_values or is_regressor:
        return [{}]
    if len(names) < 2:
        raise InputError(
            f"{members.source} has only the subdirectory {names[0]!r}. Pass the directory that has one subdirectory "
            "for each class."
        )
    # torchvision and Keras sort "10" before "2", whereas other training code parses such names.
    are_numbers = all(name.isdecimal() for name in names)
    if classes is None:
        orders = dict.fromkeys([names, tuple(sorted(names, key=int)) if are_numbers else names])
        return [{"classes": list(order)} for order in orders]
    class_indices = match_categories(pd.Series(names), classes)
    by_name = {"classes": list(classes)} if isinstance(model, BlackBox) else {}
    by_order = by_name | {"label_values": dict(zip(names, classes, strict=False))}
    if len(names) != len(classes) or (class_indices == np.arange(len(names))).all():
        return [by_name]
    if (class_indices < 0).all():
        return [by_order]
    return [by_name, by_order] if are_numbers and not config.classes else [by_name]
