import pytest
from image_support import generate_images, save_images

from modelassay import InputError
from modelassay.data.readers.image_directories import read_image_directory


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def test_lists_nested_images_in_sorted_order_and_ignores_other_files(tmp_path):
    expected = ["10/a.webp", "2/B.JPG", "2/nested/c.Png", "Zebra/a.tiff", "ant/a.jpeg"]
    ignored = [".DS_Store", "2/Thumbs.db", "2/._B.JPG", "2/.ipynb_checkpoints/B-checkpoint.JPG", "labels.csv"]
    create_files(tmp_path, *expected, *ignored, ".ipynb_checkpoints/a.png", "__MACOSX/2/B.JPG", "preview.png")
    (tmp_path / "empty").mkdir()
    images = read_image_directory(tmp_path)
    assert images.ids == expected
    assert images.labels.tolist() == ["10", "2", "2", "Zebra", "ant"]
    assert images.class_names == ("10", "2", "Zebra", "ant", "empty")


def test_follows_symbolic_links_except_cycles(tmp_path):
    create_files(tmp_path, "storage/a.png", "train/dog/b.png")
    (tmp_path / "train/cat").symlink_to(tmp_path / "storage")
    (tmp_path / "train/dog/parent").symlink_to(tmp_path / "train")
    assert read_image_directory(tmp_path / "train").ids == ["cat/a.png", "dog/b.png"]


def test_directory_without_images_is_left_to_other_readers(tmp_path):
    assert read_image_directory(create_files(tmp_path, "state.json", "train/data.arrow")) is None


def test_images_without_class_directories_are_refused(tmp_path):
    with pytest.raises(InputError, match="Put the images of each class in a subdirectory"):
        read_image_directory(create_files(tmp_path, "a.png"))


@pytest.mark.parametrize(("training_name", "test_name"), [("train", "val"), ("Training_Set", "seg_test")])
def test_parent_of_the_splits_is_refused_with_the_command(tmp_path, training_name, test_name):
    for name in (training_name, test_name):
        save_images(tmp_path / name, *generate_images(3))
    with pytest.raises(InputError, match=f"--members .*{training_name} --non-members .*{test_name}"):
        read_image_directory(tmp_path)


def test_train_may_be_a_class(tmp_path):
    assert read_image_directory(create_files(tmp_path, "bus/a.png", "train/a.png")).class_names == ("bus", "train")
