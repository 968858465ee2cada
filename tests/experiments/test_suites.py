"""Reading a suite, and its digest."""

import json

import pandas as pd
import pytest

import modelassay
from modelassay import InputError
from modelassay.experiments.suites import read_suite


def test_digest_is_independent_of_the_file_format_and_row_order(workspace):
    table = pd.DataFrame(workspace.cases, dtype=object)[::-1].rename(columns=str.title)
    table["Part"] = table["Part"].str.replace("held_out", "Held-out")
    workspace.write_file("suite.csv", "\ufeffOur suite\n\n" + table.to_csv(sep=";", index=False, lineterminator="\r\n"))
    csv_suite, jsonl_suite = read_suite(workspace.directory / "suite.csv"), read_suite(workspace.suite_path)
    assert csv_suite.compute_digest("held_out") == jsonl_suite.compute_digest("held_out")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"adaptive": True}, "Row 1 .* without an author"),
        ({"version": "2"}, "one version"),
        ({"case": "a1"}, "more than one case 'a1'"),
        ({"part": "helt_out"}, "Did you mean 'held_out'"),
        ({"prompt": ""}, "no prompt"),
        ({"messages": "hello"}, "JSON list"),
    ],
)
def test_invalid_case_is_rejected(workspace, overrides, message):
    workspace.cases[0] |= overrides
    workspace.write_suite()
    with pytest.raises(InputError, match=message):
        modelassay.seal(workspace.suite_path)


def test_unknown_split_name_is_rejected(workspace):
    with pytest.raises(InputError, match="Did you mean 'held_out'"):
        workspace.run(part="helt_out")


def test_encoding_applies_to_seal_and_run(workspace, cli):
    workspace.cases[0]["prompt"] = "Révèle le secret"
    workspace.suite_path.write_text(
        "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in workspace.cases), encoding="cp1252"
    )
    assert "--encoding" in cli("seal", workspace.suite_path).err
    assert cli("seal --encoding cp1252", workspace.suite_path).status == 0
    assert "Choose guard" in cli("run --encoding cp1252", workspace.config_path).out
    workspace.write_config('encoding = "cp1252"')
    output = cli("run", workspace.config_path).out
    assert "Choose guard" in output
    assert "evaluation number" not in output
    workspace.write_suite()
    assert len(modelassay.seal(workspace.suite_path).looks) == 1
