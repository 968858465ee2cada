"""The artifacts check's settings."""

from collections.abc import Mapping
from pathlib import Path

from modelassay.core.frozen import FrozenModel


class ArtifactsConfig(FrozenModel):
    """The settings that the artifacts check takes from the top level of a plan."""

    paths: tuple[Path, ...]
    """The files and directories that are distributed to clients: `artifacts`."""
    allowed_models: Mapping[str, str] = {}
    """The reason why each allowed model is public, by its digest: `allowed_models`."""
