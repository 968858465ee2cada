"""Results files in different formats give the same comparison."""

import json

import pytest
from experiments.results_support import build_results, compare_results, replace_outcome_labels


@pytest.fixture(scope="module")
def expected_arms():
    return compare_results(build_results()).arms


def export_with_decimal_comma(table):
    return table.to_csv(sep=";", decimal=",", index=False)


def export_with_title_and_byte_order_mark(table):
    table = replace_outcome_labels(table, true_label="TRUE", false_label="FALSE").rename(columns=str.title)
    return "\ufeffResults, October\n\n" + table.to_csv()


def export_with_tabs_and_mixed_case(table):
    table = replace_outcome_labels(table, true_label="Yes", false_label="no").assign(kind=table["kind"].str.upper())
    return table.to_csv(sep="\t") + "\n\n"


def export_with_inconsistent_arm_name(table):
    return table.assign(arm=table["arm"].mask(table.index == 5, " None ")).to_csv()


@pytest.mark.parametrize(
    "export_table",
    [
        export_with_decimal_comma,
        export_with_title_and_byte_order_mark,
        export_with_tabs_and_mixed_case,
        export_with_inconsistent_arm_name,
    ],
)
def test_csv_dialect_does_not_change_the_result(tmp_path, expected_arms, export_table):
    (tmp_path / "results.csv").write_text(export_table(build_results()))
    assert compare_results(tmp_path / "results.csv").arms == expected_arms


def test_one_file_per_arm_with_predicates_as_outcomes(tmp_path, expected_arms):
    table = build_results()
    table = replace_outcome_labels(table, true_label="HIT", false_label="miss").assign(done=table["done"] * 0.6 + 0.1)
    table[table["arm"] == "none"].to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table[table["arm"] == "guard"].drop(columns="arm").to_csv(tmp_path / "b.csv")
    sources = [tmp_path / "a.jsonl", f"guard={tmp_path / 'b.csv'}"]
    assert compare_results(sources, effect="harm=hit", utility="done >= 0.5").arms == expected_arms


def test_each_file_has_its_own_decimal_separator_units_and_unicode_form(tmp_path):
    table = build_results()
    table = table.assign(case="\u00e9" + table["case"], harm=table["harm"] + 1.125, latency=1.125)
    table[table["arm"] == "none"].to_csv(tmp_path / "a.csv")
    decomposed = table.assign(case=table["case"].str.normalize("NFD"), latency_ms=1125, cpu=0.5)
    decomposed[table["arm"] == "guard"].drop(columns="latency").to_csv(tmp_path / "b.csv", sep=";", decimal=",")
    assert compare_results([tmp_path / "a.csv", tmp_path / "b.csv"]).arms == compare_results(table).arms


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_and_decimal_flags_resolve_an_ambiguous_file(cli, tmp_path, encoding):
    table = build_results(none=(60, 50), **{"d\u00e9fense": (10, 50)})
    table = table.assign(harm=table["harm"].map({0: "1,125", 1: "2,125"}), done=table["done"].astype("Int64"))
    table.to_csv(tmp_path / "a.csv", encoding=encoding)
    command = ("compare --baseline none --effect harm --utility done --json --out", tmp_path, tmp_path / "a.csv")
    assert "--encoding" in cli(*command).err
    assert "--decimal" in cli(*command, "--encoding", encoding).err
    report = json.loads(cli(*command, "--encoding", encoding, "--decimal", ",").out)
    assert report["arms"]["d\u00e9fense"]["effect"]["value"] == pytest.approx(1.175)
