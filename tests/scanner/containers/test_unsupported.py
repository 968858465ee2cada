"""Containers that the scanner recognizes but cannot open."""

import struct
import zlib

import pytest
from packing import generate_noise


@pytest.mark.parametrize(
    "content",
    [
        b"7z\xbc\xaf\x27\x1c" + generate_noise(99),
        b"\x04\x22\x4d\x18" + generate_noise(99),
        b"version https://git-lfs.github.com/spec/v1\n",
        b"\xcf\xfa\xed\xfe" + struct.pack("<12xI12x5I", 1, 0x2C, 24, 0, 0, 1),
        b"\x7fELF\0pyi-runtime-tmpdir\0" + bytes(2**21),
    ],
    ids=["7z", "lz4", "lfs", "app store", "truncated bootloader"],
)
def test_unsupported_container_is_incomplete(content, scan_files):
    assert scan_files(content).verdict == "incomplete"


def test_self_extractor_and_empty_archives_are_not_inspected(scan_files):
    header = bytes(range(20))
    prefix = b"MZ" + bytes(99) + b"7z\xbc\xaf\x27\x1c\0\4"
    files = {"dist/setup": prefix + zlib.crc32(header).to_bytes(4, "little") + header, "dist/lib": prefix + bytes(24)}
    result = scan_files(
        files | {"dist/a.apk": b"", "dist/b.apk": bytes(9999), "dist/c.tar": bytes(9999), "dist/d.py": b""}
    )
    assert [entry.path for entry in result.not_inspected] == ["dist/a.apk", "dist/b.apk", "dist/setup!/archive@101"]
