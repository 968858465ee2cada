"""An on-disk cache of arrays, keyed by a digest of all their inputs."""

import hashlib
import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay._version import __version__
from modelassay.core.arrays import Floats
from modelassay.core.files import write_files_atomically


def compute_digest(*parts: str | bytes) -> str:
    """Return a SHA-256 digest, in hexadecimal, of `parts` and the modelassay version."""
    digest = hashlib.sha256(__version__.encode())
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()


@dataclass(frozen=True)
class Cache:
    """A directory of cached arrays. Entries contain per-record scores, so only their owner can read them."""

    directory: Path | None = None
    """None disables caching."""

    def get(self, key: str) -> Floats | None:
        """Return the array stored under `key`; None if it is missing or corrupt."""
        if self.directory is None:
            return None
        try:
            with np.load(self.directory / f"{key}.npz", allow_pickle=False) as archive:
                return np.asarray(archive["values"])
        except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
            return None  # the archive's checksum detects corruption

    def put(self, key: str, values: NDArray[Any]) -> None:
        """Store `values` under `key` atomically."""
        if self.directory is not None:
            content = io.BytesIO()
            np.savez(content, values=values)
            name = f"{key}.npz"
            write_files_atomically(self.directory, {name: content.getvalue()}, private=[name])
            with suppress(OSError):  # not the owner, or a file system without permissions
                self.directory.chmod(0o700)  # also protects any entry with a wider mode
