"""Selecting the importer of a log by its content."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.core.files import require_file
from modelassay.core.registry import is_built_in, list_entry_points, load_plugin
from modelassay.experiments.importers.base import ENTRY_POINT_GROUP, Importer, LogSource
from modelassay.experiments.importers.parsing import is_json_document, read_json_file
from modelassay.experiments.results import CaseType, Results

_HEAD_BYTES = 65_536
_LOG_SUFFIXES = (".eval", ".json", ".jsonl")
"""The files that are considered in a directory."""


def import_log(path: Path, arm: str | None = None, case_type: CaseType | None = None) -> Results | None:
    """Import a log or a directory of one tool's logs.

    Args:
        path: The file or directory.
        arm: The name of the log's only arm, instead of the name in the log.
        case_type: The type of the cases.

    Returns:
        The results, or None if no importer recognizes a file.
    """
    importers: dict[str, Importer] = {}
    files = []
    try:
        for file in _list_candidate_files(path):
            if importer := _find_importer(file):
                importers[importer.tool_name] = importer
                files.append(file)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from error
    if not importers:
        return None
    if len(importers) > 1:
        raise InputError(f"{path} holds logs of {' and '.join(importers)}. Give a directory with one tool's logs.")
    (importer,) = importers.values()
    return importer.import_results(LogSource(path=path, files=files, arm=arm, case_type=case_type))


def _list_candidate_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _LOG_SUFFIXES and not file.name.startswith(".") and file.is_file()
    )


def _iter_importers() -> Iterator[Importer]:
    """Load each importer when it is reached. The built-in ones come first, so that no plugin takes over their logs."""
    names = sorted(list_entry_points(ENTRY_POINT_GROUP))
    for name in sorted(names, key=lambda name: not is_built_in(ENTRY_POINT_GROUP, name)):
        yield load_plugin(ENTRY_POINT_GROUP, name)


def _find_importer(file: Path) -> Importer | None:
    with require_file(file).open("rb") as stream:
        head = stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    for importer in _iter_importers():
        if importer.can_import(file, head):
            return importer
    if file.suffix.lower() == ".json" and is_json_document(head):
        keys = _read_top_level_keys(file)
        for importer in _iter_importers():
            if importer.document_keys and importer.document_keys <= keys:
                return importer
    return None


def _read_top_level_keys(file: Path) -> set[str]:
    with suppress(ValueError):  # the table reader reports invalid JSON
        return set(read_json_file(file))
    return set()
