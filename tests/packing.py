"""Builders of container files, and other helpers for the scanner's tests.

Each `pack_*` function takes a mapping of member names to their bytes.
"""

import hashlib
import io
import json
import sqlite3
import struct
import tarfile
import zipfile
import zlib
from contextlib import closing

import numpy as np


def generate_noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def generate_weights():
    return np.random.default_rng(0).normal(0, 0.05, 200_000)


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def summarize_findings(result):
    return [(finding.path, finding.format, finding.status) for finding in result.findings]


def list_digests(result):
    return [finding.digest for finding in result.findings]


def pack_zip(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def pack_tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def pack_asar(files):
    root_entries, offset = {}, 0
    for path, content in files.items():
        *directories, name = path.split("/")
        entries = root_entries
        for directory in directories:
            entries = entries.setdefault(directory, {"files": {}})["files"]
        entries[name] = {"size": len(content), "offset": str(offset)}
        offset += len(content)
    header = json.dumps({"files": root_entries}, separators=(",", ":")).encode()
    padded_header = header + bytes(-len(header) % 4)
    sizes = struct.pack("<4I", 4, len(padded_header) + 8, len(padded_header) + 4, len(header))
    return sizes + padded_header + b"".join(files.values())


def pack_pyinstaller(files):
    data = table = b""
    for name, content in files.items():
        compressed, encoded_name = zlib.compress(content), name.encode() + b"\0"
        table += struct.pack(">4IBc", 18 + len(encoded_name), len(data), len(compressed), len(content), 1, b"x")
        table += encoded_name
        data += compressed
    cookie = struct.pack(
        ">8s4I64s", b"MEI\014\013\012\013\016", len(data + table) + 88, len(data), len(table), 311, b""
    )
    return b"\x7fELF" + generate_noise(500) + data + table + cookie + generate_noise(300)


def build_wasm(segments_by_address):
    def encode_leb128(value):
        return bytes([*(value >> shift & 0x7F | 0x80 for shift in (0, 7, 14)), value >> 21])

    section = encode_leb128(len(segments_by_address))
    for address, content in segments_by_address.items():
        section += b"\0\x41" + encode_leb128(address) + b"\x0b" + encode_leb128(len(content)) + content
    return b"\0asm\1\0\0\0\x0b" + encode_leb128(len(section)) + section


def build_sqlite(values):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("PRAGMA page_size = 512; CREATE TABLE t (number, content)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", enumerate(values))
        return connection.serialize()
