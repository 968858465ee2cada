"""Identifying a data file's format by its magic bytes and, for text, by its suffix."""

import re
import zipfile
from pathlib import Path
from typing import Literal

from modelassay.core.errors import InputError

FileFormat = Literal["workbook", "parquet", "json", "delimited"]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_FORMAT_BY_SUFFIX: dict[str, FileFormat] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_ZIP_MAGIC = b"PK\x03\x04"
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_PARQUET_MAGIC = b"PAR1\x15"  # with the first byte of a page header, since PAR1 can be a column name
_UNSUPPORTED_FORMATS = {
    "a ZIP archive": re.compile(re.escape(_ZIP_MAGIC)),
    "compressed with bzip2": re.compile(rb"BZh\d1AY&SY"),
    "compressed with xz": re.compile(rb"\xfd7zXZ"),
    "compressed with Zstandard": re.compile(rb"\x28\xb5\x2f\xfd"),
    "an HTML or XML document": re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html|table)\b", re.IGNORECASE),
}


def detect_format(file: Path) -> FileFormat:
    """Return the format of `file`. Magic bytes take precedence, since exports often have the wrong suffix.

    Raises:
        InputError: `file` is an archive, a compression format or a markup language that is not supported.
    """
    with file.open("rb") as stream:
        head = stream.read(64)
    if head.startswith(_OLE_MAGIC) or (head.startswith(_ZIP_MAGIC) and _has_workbook_members(file)):
        return "workbook"
    if head.startswith(_PARQUET_MAGIC):
        return "parquet"
    for description, magic in _UNSUPPORTED_FORMATS.items():
        if magic.match(head):
            raise InputError(f"{file} is {description}. Extract the table and save it as CSV, .xlsx or Parquet.")
    return _FORMAT_BY_SUFFIX.get(Path(file.name.lower().removesuffix(".gz")).suffix, "delimited")


def _has_workbook_members(file: Path) -> bool:
    with zipfile.ZipFile(file) as archive:
        return any(name.lower().startswith("xl/") or name == "content.xml" for name in archive.namelist())
