"""The shape of one input record, as a model declares it."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class InputShape(NamedTuple):
    """A capability, from which image files get their size and layout. A size is None if the model accepts any."""

    sizes: tuple[int | None, ...]

    @classmethod
    def from_dimensions(cls, dimensions: Iterable[object]) -> Self:
        """Return the shape for a tensor's dimensions after the batch axis, where a non-integer is dynamic."""
        return cls(tuple(size if isinstance(size, int) else None for size in dimensions))
