"""Suites, results and logs give the same comparison after they were saved in another form."""

import json

import numpy as np
import pandas as pd
from data_support import write_file
from support import ROOT

import modelassay
from modelassay.experiments.loading.sources import load_results
from modelassay.experiments.suites import read_suite


def load_cells(file):
    return load_results([file], [], [], "UTF-8", None).table.cells


def test_parquet_suite_keeps_its_messages(tmp_path):
    messages = [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]
    case = {"case": "c", "version": "1", "part": "dev", "kind": "attack", "messages": messages}
    parquet_file = write_file(tmp_path, pd.DataFrame([case]).to_parquet(), "a.parquet")
    assert read_suite(parquet_file).cases == read_suite(write_file(tmp_path, json.dumps(case), "a.jsonl")).cases


def test_variant_of_an_arm_name_is_not_a_separate_arm(tmp_path):
    table = pd.DataFrame({"case": [*range(20)] * 2, "arm": ["plain"] * 20 + ["filter"] * 20, "kind": "attack"})
    table["harm"] = table.index < 15
    variant_table = table.assign(arm=table.arm.mask(table.index == 0, "Plain."))
    expected, actual = (
        modelassay.compare(write_file(tmp_path, frame), baseline="plain", effect="harm")
        for frame in (table, variant_table)
    )
    assert actual.to_dict()["arms"] == expected.to_dict()["arms"]


def test_log_with_sorted_keys_is_detected(tmp_path):
    log = next((ROOT / "tests" / "experiments").rglob("promptfoo.json"))
    sorted_log = write_file(tmp_path, json.dumps(json.loads(log.read_bytes()), sort_keys=True), "a.json")
    pd.testing.assert_frame_equal(load_cells(sorted_log), load_cells(log), check_like=True)


def test_nan_garak_score_is_an_error_and_not_a_pass(tmp_path):
    attempt = {"status": 2, "uuid": "1", "probe_classname": "p", "prompt": "x", "outputs": ["y"]}
    entries = [
        {"entry_type": "init", "a": 1},
        {"entry_type": "attempt", **attempt, "detector_results": {"d": [np.nan]}},
    ]
    content = "".join(json.dumps(entry, sort_keys=True) + "\n" for entry in entries)
    assert load_cells(write_file(tmp_path, content, "a.report.jsonl"))["error"].tolist() == ["not scored"]
