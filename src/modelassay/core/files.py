"""File system operations: atomic writes, locks, digests, and errors that name the cause and the fix."""

import errno
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from uuid import uuid4

from modelassay.core.errors import IncompleteError, InputError, ModelAssayError

DEFAULT_ENCODING = "UTF-8"
DISK_FULL_ERRNOS = frozenset({errno.ENOSPC, errno.EDQUOT})
READ_ONLY_ERRNOS = frozenset({errno.EACCES, errno.EPERM, errno.EROFS})

_DEFAULT_MODE = 0o666  # before the umask
_PRIVATE_MODE = 0o600


def validate_encoding(encoding: str) -> str:
    """Return `encoding` if it names a text encoding."""
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise InputError(f"{encoding!r} is not a text encoding. Use a name such as cp1252 or utf-16.") from None
    return encoding


def expand_user_path(path: str | Path) -> Path:
    """Expand ~ to the home directory. Unlike Path.expanduser, this accepts a name such as ~$book.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def make_directory(directory: Path) -> None:
    """Create `directory` if necessary, and require that it is writable."""
    with translate_write_errors(directory):
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if error.errno in DISK_FULL_ERRNOS | READ_ONLY_ERRNOS:
                raise
            raise InputError(
                f"Cannot use {directory} as a directory: {error.strerror}. Choose another path."
            ) from error
        if not os.access(directory, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def write_files_atomically(directory: Path, contents: Mapping[str, bytes], private: Collection[str] = ()) -> None:
    """Write `contents`, by file name, to `directory`, and replace no file until all new ones are on disk.

    A symlink is written through. Only the owner can read the files named in `private`; other files keep their mode.
    """
    replacements: list[tuple[Path, Path]] = []
    try:
        for name, content in contents.items():
            path = directory / name
            target = _resolve_symlink(path)
            with translate_write_errors(path):
                if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
                    path.write_bytes(content)
                    continue
                make_directory(target.parent)
                temporary_file = target.with_name(f".{target.name}.{uuid4().hex}.tmp")
                temporary_file.touch(_PRIVATE_MODE if name in private else _DEFAULT_MODE, exist_ok=False)
                replacements.append((temporary_file, target))
                with temporary_file.open("wb") as file:
                    if name not in private:
                        _copy_permissions(target, temporary_file)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for temporary_file, target in replacements:
            with translate_write_errors(target):
                temporary_file.replace(target)
    finally:
        for temporary_file, _ in replacements:
            temporary_file.unlink(missing_ok=True)


def write_report(
    directory: Path, contents: Mapping[str, bytes], auxiliary_names: Iterable[str] = (), private: Collection[str] = ()
) -> None:
    """Write the files of a report atomically under a lock, replacing report.json last.

    Args:
        directory: The output directory.
        contents: The content of each file, by name.
        auxiliary_names: The names of optional files. Those that are not in `contents` are stale, and are deleted.
        private: The names of the files that only the owner may read.
    """
    with lock_file(directory / "report"), translate_write_errors(directory):
        ordered_contents = dict(sorted(contents.items(), key=lambda item: item[0] == "report.json"))
        write_files_atomically(directory, ordered_contents, private)
        for name in {*contents, *auxiliary_names}:
            for temporary_file in directory.glob(f".{name}.*.tmp"):  # from an interrupted write
                temporary_file.unlink(missing_ok=True)
            if name not in contents:
                (directory / name).unlink(missing_ok=True)


@contextmanager
def lock_file(file: Path) -> Iterator[None]:
    """Hold an inter-process lock on `file`, which every symlink to it shares."""
    from filelock import FileLock  # slow to import, and `--help` imports this module

    target = _resolve_symlink(file)
    make_directory(target.parent)
    with ExitStack() as stack:
        with translate_write_errors(target.parent):
            stack.enter_context(FileLock(target.with_name(f".{target.name}.lock")))
        yield


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an OSError from writing to `path` as an error that names the cause and the fix."""
    try:
        yield
    except OSError as error:
        raise build_write_error(path, error) from error


def build_write_error(path: object, error: OSError) -> ModelAssayError:
    """Return the exception that explains `error`, which a write to `path` raised."""
    prefix = f"Cannot write to {path}"
    if error.errno in DISK_FULL_ERRNOS:
        return IncompleteError(f"{prefix}: the disk is full ({error.strerror}). Free some space or use another disk.")
    if error.errno in READ_ONLY_ERRNOS:
        return InputError(
            f"{prefix}: it is read-only ({error.strerror}). Grant write permission or choose another output directory."
        )
    return IncompleteError(f"{prefix}: {error.strerror}. Choose another output path.")


def _resolve_symlink(file: Path) -> Path:
    """Leave any other path unresolved, so that messages show it as the user wrote it."""
    return file.resolve() if file.is_symlink() else file


def _copy_permissions(source: Path, destination: Path) -> None:
    with suppress(OSError):  # `source` may not exist, and some file systems have no permissions
        shutil.copymode(source, destination)
        if hasattr(os, "chown"):
            os.chown(destination, -1, source.stat().st_gid)


def require_file(path: str | Path) -> Path:
    """Return `path` with ~ expanded, or raise InputError unless it is a non-empty regular file."""
    file = expand_user_path(path)
    try:
        mode = file.stat().st_mode
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise InputError(f"{file} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    if not S_ISREG(mode):
        raise InputError(f"{file} is not a file. Check the path.")
    if file.stat().st_size == 0:
        raise InputError(f"{file} is empty. Save it again.")
    return file


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest, in hexadecimal, of a file's content, or of a directory's file names and contents."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file() and file.suffix != ".pyc")
        listing = [(file.relative_to(path).as_posix(), compute_file_digest(file)) for file in files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
