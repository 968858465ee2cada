"""The image preprocessing of a timm model."""

import numpy as np
import pytest
from PIL import Image
from tiny_networks import build_mlp

from modelassay.models import load_target
from modelassay.models.capabilities import ImagePreprocessor


def list_preprocessors(module):
    return [item for item in load_target(module).capabilities if isinstance(item, ImagePreprocessor)]


@pytest.mark.slow
def test_pretrained_cfg_resizes_and_normalizes_any_image():
    module = build_mlp()
    assert not list_preprocessors(module)
    module.pretrained_cfg = {"input_size": (3, 8, 8), "mean": (0.5, 0, 0), "std": (0.25, 1, 2), "crop_pct": 0.9}
    [preprocessor] = list_preprocessors(module)
    record = preprocessor.preprocess_image(Image.new("L", (30, 20), 255))
    assert record == pytest.approx(np.broadcast_to(np.reshape([2, 1, 0.5], (3, 1, 1)), (3, 8, 8)))
