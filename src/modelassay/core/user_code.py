"""Importing user-defined objects by reference, and finding their source files."""

import ast
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any, NamedTuple

from modelassay.core.errors import InputError
from modelassay.core.secrets import Secrets

_MAX_ERROR_LENGTH = 300


class _ParsedReference(NamedTuple):
    search_path: list[Path]
    module_name: str
    attribute_path: str


class UserCode:
    """Resolves references of the form "module:name" or "file.py:name".

    Args:
        directory: The base of relative file paths, which is also searched for modules before `sys.path`.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory.resolve()
        self._loaded_modules: set[str] = set()

    def load_function(self, reference: str) -> Callable[..., Any]:
        """Return the object that `reference` names, as `load_object` does, and require that it is callable."""
        function: Callable[..., Any] = self.load_object(reference)
        if not callable(function):
            raise InputError(f"{reference!r} is not a function: its type is {type(function).__name__}.")
        return function

    def load_object(self, reference: str) -> Any:
        """Import the module of `reference`, which runs its code, and return the named object.

        Raises:
            InputError: The reference is malformed, the import fails or the module has no such object.
        """
        parsed = self._parse_reference(reference)
        sys.path[:] = dict.fromkeys([*map(str, parsed.search_path), *sys.path])
        # Modules that an earlier run in this process imported may be stale.
        for module_name in _find_local_modules(parsed.search_path, parsed.module_name).keys() - self._loaded_modules:
            sys.modules.pop(module_name, None)
            self._loaded_modules.add(module_name)
        invalidate_caches()
        try:
            return reduce(getattr, parsed.attribute_path.split("."), import_module(parsed.module_name))
        except Exception as error:  # user code may raise anything
            cause = f"{type(error).__name__}: {Secrets().redact_secrets(str(error))[:_MAX_ERROR_LENGTH]}"
            raise InputError(f"Cannot load {reference!r} ({cause}). Check the file and the name.") from None

    def list_source_files(self, reference: str) -> list[Path]:
        """Return the file of `reference` and the local files that it imports; for an installed module, its file."""
        parsed = self._parse_reference(reference)
        if local_modules := _find_local_modules(parsed.search_path, parsed.module_name):
            return sorted(local_modules.values())
        installed_file = getattr(sys.modules.get(parsed.module_name), "__file__", None)
        return [Path(installed_file)] if installed_file else []

    def _parse_reference(self, reference: str) -> _ParsedReference:
        location, _, attribute_path = reference.rpartition(":")
        if not (location and attribute_path):
            raise InputError(f'{reference!r} does not name a function. Write it as "file.py:function".')
        if location.endswith(".py"):
            file = self._directory / location
            return _ParsedReference([file.parent.resolve(), self._directory], file.stem, attribute_path)
        return _ParsedReference([self._directory], location, attribute_path)


def _find_local_modules(search_path: Sequence[Path], root_module_name: str) -> dict[str, Path]:
    """Return, by name, the files of the root module, its parent packages and its transitive local imports."""
    files: dict[str, Path] = {}
    pending_names = [root_module_name]
    while pending_names:
        name = pending_names.pop()
        if not name or name in files:
            continue
        parent_name = name.rpartition(".")[0]
        pending_names.append(parent_name)
        if file := _find_module_file(search_path, name):
            files[name] = file
            pending_names += _list_imported_names(file, package=name if file.name == "__init__.py" else parent_name)
    return files


def _find_module_file(search_path: Sequence[Path], module_name: str) -> Path | None:
    for directory in search_path:
        stem = directory.joinpath(*module_name.split("."))
        for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if file.is_file():
                return file
    return None


def _list_imported_names(file: Path, package: str) -> list[str]:
    """Return the absolute dotted names that `file` imports. Relative imports are resolved against `package`."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:
        return []  # the import reports the error with its location
    package_parts = package.split(".")
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package_parts[: len(package_parts) - node.level + 1] if node.level else []
            names += [".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names]
    return names
