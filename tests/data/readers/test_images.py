import numpy as np
import pytest
from image_support import generate_images, save_images
from PIL import Image

from modelassay import InputError
from modelassay.data.readers import images as image_reader
from modelassay.data.readers.image_directories import read_image_directory
from modelassay.data.readers.images import ImageConverter

GRAY_PIXELS = np.arange(0, 240, 5, dtype=np.uint8).reshape(6, 8)


@pytest.fixture
def image_directory(tmp_path):
    return save_images(tmp_path, *generate_images(6))


def convert_directory(directory, preprocessing=np.asarray):
    return ImageConverter(preprocessing).convert_images(read_image_directory(directory), thread_count=2)


def test_every_mode_and_lossless_format_gives_the_same_pixels(tmp_path):
    (directory := tmp_path / "gray").mkdir()
    image = Image.fromarray(GRAY_PIXELS)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        image.convert(mode).save(directory / f"{mode}.png")
    for name in ("a.BMP", "a.gif", "a.pgm", "a.webp"):
        image.save(directory / name, lossless=True)
    image.convert("CMYK").save(directory / "cmyk.tif")
    for name in ("16-bit.png", "16-bit.tiff"):
        Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257).save(directory / name)
    image.save(directory / "misnamed.jpg", format="PNG")
    np.testing.assert_array_equal(convert_directory(tmp_path), np.broadcast_to(GRAY_PIXELS[..., None], (13, 6, 8, 3)))


def test_threads_keep_the_order_of_the_files(image_directory):
    np.testing.assert_array_equal(convert_directory(image_directory), np.array(generate_images(6)[0]))


def test_processor_output_loses_its_batch_axis(image_directory):
    arrays = convert_directory(image_directory, lambda image: {"pixel_values": [np.asarray(image)]})
    assert arrays.shape == (6, 8, 8, 3)


@pytest.mark.parametrize("byte_count", [0, 4, 100])
def test_truncated_file_is_named(image_directory, byte_count):
    file = image_directory / "cat" / "003.png"
    file.write_bytes(file.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"cat/003\.png"):
        convert_directory(image_directory)


@pytest.mark.parametrize("side", [9000, 60000])
def test_decompression_bomb_is_refused_from_its_header(image_directory, side):
    (image_directory / "dog" / "bomb.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())
    with pytest.raises(InputError, match=r"bomb\.ppm is over the limit of 80,000,000 pixels"):
        convert_directory(image_directory)


def test_split_over_the_memory_limit_is_refused(image_directory, monkeypatch):
    monkeypatch.setattr(image_reader, "MAX_ARRAY_BYTES", 1000)
    with pytest.raises(InputError, match=r"with 6 images of shape \(8, 8, 3\), is over the limit"):
        convert_directory(image_directory)


def test_results_of_different_shapes_are_refused(image_directory):
    Image.new("RGB", (9, 9)).save(image_directory / "dog" / "large.png")
    with pytest.raises(InputError, match=r"\(9, 9, 3\) for .*large\.png.* resize every image"):
        convert_directory(image_directory)


@pytest.mark.parametrize("preprocessing", [lambda image: None, lambda image: image.shape])
def test_failed_preprocessing_names_the_file(image_directory, preprocessing):
    with pytest.raises(InputError, match=r"The preprocessing failed on .*bird/000\.png"):
        convert_directory(image_directory, preprocessing)
