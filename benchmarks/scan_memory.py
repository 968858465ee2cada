"""The peak memory of modelassay scan on archives of 2 GB, each of which contains a model."""

import json
import random
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

from scan_speed import measure_scan

ARCHIVE_SIZE, BLOCK_SIZE = 2**31, 2**20


def build_model_header(size):
    """Return the header of a safetensors file with `size` bytes of weights."""
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(header)) + header


def write_single_member_zip(path, prefix=b"", suffix=b""):
    rng = random.Random(0)
    with zipfile.ZipFile(path, "w") as archive, archive.open("member", "w", force_zip64=True) as member:
        member.write(prefix)
        for _ in range(ARCHIVE_SIZE // BLOCK_SIZE):
            member.write(rng.randbytes(BLOCK_SIZE))
        member.write(suffix)


def write_many_member_zip(path, member_count=50_000):
    rng = random.Random(0)
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(member_count):
            archive.writestr(f"files/{index}", rng.randbytes(ARCHIVE_SIZE // member_count))
        archive.writestr("model", build_model_header(8) + bytes(8))


def write_nested_archive(path):
    write_single_member_zip(inner_path := path.with_name("inner"), suffix=build_model_header(8) + bytes(8))
    with tarfile.open(path, "w:gz", compresslevel=0) as archive:
        archive.add(inner_path, "app.zip")
    inner_path.unlink()


def main():
    writers = {
        "a zip of one 2 GB model": lambda path: write_single_member_zip(path, prefix=build_model_header(ARCHIVE_SIZE)),
        "a zip of 50,000 files": write_many_member_zip,
        "a tar.gz of a zip of one 2 GB file": write_nested_archive,
    }
    for title, write in writers.items():
        with tempfile.TemporaryDirectory() as directory:
            write(path := Path(directory) / "archive")
            usage = measure_scan(path)
            resources = f"{usage.peak_mib:5.0f} MiB {usage.cpu_seconds:6.1f} s of CPU"
            print(f"{title:36} {resources}, exit status {usage.exit_status}", flush=True)


if __name__ == "__main__":
    main()
