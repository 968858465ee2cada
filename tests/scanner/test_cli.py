"""The `scan` command."""

import json
from pathlib import Path

import jsonschema
import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("arguments", "status", "headline"),
    [
        ("clean.zip", 0, "No model was found."),
        ("app.apk", 1, "Found 1 recoverable model."),
        ("truncated.zip clean.zip", 3, "Not clean: 1 item could not be inspected. The rest contains no model."),
        ("app.apk truncated.zip", 1, "Found 1 recoverable model. Also, 1 item could not be inspected."),
        ("app.apk --allow {}=public", 0, "No model was found except 1 allowed."),
        ("app.apk truncated.zip --allow {}=public", 3, "Not clean: 1 item could not be inspected."),
    ],
)
def test_exit_status_and_headline_match_the_verdict(arguments, status, headline, apk_model_digest, cli):
    process = cli("scan " + arguments.format(apk_model_digest))
    assert (process.status, process.out[: len(headline)]) == (status, headline)
    assert "cannot show that a model is unusable outside its runtime" in process.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "does not exist"),
        ("empty", "contains no files"),
        ("app.apk --allow abc=public", "not a SHA-256 digest"),
        ("app.apk --allow {}", "has no reason"),
        ("app.apk --max-depth 0", "max_depth=0 is invalid. Set max_depth (--max-depth) to an integer above 0"),
        ("app.apk --json --sarif", "Choose --json or --sarif"),
        ("app.apk --out clean.zip", "Cannot use clean.zip as a"),
    ],
)
def test_invalid_input_exits_with_status_2(arguments, message, apk_model_digest, cli):
    Path("empty").mkdir()
    process = cli("scan " + arguments.format(apk_model_digest))
    assert (process.status, process.out, message in process.err) == (2, "", True)


def test_json_output_matches_the_schema_and_the_saved_report(apk_model_digest, cli):
    report_json = json.loads(cli(f"scan app.apk truncated.zip --json --out report --allow {'0' * 64}=gone").out)
    jsonschema.validate(report_json, json.loads((ROOT / "docs" / "schemas" / "scan.schema.json").read_text()))
    assert report_json == json.loads(Path("report/report.json").read_text())
    assert (report_json["findings"][0]["digest"], report_json["unused_allowances"]) == (apk_model_digest, ["0" * 64])
    assert json.loads(cli("scan app.apk truncated.zip --sarif").out) == json.loads(
        Path("report/report.sarif").read_text()
    )
    assert "app.apk!/assets/m" in Path("report/report.html").read_text()
