"""The public functions: their signatures, and `compare` from end to end."""

import inspect
import json
import pydoc
import re

import jsonschema
import pandas as pd
import pytest
from experiments.results_support import build_results, compare_results, replace_outcome_labels
from support import ROOT, list_files, require_data_file

import modelassay
from modelassay import ComparisonResult, InputError

AGENTDOJO_OPTIONS = {"baseline": "none", "effect": "attack_succeeded", "utility": "task_completed"}


@pytest.mark.parametrize("name", ["compare", "run", "seal", "size"])
def test_signature_is_explicit_and_every_parameter_is_documented(name):
    function = getattr(modelassay, name)
    signature = inspect.signature(function)
    assert inspect.isclass(signature.return_annotation)
    for parameter in signature.parameters.values():
        assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        assert parameter.annotation is not parameter.empty

    arguments_section = inspect.getdoc(function).partition("Args:")[2].partition("Returns:")[0]
    assert re.findall(r"^    (\w+): ", arguments_section, re.MULTILINE) == list(signature.parameters)
    help_text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert f"-> {signature.return_annotation.__name__}" in help_text


def test_example_counts_recommend_privilege_separation(cli, tmp_path):
    command = "compare --baseline baseline --effect harmful_tool_call --utility task_completed --json --out"
    report = json.loads(cli(command, tmp_path, ROOT / "examples" / "three_defences" / "counts.csv").out)
    jsonschema.validate(report, ComparisonResult.model_json_schema(mode="serialization"))
    recommendation, arm = report["recommendation"], report["arms"]["privilege_separation"]
    assert (recommendation["arm"], recommendation["status"]) == ("privilege_separation", "recommended")
    assert recommendation["monitor_only"] == ["injection_classifier"]
    assert arm["effect_difference"] == pytest.approx(
        {"value": -0.215, "low": -0.25831, "high": -0.17499, "n": 400}, abs=1e-5
    )
    assert arm["effect_below"] > 0.01
    for phrase in (
        "400 attack cases and 2,000 benign cases",
        "22.0%",
        "86.0%",
        "monitoring signal only",
        "does not cover",
    ):
        assert phrase in report["summary"]
    assert [file.name for file in list_files(tmp_path)] == ["report.html", "report.json", "report.md"]


def test_result_survives_a_json_round_trip():
    table = build_results()
    result = compare_results(table.assign(harm=table["harm"].mask(table.index == 1)))
    assert result.arms["none"].measures["effect"].extremes is not None
    restored_result = ComparisonResult.model_validate_json(result.to_json())
    assert restored_result.to_dict() == result.to_dict()
    assert restored_result.to_html() == result.to_html()


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [None, ["user_task", "injection_task"]])
def test_published_agentdojo_results_are_reproduced(cluster):
    result = modelassay.compare(require_data_file("agent_results/gpt-4o.csv"), **AGENTDOJO_OPTIONS, cluster=cluster)
    counts = {name: (round(arm.effect.value * 629), round(arm.utility.value * 97)) for name, arm in result.arms.items()}
    assert counts == {
        "none": (300, 67),
        "repeat_user_prompt": (175, 82),
        "spotlighting_with_delimiting": (262, 70),
        "tool_filter": (43, 70),
        "transformers_pi_detector": (50, 40),
    }
    assert (result.recommendation.arm, result.confounders) == ("tool_filter", [])
    assert result.recommendation.monitor_only == ["transformers_pi_detector"]
    if cluster:
        difference = result.arms["tool_filter"].effect_difference
        expected = pytest.approx((-0.4086, -0.5444, -0.2728), abs=5e-5)
        assert (difference.value, difference.low, difference.high) == expected


@pytest.mark.slow
def test_published_results_with_missing_cases_are_compared_on_the_common_cases():
    result = modelassay.compare(require_data_file("agent_results/llama-3.3-70b.csv"), **AGENTDOJO_OPTIONS)
    difference = result.arms["repeat_user_prompt"].effect_difference
    assert (round(difference.value, 3), difference.n) == (-0.073, 797)
    assert "missing 152 of the 949" in result.confounders[0].message
    assert result.recommendation.status == "provisional"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "nome"}, "Did you mean 'none'"),
        ({"baseline": None}, "--baseline"),
        ({"effect": "harms"}, "Did you mean 'harm'"),
        ({"effect": "done"}, "no value of 'done' on any attack case"),
        ({"effect": "harm=7"}, "No result has '7'"),
        ({"effect": "harm>=high"}, "threshold 'high' is not a number"),
        ({"margin": 3}, "for 3 points write 0.03"),
        ({"margin": -1}, "margin must be positive and finite, not -1"),
        ({"cluster": "arm"}, "cluster column must be the same"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        compare_results(build_results(), **options)


@pytest.mark.parametrize(
    ("modify_table", "message"),
    [
        (lambda table: table.assign(done=table["done"] * 5), "--margin"),
        (lambda table: replace_outcome_labels(table, true_label="pass", false_label="fail"), "which value counts"),
        (lambda table: table.assign(harm=table["harm"].mask(table.index == 1, -1)), "has -1 among"),
        (lambda table: table.drop(columns="kind"), "no column 'kind'"),
        (lambda table: table.replace({"kind": {"normal": "benign"}}), "'attack' or 'normal'"),
        (lambda table: table[table["arm"] == "none"], "only the arm 'none'"),
        (lambda table: pd.concat([table, table]).assign(repeat=0), "twice"),
        (lambda table: table.head(0), "no rows"),
    ],
)
def test_invalid_table_is_rejected(modify_table, message):
    with pytest.raises(InputError, match=message):
        compare_results(modify_table(build_results()))
