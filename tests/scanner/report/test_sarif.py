"""The SARIF report."""

import json
from pathlib import Path

from packing import pack_zip

import modelassay


def get_sarif_run(*paths, **options):
    return json.loads(modelassay.scan(*paths, **options).to_sarif())["runs"][0]


def test_sarif_has_the_fields_that_github_requires(apk_model_digest, tmp_path):
    run = get_sarif_run(tmp_path / "app.apk", tmp_path / "truncated.zip")
    assert run["invocations"] == [{"executionSuccessful": True}]
    for rule in run["tool"]["driver"]["rules"]:
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription", "help"))
    locations = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [location["artifactLocation"]["uri"] for location in locations] == ["app.apk", "truncated.zip"]
    for location in locations:
        assert location["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}


def test_fingerprints_are_distinct_and_stable_across_builds(apk_model_digest, onnx_model):
    def get_fingerprints(members):
        Path("app.apk").write_bytes(pack_zip(members))
        results = get_sarif_run("app.apk")["results"]
        return {result["partialFingerprints"]["primaryLocationLineHash"] for result in results}

    fingerprints = get_fingerprints({"a": onnx_model, "b": onnx_model, "c": b"Rar!\x1a\x07", "d": b"Rar!\x1a\x07"})
    assert len(fingerprints) == 4
    assert get_fingerprints({"moved": bytes(99) + onnx_model, "d": b"Rar!\x1a\x07"}) < fingerprints


def test_allowed_model_is_not_a_sarif_result(apk_model_digest):
    run = get_sarif_run("app.apk", allow={apk_model_digest: "published"})
    assert (run["results"], run["properties"]["allowedFindings"][0]["allowed_because"]) == ([], "published")
