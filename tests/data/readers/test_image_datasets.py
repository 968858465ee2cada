import datasets
import numpy as np
import pytest
from data_support import load_audit_inputs
from PIL import Image
from support import build_forest

from modelassay import InputError
from modelassay.data.records import ID_COLUMN

PIXELS = np.random.default_rng(0).integers(256, size=(24, 4, 4, 3), dtype=np.uint8)
LABELS = np.arange(24) % 2
MODEL = build_forest(3).fit(PIXELS.reshape(24, -1) / 255, LABELS)
FILE_NAMES = [f"{index}.png" for index in range(24)]


def build_dataset():
    return datasets.Dataset.from_dict({"image": list(map(Image.fromarray, PIXELS)), "kind": LABELS, "file": FILE_NAMES})


def scale_pixels(image):
    return np.asarray(image) / 255


@pytest.mark.parametrize("is_saved", [False, True])
def test_image_column_is_preprocessed(is_saved, tmp_path):
    source = build_dataset().cast_column("kind", datasets.ClassLabel(names=["cat", "dog"]))
    if is_saved:
        source.save_to_disk(source := tmp_path)
    members = load_audit_inputs(MODEL, source, label=None, id="file", preprocessing=scale_pixels).members
    np.testing.assert_array_equal(members.features, PIXELS.reshape(24, -1) / 255)
    assert (members.labels.tolist(), members.metadata[ID_COLUMN].tolist()) == (LABELS.tolist(), FILE_NAMES)


def test_ambiguous_label_column_is_rejected():
    with pytest.raises(InputError, match="Name one of 'kind', 'file' with --label"):
        load_audit_inputs(MODEL, build_dataset(), label=None, preprocessing=scale_pixels)
