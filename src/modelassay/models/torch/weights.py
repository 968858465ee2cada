"""The learned parameters of a module."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from torch import nn


@dataclass(frozen=True)
class ModuleWeights:
    """The `WeightSource` for `module`."""

    module: nn.Module

    def iter_weight_arrays(self) -> Iterator[NDArray[Any]]:
        """Yield each parameter in double precision."""
        return (parameter.detach().cpu().double().numpy() for parameter in self.module.parameters())

    def list_byte_markers(self) -> list[bytes]:
        """Return no markers, since every format stores a module's weights in binary."""
        return []
