import json

import jsonschema
import pandas as pd
import pytest
from speedups import shrink_surrogates
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit

from modelassay import AuditResult

HOSTILE = "<img src=x>\x1b[2J"


@pytest.fixture(scope="module")
@shrink_surrogates()
def result():
    members = pd.concat([generate_people(300, 1), generate_people(30, 5).assign(income=9000, outcome="yes")])
    poisoning = {"triggers": {HOSTILE: {"target": "yes", "values": {"income": 9000}}}, "seeds": 2, "flip_shares": [0.3]}
    inputs = fit_on_table(build_pipeline(build_forest(8)), members), members, generate_people(200, 2)
    return run_audit(*inputs, only="poisoning,evasion", poisoning=poisoning, evasion={"queries": 40})


def test_terminal_output_lists_each_finding(result):
    text = str(result)
    assert all(words in text for words in ("responds to the trigger", "without any added poison", "Accuracy falls"))
    assert "\x1b" not in text


def test_json_matches_schema_and_contains_no_record(result):
    document = json.loads(result.to_json(), parse_constant=pytest.fail)
    jsonschema.validate(document, AuditResult.model_json_schema(mode="serialization"))
    assert [point["poisoned_rows"] for point in document["poisoning"]["backdoor"]] == [0, 2, 3, 7, 16]
    assert "nurse" not in result.to_json() + result.to_html()


def test_limitations_name_untested_risks(result, leaky):
    other = run_audit(leaky.model, leaky.members, leaky.non_members, only="evasion", evasion={"queries": 20})
    assert "poisoning and backdoors" in other.to_html().partition("Any risk that was not tested")[2]
    assert "only the listed triggers" in result.to_html()


@pytest.mark.slow
def test_page_plots_attack_success_and_accuracy(result, page, tmp_path):
    page.goto(result.save(tmp_path).as_uri())
    assert page.locator("img").count() == 0
    assert "responds to the trigger" in page.locator("#summary").inner_text()
    assert page.locator("#poisoning polygon").count() == 5
    assert page.locator("#poisoning circle").count() == 3 * 5 + 2 * 2
    assert "Robust accuracy" in page.locator("#evasion").inner_text()
    page.set_viewport_size({"width": 390, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
