"""The protocol of an importer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from modelassay.core.errors import InputError
from modelassay.experiments.results import CaseType, Results

ENTRY_POINT_GROUP = "modelassay.importers"


@dataclass(frozen=True, kw_only=True)
class LogSource:
    """One argument of `modelassay compare`: `PATH`, `ARM=PATH` or `ARM:KIND=PATH`."""

    path: Path
    """The file or directory that the user named."""
    files: Sequence[Path]
    """The files at or under `path` that the importer recognized, in sorted order."""
    arm: str | None = None
    """The user's name for the log's only arm."""
    case_type: CaseType | None = None
    """The type of the cases, if the user gave one."""

    def require_single_file(self, tool_name: str) -> Path:
        """Return `path`, or raise InputError if it is a directory."""
        if self.path.is_dir():
            raise InputError(f"{self.path} is a directory of {tool_name} logs. Name each file instead.")
        return self.path


class Importer(Protocol):
    """Converts one tool's logs to results. It is constructed without arguments."""

    @property
    def tool_name(self) -> str:
        """The tool's name, for messages and reports."""

    @property
    def document_keys(self) -> frozenset[str]:
        """The top-level keys that identify a `.json` log if no importer recognizes its head; empty for none.

        A log that was saved again may have its keys in another order.
        """

    def can_import(self, file: Path, head: bytes) -> bool:
        """Return whether the tool wrote `file`, without reading it.

        Args:
            file: The candidate file.
            head: Its first 64 KiB, without a byte order mark or leading whitespace.

        Raises:
            InputError: The file is the tool's, but is not usable.
        """

    def import_results(self, source: LogSource) -> Results:
        """Return one row for each case, arm and repeat. The results hold no prompt, reply or tool's error message.

        Raises:
            InputError: A log is damaged or inconsistent. The message names the file, and does not quote it.
        """
