import numpy as np
import pytest
from data_support import SIMPLE_PEOPLE, build_prediction_function, load_audit_inputs, load_members
from hypothesis import given, settings
from hypothesis import strategies as st

from modelassay import InputError
from modelassay.data import augmentation
from modelassay.data.augmentation import augment_images, list_augmented_copies
from modelassay.data.schema import Schema

LAYOUTS = {
    "grayscale": lambda images: images[..., 0],
    "channels_first": lambda images: np.moveaxis(images, -1, 1),
    "channels_last": lambda images: images,
}


def generate_images(count, height=16, width=24):
    """Channels-last images with distinct pixels, whose channels have different minima."""
    return np.arange(count * height * width * 3, dtype=np.float32).reshape(count, height, width, 3) - 5


def crop_padded_image(image, top, left, black):
    height, width, _ = image.shape
    padding = ((height // 8,) * 2, (width // 8,) * 2)
    channels = [np.pad(image[..., index], padding, constant_values=value) for index, value in enumerate(black)]
    return np.stack(channels, axis=-1)[top : top + height, left : left + width]


def build_records(images):
    return load_members((images, np.arange(len(images)) % 2), Schema(classes=(0, 1)))[1]


def test_flip_and_crop_produce_every_window_and_nothing_else():
    image = generate_images(1)[0]
    crops = [crop_padded_image(image, top, left, image[0, 0]) for top in range(5) for left in range(7)]
    expected = {variant.tobytes() for crop in crops for variant in (crop, crop[:, ::-1])}
    augmented = augment_images(np.stack([image] * 1000), ("flip", "crop"), np.random.default_rng(0))
    assert {variant.tobytes() for variant in augmented} == expected


def test_flip_applies_to_half_of_the_images():
    images = generate_images(400)
    augmented = augment_images(images, ("flip",), np.random.default_rng(0))
    is_flipped = (augmented != images).any(axis=(1, 2, 3))
    assert is_flipped.mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(augmented[is_flipped], images[is_flipped, :, ::-1])


@settings(max_examples=30)
@given(
    layout=st.sampled_from(list(LAYOUTS)),
    names=st.sets(st.sampled_from(["flip", "crop"])),
    size=st.tuples(st.integers(5, 20), st.integers(5, 20)),
    dtype=st.sampled_from([np.uint8, np.float32]),
)
def test_augmentation_is_independent_of_the_layout(layout, names, size, dtype):
    images, convert = np.random.default_rng(0).integers(0, 256, (4, *size, 3)).astype(dtype), LAYOUTS[layout]
    original = images.copy()
    expected = convert(augment_images(images, names, np.random.default_rng(1)))
    augmented = augment_images(convert(images), names, np.random.default_rng(1))
    np.testing.assert_array_equal(augmented, expected, strict=True)
    np.testing.assert_array_equal(images, original)


@pytest.mark.parametrize(("names", "copy_count"), [((), 0), (("flip",), 1), (("crop",), 6), (("flip", "crop"), 7)])
def test_copies_are_distinct_and_keep_the_labels(names, copy_count):
    records = build_records(generate_images(4))
    copies = list_augmented_copies(records, names)
    assert len({copy.compute_digest() for copy in (records, *copies)}) == copy_count + 1
    assert all(copy.labels is records.labels and copy.features.shape == records.features.shape for copy in copies)


def test_mirror_image_comes_first_and_then_a_shift():
    images = generate_images(4)
    flipped, shifted, *_ = list_augmented_copies(build_records(images), ("crop", "flip"))
    np.testing.assert_array_equal(flipped.to_model_input(), images[:, :, ::-1])
    np.testing.assert_array_equal(shifted.to_model_input()[3], crop_padded_image(images[3], 3, 5, images[0, 0, 0]))


@pytest.mark.parametrize(("size_ratio", "copy_count"), [(0.5, 1), (3, 3)])
def test_copies_stay_within_the_memory_limit(monkeypatch, size_ratio, copy_count):
    images = generate_images(4)
    monkeypatch.setattr(augmentation, "_MAX_COPY_BYTES", int(size_ratio * images.nbytes))
    assert len(list_augmented_copies(build_records(images), ("flip", "crop"))) == copy_count


def test_augmentation_of_a_table_is_refused_at_loading():
    recipe = {"train": lambda X, y: None, "augmentation": ["flip"]}
    with pytest.raises(InputError, match=r"recipe\.augmentation lists flip, but the records are not images"):
        load_audit_inputs(build_prediction_function(SIMPLE_PEOPLE), SIMPLE_PEOPLE, recipe=recipe)
