"""Listing the files on disk that a scan covers."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path, require_file
from modelassay.scanner.inventory import FileLocation, Inventory, escape_surrogates

_EXTERNAL_LINK_REASON = (
    "The symbolic link points outside the scanned directory, and not to a file. Scan its target too, or remove it."
)


def list_files(paths: Sequence[Path], inventory: Inventory) -> dict[Path, FileLocation]:
    """Return the location of every file in `paths`, and add entries that cannot be listed to `inventory`.

    Raises:
        InputError: `paths` is empty, or one of them is missing, an empty file or a directory without files.
    """
    if not paths:
        raise InputError("paths is empty. Pass at least one file or directory to scan.")
    locations = {}
    for path in map(expand_user_path, paths):
        is_directory, not_inspected_count = path.is_dir(), len(inventory.not_inspected)
        files = list(_walk_directory(path, inventory)) if is_directory else [require_file(path)]
        if not files and len(inventory.not_inspected) == not_inspected_count:
            raise InputError(
                f"{path} contains no files, so a clean scan would be meaningless. Build first, or check the path."
            )
        root = path if is_directory else path.parent
        package_prefix = _format_path(root).rstrip("/") + "/" if root.parts else ""
        for file in files:
            file_path = _format_path(file)
            locations[file] = FileLocation(path=file_path, file_path=file_path, package_prefix=package_prefix)
    return locations


def _format_path(path: Path) -> str:
    return escape_surrogates(path.as_posix())


def _walk_directory(root: Path, inventory: Inventory) -> Iterator[Path]:
    """Yield the files under `root`.

    A symbolic link within `root` is skipped, because its target is scanned anyway. A link to a file outside `root` is
    followed, as packaging tools do.
    """
    pending_directories, real_root = [root], root.resolve()
    while pending_directories:
        directory = pending_directories.pop()
        try:
            for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
                path = directory / entry.name
                if entry.is_symlink() and Path(os.path.realpath(path)).is_relative_to(real_root):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(path)
                elif entry.is_file():
                    yield path
                elif entry.is_symlink():
                    inventory.add_not_inspected(_format_path(path), _EXTERNAL_LINK_REASON)
        except OSError as error:
            inventory.add_not_inspected(_format_path(directory), f"The directory cannot be listed: {error.strerror}.")
