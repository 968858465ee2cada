"""Reading the MLmodel file of an MLflow model directory, without importing mlflow."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from modelassay.core.errors import InputError, format_exception

MANIFEST_NAME = "MLmodel"


@dataclass(frozen=True)
class Manifest:
    """The content of an MLmodel file.

    Attributes:
        directory: The model's directory.
        flavors: The configuration of each flavor, by name.
        column_types: The signature's type of each input column, by name; empty unless all inputs are named columns.
    """

    directory: Path
    flavors: Mapping[str, Mapping[str, Any]]
    column_types: Mapping[str, str]

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the MLmodel file in `directory`; raise InputError if it is malformed."""
        file = directory / MANIFEST_NAME
        try:
            content = yaml.safe_load(file.read_bytes())
            flavors = {name: dict(flavor) for name, flavor in content["flavors"].items()}
            return cls(directory, flavors, parse_column_types((content.get("signature") or {}).get("inputs")))
        except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{file} is not a valid MLmodel file ({format_exception(error)}). Save the model again."
            ) from error

    def resolve_path(self, relative_path: object) -> Path:
        """Return the path that the MLmodel file names; raise InputError unless it exists inside `directory`."""
        path = self.directory / str(relative_path)
        if not path.resolve().is_relative_to(self.directory.resolve()):
            raise InputError(
                f"{self.directory / MANIFEST_NAME} refers to {str(relative_path)!r}, which is outside its directory. "
                "Copy the model's files into the directory, without symbolic links."
            )
        if not path.exists():
            raise InputError(f"{path} does not exist, but {MANIFEST_NAME} refers to it. Copy the whole directory.")
        return path


def parse_column_types(signature_inputs: str | None) -> dict[str, str]:
    """Return `Manifest.column_types` for the JSON text of a signature's inputs."""
    inputs = json.loads(signature_inputs or "[]")
    if not all(isinstance(column.get("name"), str) and column["type"] != "tensor" for column in inputs):
        return {}
    return {column["name"]: column["type"] for column in inputs}
