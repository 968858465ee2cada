import json
import os

import jsonschema
import pytest
from speedups import shrink_surrogates
from support import build_forest, build_pipeline, fit_on_table, generate_people, list_files, run_audit

from modelassay import AuditResult, IncompleteError

HOSTILE = '<img src=x onerror="document.title=1">\x1b[2J'


@pytest.fixture(scope="module")
@shrink_surrogates()
def result():
    def add_hostile_text(table):
        table = table.replace({"sex": {"F": f"F{HOSTILE}"}, "outcome": {"no": HOSTILE}})
        return table.rename(columns={"sex": f"sex{HOSTILE}"}).assign(name=[f"Person-{i}" for i in table.index])

    members = add_hostile_text(generate_people(600, 1))
    return run_audit(
        fit_on_table(build_pipeline(build_forest()), members.drop(columns="name")),
        members,
        add_hostile_text(generate_people(600, 2)),
        sensitive=f"sex{HOSTILE}",
        budget=400,
        controls={"access_control": HOSTILE},
        assessor={"inference": {"value": 0.3, "justification": HOSTILE}},
    )


@pytest.mark.slow
def test_json_is_strict_and_matches_schema(result):
    document = json.loads(result.to_json(), parse_constant=pytest.fail)
    jsonschema.validate(document, AuditResult.model_json_schema(mode="serialization"))
    assert set(document["membership"]["auc"]) == {"value", "low", "high", "n"}
    assert document["membership"]["tpr_at_0_1pct_fpr"]["reason"].startswith("needs 2,000")


@pytest.mark.slow
def test_report_files_contain_no_record(result, tmp_path):
    result.save(tmp_path)
    assert [file.name for file in list_files(tmp_path)] == ["record_risk.csv", "report.html", "report.json"]
    assert (tmp_path / "record_risk.csv").read_text().startswith("side,row,risk,flagged\n")
    text = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "Person-" not in text
    assert "nurse" not in text


@pytest.mark.slow
def test_full_disk_preserves_earlier_report(result, tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("earlier")
    outcomes = iter([None, OSError(28, "No space left on device")])

    def fail_second_fsync(descriptor):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", fail_second_fsync)
    with pytest.raises(IncompleteError, match="No space left"):
        result.save(tmp_path)
    assert {file.name: file.read_text() for file in list_files(tmp_path)} == {"report.html": "earlier"}


@pytest.mark.slow
def test_terminal_and_notebook_output_escape_text(result):
    assert "\x1b" not in str(result)
    assert "<img" not in result._repr_html_()


@pytest.mark.slow
def test_page_renders_in_chromium(result, page, tmp_path):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    path = result.save(tmp_path)
    page.goto(path.as_uri())
    assert (requests, errors) == ([path.as_uri()], [])
    assert page.locator("img, script").count() == 0

    summary = page.locator("#summary")
    assert summary.bounding_box()["y"] + summary.bounding_box()["height"] <= 720
    assert page.locator(".score").inner_text() == f"{result.rubric.score:.2f}"
    assert "reveals which records" in summary.inner_text()
    assert "To raise extraction" in summary.inner_text()
    assert page.locator("#figures tbody tr").count() == 6
    assert page.locator("#figures").inner_text().count("not tested") == 2
    assert page.locator("#membership polyline").count() == 7
    assert page.locator("#extraction circle").count() == 5
    assert "onerror" in page.locator("#membership").inner_text()
    assert "400 rows in 24 hours, assumed" in page.locator("#conditions").inner_text()

    for media, width in (("screen", 390), ("print", 680)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.pdf().startswith(b"%PDF")
