import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from image_support import (
    CLASS_NAMES,
    build_image_function,
    fit_linear_model,
    generate_images,
    load_model_inputs,
    save_images,
)
from PIL import ExifTags, Image, ImageOps
from support import get_diagnostic, run_membership_audit

from modelassay import InputError
from modelassay.auditing.loading import image_search
from modelassay.auditing.loading import inputs as input_loading
from modelassay.data.records import ID_COLUMN
from modelassay.models.input_shape import InputShape
from modelassay.models.registry import load_target

IMAGES, LABELS = generate_images(60)


def scale_pixels(image):
    return np.asarray(image) / 255


@pytest.fixture(autouse=True)
def small_common_sizes(monkeypatch):
    monkeypatch.setattr(image_search, "_COMMON_SIDES", (32, 28))


@pytest.fixture(scope="module")
def member_directory(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("train"), IMAGES, LABELS)


@pytest.fixture(scope="module")
def image_function():
    return build_image_function(IMAGES, LABELS, scale_pixels)


def assert_features_match(inputs, images, preprocessing):
    expected = [np.ravel(preprocessing(image)) for image in images]
    np.testing.assert_allclose(inputs.members.features, expected, atol=1e-4)


def compute_accuracy(inputs, records):
    return (inputs.target.predict_labels(records) == records.labels).mean()


def add_capability(monkeypatch, capability):
    def load_with_capability(source, options):
        return replace(load_target(source, options), capabilities=(capability,))

    monkeypatch.setattr(input_loading, "load_target", load_with_capability)


def normalize_like_imagenet(image):
    return np.moveaxis((scale_pixels(image) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], -1, 0)


@pytest.mark.parametrize(
    "preprocessing",
    [
        scale_pixels,
        normalize_like_imagenet,
        lambda image: np.asarray(image)[..., ::-1] * 1.0,
        lambda image: scale_pixels(image.convert("L")),
        lambda image: scale_pixels(image.resize((28, 28), Image.Resampling.NEAREST)),
    ],
    ids=["0_to_1", "imagenet", "0_to_255_bgr", "grayscale", "nearest"],
)
def test_unknown_preprocessing_is_recovered_and_may_understate(member_directory, preprocessing):
    inputs = load_model_inputs(build_image_function(IMAGES, LABELS, preprocessing), member_directory)
    assert_features_match(inputs, IMAGES, preprocessing)
    diagnostic = next(item for item in inputs.diagnostics if item.id == "image_preprocessing")
    assert diagnostic.understates
    assert "--preprocessing" in diagnostic.message


def test_feature_count_gives_the_size(tmp_path):
    def preprocess_image(image):
        return scale_pixels(ImageOps.fit(image, (6, 6), Image.Resampling.BILINEAR))

    images = [image.resize((12 + index % 3, 8)) for index, image in enumerate(IMAGES)]
    inputs = load_model_inputs(
        fit_linear_model(images, LABELS, preprocess_image), save_images(tmp_path, images, LABELS)
    )
    assert_features_match(inputs, images, preprocess_image)


def test_declared_shape_gives_the_size(member_directory, monkeypatch):
    def preprocess_image(image):
        return np.moveaxis(scale_pixels(image.resize((7, 5), Image.Resampling.BILINEAR)), -1, 0)

    add_capability(monkeypatch, InputShape.from_dimensions([3, 5, 7]))
    inputs = load_model_inputs(build_image_function(IMAGES, LABELS, preprocess_image), member_directory)
    assert_features_match(inputs, IMAGES, preprocess_image)


@pytest.mark.parametrize(("accepts_native_size", "expected_side"), [(False, 4), (True, 8)])
def test_preprocessor_of_the_model_is_used(member_directory, monkeypatch, accepts_native_size, expected_side):
    class Preprocessor:
        def preprocess_image(self, image):
            return np.asarray(image.resize((4, 4)))

        def accepts_native_size(self, size):
            return accepts_native_size

    add_capability(monkeypatch, Preprocessor())
    inputs = load_model_inputs(lambda batch: batch.mean(axis=(1, 2)), member_directory)
    assert inputs.members.spec.shape == (expected_side, expected_side, 3)
    assert not inputs.diagnostics


def test_pil_images_give_the_records_of_their_directory(image_function, member_directory):
    from_files, from_objects = (
        load_model_inputs(image_function, source, preprocessing=scale_pixels).members
        for source in (member_directory, (IMAGES, LABELS))
    )
    assert from_files.compute_digest() == from_objects.compute_digest()
    assert from_files.metadata[ID_COLUMN].tolist()[19:21] == ["bird/019.png", "cat/020.png"]


def test_non_members_that_lack_a_class_keep_the_class_indices(image_function, member_directory, tmp_path):
    non_members = shutil.copytree(member_directory, tmp_path / "test", ignore=shutil.ignore_patterns("bird"))
    inputs = load_model_inputs(image_function, member_directory, non_members, preprocessing=scale_pixels)
    assert inputs.members.spec.classes == CLASS_NAMES
    assert compute_accuracy(inputs, inputs.non_members) == 1


@pytest.mark.parametrize("model_classes", [["dog", "bird", "cat"], [0, 1, 2], ["LABEL_0", "LABEL_1", "LABEL_2"]])
def test_directories_map_to_classes_by_name_or_else_in_order(tmp_path, model_classes):
    model = fit_linear_model(IMAGES, np.array(model_classes)[LABELS], scale_pixels)
    names = model_classes if "dog" in model_classes else CLASS_NAMES
    inputs = load_model_inputs(model, save_images(tmp_path, IMAGES, LABELS, names), preprocessing=scale_pixels)
    assert compute_accuracy(inputs, inputs.members) == 1


@pytest.mark.parametrize("build_model", [build_image_function, fit_linear_model])
@pytest.mark.parametrize("sort_key", [str, int])
def test_numeric_directory_names_are_ordered_as_in_training(tmp_path, build_model, sort_key):
    images, labels = generate_images(44, class_count=11)
    directory = save_images(tmp_path, images, labels, sorted(map(str, range(11)), key=sort_key))
    inputs = load_model_inputs(build_model(images, labels, scale_pixels), directory, preprocessing=scale_pixels)
    assert compute_accuracy(inputs, inputs.members) == 1


@pytest.mark.parametrize("was_applied", [False, True])
def test_exif_orientation_is_applied_as_in_training(tmp_path, was_applied):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    images = [image.rotate(180) for image in IMAGES] if was_applied else IMAGES
    model, directory = (
        build_image_function(images, LABELS, scale_pixels),
        save_images(tmp_path, IMAGES, LABELS, exif=exif),
    )
    assert_features_match(load_model_inputs(model, directory, preprocessing=scale_pixels), images, scale_pixels)


@pytest.mark.parametrize("training_mode", ["L", "RGB"])
def test_grayscale_files_reach_the_function_in_the_mode_of_training(tmp_path, training_mode):
    gray_images = [image.convert("L") for image in IMAGES]
    images = [image.convert(training_mode) for image in gray_images]
    model, directory = build_image_function(images, LABELS, scale_pixels), save_images(tmp_path, gray_images, LABELS)
    assert_features_match(load_model_inputs(model, directory, preprocessing=scale_pixels), images, scale_pixels)


def test_triggered_records_may_be_a_directory(image_function, member_directory):
    poisoning = {"triggers": {"sticker": {"records": member_directory, "target": "cat"}}}
    inputs = load_model_inputs(image_function, member_directory, preprocessing=scale_pixels, poisoning=poisoning)
    assert inputs.triggered_records["sticker"].compute_digest() == inputs.members.compute_digest()


def test_random_preprocessing_is_refused(image_function, member_directory):
    rng = np.random.default_rng(0)

    def flip_randomly(image):
        return scale_pixels(ImageOps.mirror(image) if rng.random() < 0.5 else image)

    with pytest.raises(InputError, match=r"Pass the evaluation transform.*recipe\.augmentation"):
        load_model_inputs(image_function, member_directory, preprocessing=flip_randomly)


def test_preprocessing_file_needs_trust(image_function, member_directory, tmp_path):
    (file := tmp_path / "image_steps.py").write_text("import numpy\ndef scale(image): return numpy.array(image) / 255")
    with pytest.raises(InputError, match="--trust-pickle"):
        load_model_inputs(image_function, member_directory, preprocessing=f"{file}:scale")
    inputs = load_model_inputs(image_function, member_directory, preprocessing=f"{file}:scale", trust_pickle=True)
    assert_features_match(inputs, IMAGES, scale_pixels)


def test_preprocessing_of_arrays_is_refused(image_function):
    with pytest.raises(InputError, match="preprocessing is set, but the members are neither"):
        load_model_inputs(image_function, (np.array(IMAGES), LABELS), preprocessing=scale_pixels)


def test_model_that_rejects_every_convention_names_the_fix(member_directory):
    model = build_image_function(IMAGES, LABELS, lambda image: scale_pixels(image)[:5])
    with pytest.raises(InputError, match=r"every usual size and layout.*--preprocessing.*expected shape"):
        load_model_inputs(model, member_directory)


@pytest.mark.slow
def test_command_finds_the_leak_in_a_directory(cli, tmp_path):
    members, non_members = generate_images(120, 1), generate_images(120, 2)
    skops.io.dump(fit_linear_model(*members, scale_pixels), tmp_path / "model.skops")
    splits = save_images(tmp_path / "train", *members), save_images(tmp_path / "test", *non_members)
    arguments = ["--model", tmp_path / "model.skops", "--members", splits[0], "--non-members", splits[1]]
    assert cli("audit --only membership --jobs 1 --out", tmp_path / "report", *arguments).status == 0
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert report["membership"]["auc"]["value"] > 0.9
    assert next(item for item in report["self_checks"] if item["id"] == "image_preprocessing")["passed"]


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_model_that_never_saw_the_images_shows_no_leak(tmp_path):
    def generate_learnable_images(seed):
        images, labels = generate_images(150, seed)
        pixels = np.array(images) // 2 + 30 * np.eye(3, dtype=np.uint8)[labels, None, None]
        return [Image.fromarray(image) for image in pixels], labels

    model = build_image_function(*generate_learnable_images(0), scale_pixels)
    splits = [save_images(tmp_path / str(seed), *generate_learnable_images(seed)) for seed in (1, 2)]
    result = run_membership_audit(model, *splits)
    assert result.membership.auc.low < 0.55
    assert get_diagnostic(result, "image preprocessing").understates
