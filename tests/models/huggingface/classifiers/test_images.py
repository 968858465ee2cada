"""An image classifier's records give the `pixel_values` of its own processor."""

import numpy as np
import pytest
import timm
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from model_support import load_audit_inputs, predict_members
from PIL import Image
from tiny_classifiers import CLASSES, build_image_classifier, compute_pixel_values, generate_images

from modelassay import InputError
from modelassay.models.capabilities import Differentiable
from modelassay.models.huggingface.classifiers.images import ImageProcessing

CROP_SIZE = {"height": 12, "width": 12}
PROCESSINGS = [
    ImageProcessing(processor)
    for processor in (
        transformers.ViTImageProcessor(size={"height": 10, "width": 14}),
        transformers.ConvNextImageProcessor(size={"shortest_edge": 12}, crop_pct=0.8),
        transformers.MobileViTImageProcessor(size={"shortest_edge": 15}, crop_size=CROP_SIZE),
        transformers.TimmWrapperImageProcessor({"input_size": (3, 12, 12), "crop_pct": 0.8}),
    )
]


@settings(max_examples=30)
@given(
    st.sampled_from(PROCESSINGS), st.tuples(st.integers(5, 40), st.integers(5, 40)), st.sampled_from(["RGB", "L", "P"])
)
def test_record_gives_the_same_pixel_values_as_its_image(processing, size, mode):
    image = Image.fromarray(generate_images(1, 0, size)[0][0]).convert(mode)
    record = processing.preprocess_image(image)
    assert (record.dtype, record.shape) == (np.uint8, processing.preprocess_image(Image.new("RGB", (9, 9))).shape)
    expected = processing.processor(image.convert("RGB"), return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(compute_pixel_values(processing.processor, [record]), expected)


@pytest.mark.parametrize("record_type", ["channels_last", "channels_first", "unit_floats", "pixel_values"])
def test_arrays_give_the_networks_own_predictions(record_type):
    (network, processor), (images, labels) = build_image_classifier(), generate_images(20, 1)
    pixel_values = compute_pixel_values(processor, images)
    features = {
        "channels_last": images,
        "channels_first": images.transpose(0, 3, 1, 2),
        "unit_floats": images / 255,
        "pixel_values": pixel_values,
    }[record_type]
    expected = network(pixel_values).logits.softmax(dim=1).detach().numpy()
    assert predict_members((network, processor), (features, labels)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("size", "record_shape"), [((10, 10), (10, 10, 3)), ((30, 40), (16, 16, 3))])
def test_timm_directory_reads_a_directory_of_images(tmp_path, size, record_shape):
    network = timm.create_model("test_resnet", num_classes=3).eval()
    network.pretrained_cfg.update(input_size=(3, 12, 12), crop_pct=0.75, tag=None)
    timm.models._hub.save_for_hf(network, tmp_path / "model", {"label_names": CLASSES}, safe_serialization=True)
    images, labels = generate_images(12, 1, size)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory := tmp_path / "images" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / f"{index:02}.png")
    inputs = load_audit_inputs(tmp_path / "model", tmp_path / "images")
    assert inputs.members.spec.shape == record_shape
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    batch = torch.stack([transform(Image.open(file)) for file in sorted(tmp_path.glob("images/*/*"))])
    expected = network(batch).softmax(dim=1).detach().numpy()
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(expected, abs=1e-5)


def test_gradient_step_on_raw_images_raises_the_logit():
    inputs = load_audit_inputs(build_image_classifier(), generate_images(20, 1))
    model = inputs.target.require_capability(Differentiable)
    images = model.build_input_tensor(inputs.members).requires_grad_()
    logits = model.compute_logits(images)[:, 0]
    (gradient,) = torch.autograd.grad(logits.sum(), images)
    assert (model.compute_logits(images.detach() + 4 * gradient.sign())[:, 0] > logits).all()


def test_raw_images_without_a_processor_are_rejected():
    with pytest.raises(InputError, match="has no image processor"):
        load_audit_inputs(build_image_classifier()[0], generate_images(20, 1))
