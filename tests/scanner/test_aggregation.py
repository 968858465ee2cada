"""Merging models with their shards, and notes on deleted image layers."""

import gzip
import shutil
import zipfile
from typing import NamedTuple

import pytest
from packing import pack_tar

import modelassay


class Expected(NamedTuple):
    format: str
    shard_path: str


SHARDED_SAMPLES = {
    "saved": Expected("savedmodel", "variables/variables.data-00000-of-00001"),
    "checkpoint": Expected("tf-checkpoint", "step.data-00000-of-00001"),
    "external": Expected("onnx", "tensors"),
    "tfjs": Expected("tfjs", "group1-shard1of1.bin"),
    "ncnn": Expected("ncnn", "net.bin"),
    "openvino": Expected("openvino", "net.bin"),
    "paddle": Expected("paddle", "model.pdiparams"),
    "old_paddle": Expected("paddle", "model.pdiparams"),
}


@pytest.mark.parametrize("name", SHARDED_SAMPLES)
def test_model_and_shards_are_one_finding_whose_digest_covers_the_weights(name, sample_directory, tmp_path):
    expected_format, shard_path = SHARDED_SAMPLES[name]
    directory = shutil.copytree(sample_directory / name, tmp_path / name)
    (finding,) = modelassay.scan(directory).findings
    assert (finding.format, finding.status) == (expected_format, "recoverable")
    assert str(directory / shard_path) in finding.parts
    (directory / shard_path).write_bytes((directory / shard_path).read_bytes()[:-1] + b"\x7f")
    assert modelassay.scan(directory, allow={finding.digest: "public"}).verdict == "found"


def test_model_without_its_weights_is_suspected(sample_directory):
    result = modelassay.scan(sample_directory / "tfjs" / "model.json", sample_directory / "external" / "model.onnx")
    assert [(finding.status, "weights were not found" in finding.note) for finding in result.findings] == [
        ("suspected", True)
    ] * 2


def test_numbered_shards_are_one_finding(sample_directory, scan_files):
    shard = (sample_directory / "model.safetensors").read_bytes()
    result = scan_files(
        {f"{directory}/model-0000{index}-of-00002.safetensors": shard for directory in "ab" for index in (1, 2)}
    )
    assert [(finding.path[0], finding.parameters, len(finding.parts)) for finding in result.findings] == [
        ("a", 800, 1),
        ("b", 800, 1),
    ]


def test_unpacked_skops_archive_is_one_finding(sample_directory, tmp_path):
    with zipfile.ZipFile(sample_directory / "model.skops") as archive:
        archive.extractall(tmp_path)
        (finding,) = modelassay.scan(tmp_path).findings
        assert (finding.format, len(finding.parts)) == ("skops", len(archive.namelist()) - 1)


def test_model_deleted_by_a_later_image_layer_has_a_note(onnx_model, scan_files):
    layers = [pack_tar({"srv/old/m": onnx_model, "srv/current": onnx_model}), pack_tar({"srv/.wh.old": b""})]
    image = pack_tar({f"blobs/sha256/{index}": gzip.compress(layer) for index, layer in enumerate(layers)})
    is_deleted = {
        finding.path.removeprefix("app!/blobs/sha256/0!/"): "deletes" in str(finding.note)
        for finding in scan_files(image).findings
    }
    assert is_deleted == {"srv/current": False, "srv/old/m": True}
