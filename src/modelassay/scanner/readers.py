"""The interface between the file scanner and the readers of containers and model formats."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import NamedTuple

from modelassay.scanner.blob import Blob, require_format
from modelassay.scanner.findings import ModelFormat

CORRUPT_MODEL_WARNING = "The file starts as a valid model, but is corrupt after that."

_MAX_TENSOR_RANK = 64
_MAX_ELEMENT_COUNT = 2**48


class Span(NamedTuple):
    """A half-open byte range. A reader yields one for bytes that it has covered, which are not searched again."""

    start: int
    end: int

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self.end - self.start


@dataclass(frozen=True)
class ShardSpec:
    """Describes the files in which a model stores its weights."""

    prefixes: tuple[str, ...]
    """Prefixes of their paths, relative to the model's directory. `{stem}` is the model's name without its suffix."""
    _: KW_ONLY
    total_size: int | None = None
    """In bytes, if the model declares it."""
    is_required: bool = True
    """Whether the model is incomplete without them."""
    report_if_missing: bool = True
    """Whether the model is still a finding if they are not found."""


@dataclass(frozen=True)
class ParsedModel:
    """A model at the start of a blob."""

    format: ModelFormat
    size: int
    """In bytes. A size greater than the blob's means that the model is truncated."""
    _: KW_ONLY
    tensor_count: int | None = None
    parameter_count: int | None = None
    shards: ShardSpec | None = None
    warning: str | None = None
    """Why the model is only suspected."""

    @staticmethod
    def from_tensors(model_format: ModelFormat, size: int, element_counts: list[int]) -> ParsedModel:
        """Return a model with one tensor for each of `element_counts`."""
        return ParsedModel(model_format, size, tensor_count=len(element_counts), parameter_count=sum(element_counts))

    @staticmethod
    def from_truncated_blob(model_format: ModelFormat, blob: Blob) -> ParsedModel:
        """Return a model of unknown size that extends past the end of `blob`."""
        return ParsedModel(model_format, blob.size + 1)


@dataclass(frozen=True)
class Member:
    """A file in a container."""

    name: str
    """Empty for the content of a compressed file."""
    content: Blob | Iterator[bytes]
    """A range of the container, or chunks. The iterator raises `FormatError` where the data is corrupt."""
    _: KW_ONLY
    declared_size: int = 0
    """The decompressed size according to the container, if it states one."""


@dataclass(frozen=True)
class SkippedEntry:
    """A container or a member that cannot be read."""

    reason: str
    _: KW_ONLY
    member_name: str = ""
    """Empty for the container itself."""


type ReaderItem = ParsedModel | Member | Span | SkippedEntry
type Reader = Callable[[Blob], ParsedModel | Iterator[ReaderItem]]
"""Parses the start of a blob, and raises `FormatError` for any other format.

Each `Member` is consumed before the iterator resumes, so a reader can then yield the span that the member used.
"""


@dataclass(frozen=True)
class Signature:
    """A reader, and the magic bytes that give the candidate offsets at which to try it."""

    reader: Reader
    _: KW_ONLY
    magics: tuple[bytes, ...] = ()
    """Each has at least three bytes. Without any, the reader is tried only at the start of each file."""
    magic_offsets: Iterable[int] | Callable[[bytes], Iterable[int]] = (0,)
    """The possible offsets of the magic bytes in the format, or a function of the preceding bytes that gives them."""


def count_elements(shape: Iterable[int]) -> int:
    """Return the number of elements of a tensor. Raise `FormatError` for an implausible shape."""
    dimensions = list(shape)
    require_format(len(dimensions) <= _MAX_TENSOR_RANK and all(dimension >= 0 for dimension in dimensions))
    element_count = prod(dimensions)
    require_format(element_count < _MAX_ELEMENT_COUNT)
    return element_count
