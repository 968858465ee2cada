"""Base64 text and escaped string literals."""

import base64
import json
import string
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packing import compute_sha256, list_digests, pack_tar

from modelassay.scanner.blob import Blob
from modelassay.scanner.containers.base64_text import iter_base64_runs
from modelassay.scanner.containers.string_literals import read_string_literal


@pytest.mark.parametrize(
    "build_script",
    [
        lambda text: f'fetch("data:application/octet-stream;base64,{text}")',
        lambda text: f"m='{text.replace('+', '-').replace('/', '_').rstrip('=')}';",
        lambda text: "m = '''\n" + textwrap.fill(text, 76, break_on_hyphens=False) + "\n'''",
        lambda text: json.dumps({"m": textwrap.fill(text, 64)}).replace("/", r"\/"),
        lambda text: json.dumps({"m": text}).replace("+", r"\u002B").replace("=", r"\u003d"),
        lambda text: f"m = {json.dumps(textwrap.wrap(text, 100))}.join('')",
        lambda text: "".join(f'm += "{line}";\n' for line in textwrap.wrap(text, 101)),
        lambda text: "m = " + " +\n  ".join(map(repr, textwrap.wrap(text, 101))),
    ],
)
def test_model_is_found_in_base64(build_script, onnx_model, scan_files):
    (finding,) = scan_files(build_script(base64.b64encode(onnx_model).decode()).encode()).findings
    assert finding.path.startswith("app!/base64@")
    assert finding.digest == compute_sha256(onnx_model)


@pytest.mark.parametrize("prefix", [b"a", b"ab", b"abc"])
def test_padded_base64_is_aligned_after_unrelated_characters(prefix, onnx_model, scan_files):
    text = base64.b64encode(onnx_model + bytes(3 + (1 - len(onnx_model)) % 3))
    assert list_digests(scan_files(prefix + text)) == [compute_sha256(onnx_model)]


def test_truncated_base64_model_cannot_be_allowed(onnx_model, scan_files):
    script = b"a('%s');b('%s')" % (base64.b64encode(onnx_model[:300]), base64.b64encode(onnx_model[300:]))
    assert scan_files(script, allow={scan_files(script).findings[0].digest: "It is public"}).verdict == "found"


def test_truncated_base64_model_in_a_deleted_layer_cannot_be_allowed(onnx_model, scan_files):
    script = b"a('%s');b('%s')" % (base64.b64encode(onnx_model[:300]), base64.b64encode(onnx_model[300:]))
    image = pack_tar({"layer0": pack_tar({"srv/app.js": script}), "layer1": pack_tar({".wh.srv": b""})})
    (finding,) = scan_files(image).findings
    assert "deletes this path" in finding.note
    assert scan_files(image, allow={finding.digest: "public"}).verdict == "found"


@given(st.binary(min_size=80), st.sampled_from([base64.b64encode, base64.encodebytes]))
def test_base64_run_decodes_to_the_original_bytes(content, encode):
    ((_, member),) = iter_base64_runs(Blob.from_bytes(b'x="' + encode(b"\x08\x07\x12" + content) + b'";'))
    assert b"".join(member.content) == b"\x08\x07\x12" + content


@pytest.mark.parametrize("quote", [json.dumps, repr])
@pytest.mark.parametrize("name", ["lightgbm.txt", "xgboost.json"])
def test_booster_is_found_in_a_string_literal(name, quote, sample_directory, scan_files):
    content = (sample_directory / name).read_bytes()
    findings = scan_files(f"model = {quote(content.decode())}".encode()).findings
    assert [finding.digest for finding in findings] == [compute_sha256(content)]


@given(st.text(string.ascii_letters + "\"'\\\n\t", max_size=600), st.sampled_from([json.dumps, repr]), st.binary())
def test_string_literal_is_unescaped(text, quote, suffix):
    member = next(read_string_literal(Blob.from_bytes(quote(text).encode() + suffix)))
    assert b"".join(member.content) == text.encode()
