"""Listing a directory that has one subdirectory of image files for each class."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.data.readers.images import ImageSet

_IMAGE_SUFFIXES = frozenset(
    (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
)
_IGNORED_PREFIXES = (".", "__MACOSX", "@eaDir")
_TRAINING_SPLIT_NAME = re.compile(r"(.*[\W_])?train(ing)?([\W_]?set)?", re.IGNORECASE)
_TEST_SPLIT_NAME = re.compile(r"(.*[\W_])?(test(ing)?|val(id(ation)?)?)([\W_]?set)?", re.IGNORECASE)
_MAX_SPLIT_COUNT = 5


def read_image_directory(directory: Path) -> ImageSet | None:
    """Return the images under `directory`, labelled with the names of its subdirectories; None if it has no image.

    As in torchvision and Keras, the classes are sorted as strings, and a class includes its nested subdirectories.
    Hidden files, and files with other suffixes, are ignored.

    Raises:
        InputError: The directory is unreadable, has no classes, or holds a training and a test set.
    """
    files_by_class = {
        entry.name: list(_iter_image_files(Path(entry), frozenset({directory.resolve()})))
        for entry in _list_entries(directory)
        if entry.is_dir()
    }
    files = [file for class_files in files_by_class.values() for file in class_files]
    if not files:
        if not any(map(_is_image_file, _list_entries(directory))):
            return None
        raise InputError(
            f"{directory} has images but no subdirectories of images. Put the images of each class in a subdirectory "
            "with the class's name, or pass the directory that contains those."
        )
    _reject_split_directories(directory, list(files_by_class))
    return ImageSet(
        source=str(directory),
        images=files,
        labels=pd.Series([name for name, class_files in files_by_class.items() for _ in class_files], name="directory"),
        ids=[file.relative_to(directory).as_posix() for file in files],
        class_names=tuple(files_by_class),
    )


def _iter_image_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Symbolic links are followed, except to one of the resolved `ancestors`."""
    if (resolved := directory.resolve()) in ancestors:
        return
    for entry in _list_entries(directory):
        if entry.is_dir():
            yield from _iter_image_files(Path(entry), ancestors | {resolved})
        elif _is_image_file(entry):
            yield Path(entry)


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            visible_entries = [entry for entry in entries if not entry.name.startswith(_IGNORED_PREFIXES)]
    except OSError as error:
        raise InputError(f"Cannot read {directory}: {error.strerror}. Check its permissions.") from error
    return sorted(visible_entries, key=lambda entry: entry.name)


def _is_image_file(entry: os.DirEntry[str]) -> bool:
    return Path(entry.name).suffix.lower() in _IMAGE_SUFFIXES


def _reject_split_directories(directory: Path, names: list[str]) -> None:
    training_name = next(filter(_TRAINING_SPLIT_NAME.fullmatch, names), None)
    test_name = next(filter(_TEST_SPLIT_NAME.fullmatch, names), None)
    if training_name and test_name and len(names) <= _MAX_SPLIT_COUNT:
        raise InputError(
            f"{directory} holds the splits {format_values(names)}, not classes. "
            f"Pass --members {directory / training_name} --non-members {directory / test_name}."
        )
