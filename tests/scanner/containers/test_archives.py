"""Zip, tar, asar and PyInstaller archives, and compressed streams."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packing import generate_noise, pack_asar, pack_pyinstaller, pack_tar, pack_zip, summarize_findings

from modelassay.scanner.blob import Blob
from modelassay.scanner.containers.compression import DecompressionStream

PACKERS = {
    "stored zip": lambda files: pack_zip(files, zipfile.ZIP_STORED),
    "zip": pack_zip,
    "bzip2 zip": lambda files: pack_zip(files, zipfile.ZIP_BZIP2),
    "lzma zip": lambda files: pack_zip(files, zipfile.ZIP_LZMA),
    "tar": pack_tar,
    "tar.gz": lambda files: gzip.compress(pack_tar(files)),
    "tar.bz2": lambda files: bz2.compress(pack_tar(files)),
    "tar.xz": lambda files: lzma.compress(pack_tar(files)),
    "tar.zst": lambda files: zstd.compress(pack_tar(files), options={zstd.CompressionParameter.checksum_flag: 1}),
    "two streams": lambda files: gzip.compress(pack_tar(files)[:900]) + gzip.compress(pack_tar(files)[900:]),
    "asar": pack_asar,
    "pyinstaller": pack_pyinstaller,
}

TEXT_FILES = {"a.txt": generate_noise(9000).hex().encode(), "b.txt": generate_noise(9000, 1).hex().encode()}


@pytest.mark.parametrize("container_type", PACKERS)
def test_model_is_found_in_a_nested_container(container_type, onnx_model, scan_files):
    pack = PACKERS[container_type]
    result = scan_files(pack({"read.me": b"hello", "lib/inner": pack({"assets/m": onnx_model})}))
    assert (summarize_findings(result), result.not_inspected) == (
        [("app!/lib/inner!/assets/m", "onnx", "recoverable")],
        [],
    )


@pytest.mark.parametrize("container_type", sorted(PACKERS.keys() - {"pyinstaller"}))
@pytest.mark.parametrize("retained_fraction", [0.02, 0.5, 0.8])
def test_truncated_container_is_incomplete(container_type, retained_fraction, scan_files):
    content = PACKERS[container_type](TEXT_FILES)
    assert scan_files(content).verdict == "clean"
    result = scan_files(content[: int(len(content) * retained_fraction)])
    assert result.verdict == "incomplete"
    assert re.search("truncated|corrupt", result.not_inspected[0].reason)


@pytest.mark.parametrize("container_type", sorted(PACKERS.keys() - {"tar", "asar"}))
def test_corrupt_container_is_incomplete(container_type, scan_files):
    content = bytearray(PACKERS[container_type](TEXT_FILES))
    content[len(content) // 3] ^= 0xFF
    assert scan_files(bytes(content)).verdict == "incomplete"


def test_archive_with_corrupt_magic_bytes_is_incomplete(scan_files):
    assert scan_files({"app.apk": b"XX" + pack_zip({"a": b"text" * 20})[2:]}).verdict == "incomplete"
    valid_archives = {"all/a.zip": pack_zip({}), "all/b.tar": pack_tar({}), "all/c.gz": gzip.compress(b"some text")}
    assert scan_files(valid_archives).verdict == "clean"


def test_model_after_a_corrupt_tar_header_is_found(onnx_model, scan_files):
    content = bytearray(pack_tar({"a": b"x", "b": b"y", "m": onnx_model}))
    content[1024] ^= 0xFF
    result = scan_files(bytes(content))
    assert ([finding.format for finding in result.findings], len(result.not_inspected)) == (["onnx"], 1)


def test_members_of_a_zip_without_a_central_directory_are_recovered(onnx_model, scan_files):
    result = scan_files(pack_zip({"a": b"x" * 99, "m": onnx_model})[:-30])
    assert (summarize_findings(result), len(result.not_inspected)) == ([("app!/m", "onnx", "recoverable")], 1)


@pytest.mark.parametrize("container_type", ["zip", "tar", "tar.gz", "asar"])
def test_bytes_around_a_container_are_searched(container_type, onnx_model, scan_files):
    pack = PACKERS[container_type]
    assert len(scan_files(pack(TEXT_FILES) + onnx_model).findings) == 1
    assert len(scan_files(pack({"m": onnx_model}) + pack({"m": onnx_model})).findings) == 2
    (finding,) = scan_files(b"#!/bin/sh\n" + generate_noise(90) + pack({"m": onnx_model}) + generate_noise(50)).findings
    assert finding.path == "app!/archive@100!/m"


def test_encrypted_zip_member_is_not_inspected(scan_files):
    content = bytearray(pack_zip({"secret": b"x" * 50}))
    content[content.rfind(b"PK\1\2") + 8] |= 1
    assert [(entry.path, "encrypted" in entry.reason) for entry in scan_files(bytes(content)).not_inspected] == [
        ("app!/secret", True)
    ]


def test_member_names_are_never_written_to_disk(onnx_model, scan_files, tmp_path):
    assert len(scan_files(pack_tar({"../escaped": onnx_model, str(tmp_path / "absolute"): onnx_model})).findings) == 2
    assert ([path.name for path in tmp_path.iterdir()], (tmp_path.parent / "escaped").exists()) == (["app"], False)


@given(st.binary(min_size=1), st.sampled_from([1, 2**17]), st.binary())
def test_decompression_stream_yields_the_content_and_its_end_offset(pattern, repeat_count, suffix):
    compressed = zlib.compress(content := pattern[:16] * repeat_count, 1)
    stream = DecompressionStream(Blob.from_bytes(compressed + suffix), "zlib")
    assert (b"".join(stream) == content, stream.end) == (True, len(compressed))
