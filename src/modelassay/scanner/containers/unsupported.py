"""Recognized containers that the scanner cannot open. They are reported as not inspected."""

import zlib
from collections.abc import Iterator
from contextlib import suppress

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.readers import ReaderItem, Signature, SkippedEntry

_MACH_O_64_MAGIC = b"\xcf\xfa\xed\xfe"
EXECUTABLE_MAGICS = (b"\x7fELF", b"MZ", _MACH_O_64_MAGIC, b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0")

_MACH_O_HEADER_SIZE = 32
_MAX_LOAD_COMMAND_COUNT = 1000
_LC_ENCRYPTION_INFO_64 = 0x2C
_SEVEN_ZIP_MAGIC = b"7z\xbc\xaf\x27\x1c"

_DESCRIPTIONS_BY_MAGIC = {
    _SEVEN_ZIP_MAGIC: "a 7-Zip archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"MSCF\0\0\0\0": "a Windows cabinet archive",
    b"xar!\0\x1c": "a macOS installer",
    b"pbzx": "a macOS installer's payload",
    b"bvx2": "compressed with LZFSE",
    b"AA01": "an Apple archive",
    b"hsqs": "a SquashFS image",
    b"\x04\x22\x4d\x18": "compressed with LZ4",
    b"\x89LZO\0": "compressed with LZO",
    b"LZIP\1": "compressed with lzip",
    b"\x1f\x9d\x90": "compressed with LZW",
    b"\xff\x06\0\0sNaPpY": "compressed with Snappy",
    b"UnityFS\0": "a Unity bundle",
    b"QFI\xfb": "a disk image",
    b"ZF0x": "an old compressed joblib file",
    b"PK\7\x08PK\3\4": "part of a split zip",
}
_ARCHIVE_SUFFIXES = (
    ".zip",
    ".apk",
    ".aab",
    ".aar",
    ".ipa",
    ".jar",
    ".whl",
    ".asar",
    ".tar",
    ".tgz",
    ".gz",
    ".bz2",
    ".xz",
    ".zst",
)
_INSTALLERS_BY_MARKER = {
    b"\xef\xbe\xad\xdeNullsoftInst": "an NSIS installer",
    b"Inno Setup Setup Data (": "an Inno installer",
}


def get_unsupported_reason(blob: Blob, path: str) -> str | None:
    """Return why the file cannot be inspected, with the suggested fix, or None if its type is not a known problem."""
    header = blob.read_up_to(0, 1024)
    if header.startswith(b"version https://git-lfs"):
        return "The file is a Git LFS pointer. Download the file that it points to."
    if header.startswith(_MACH_O_64_MAGIC) and _is_encrypted_mach_o(blob):
        return "The executable is encrypted by the App Store. Scan the build that was uploaded."
    description = _describe_unsupported_container(blob, header, path)
    return _format_reason(description) if description else None


def should_be_archive(blob: Blob, path: str) -> bool:
    """Return whether `path` has an archive's extension. An empty zip or tar is exempt, because it hides nothing."""
    is_empty = blob.has_prefix(b"PK\5\6") or (path.lower().endswith(".tar") and not any(blob.read_up_to(0, 2**16)))
    return path.lower().endswith(_ARCHIVE_SUFFIXES) and not is_empty


def read_embedded_7z(blob: Blob) -> Iterator[ReaderItem]:
    """Report a 7-Zip archive inside another file, such as a self-extractor.

    The header's checksum distinguishes an archive from a library's copy of the magic bytes.
    """
    checksum, header = blob.read_struct("<8xI20s", 0)
    require_format(not blob.is_whole_file and zlib.crc32(header) == checksum)
    yield SkippedEntry(_format_reason(_DESCRIPTIONS_BY_MAGIC[_SEVEN_ZIP_MAGIC]))


def _format_reason(description: str) -> str:
    return f"The file is {description}, which the scanner cannot open. Unpack it and scan the result."


def _describe_unsupported_container(blob: Blob, header: bytes, path: str) -> str | None:
    if header.startswith(tuple(_DESCRIPTIONS_BY_MAGIC)):
        return next(description for magic, description in _DESCRIPTIONS_BY_MAGIC.items() if header.startswith(magic))
    if path.endswith(".br"):  # Brotli has no magic bytes
        return "compressed with Brotli"
    if path.endswith(".msi") and header.startswith(b"\xd0\xcf\x11\xe0"):
        return "a Windows installer"
    if blob.has_prefix(b"koly\0\0\0\4", blob.size - 512):
        return "a disk image"
    if not header.startswith(EXECUTABLE_MAGICS):
        return None
    if b"UPX!" in header:
        return "packed with UPX"
    if header[8:11] == b"AI\2":
        return "an AppImage"
    if header.startswith(b"MZ"):
        content = blob.read_up_to(0, 2**22)
        return next((description for marker, description in _INSTALLERS_BY_MARKER.items() if marker in content), None)
    return None


def _is_encrypted_mach_o(blob: Blob) -> bool:
    offset = _MACH_O_HEADER_SIZE
    with suppress(FormatError):
        for _ in range(min(blob.read_integer("<I", 16), _MAX_LOAD_COMMAND_COUNT)):
            command, command_size = blob.read_struct("<2I", offset)
            if command == _LC_ENCRYPTION_INFO_64:
                return blob.read_integer("<I", offset + 16) != 0  # cryptid
            offset += command_size
    return False


SIGNATURES = [Signature(read_embedded_7z, magics=(_SEVEN_ZIP_MAGIC,))]
