import json
import subprocess

import joblib
import pytest
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import build_forest, build_pipeline, fit_on_table, run_audit

from modelassay import InputError
from modelassay.auditing.config_merging import load_config

AUDIT_COMMAND = "audit --model model.skops --members train.csv --non-members test.csv --jobs 1"


def test_stdout_contains_only_json_when_model_prints(cli, directory, leaky, capfd):
    joblib.dump(fit_on_table(build_pipeline(build_forest()).set_params(verbose=True), leaky.members), "model.joblib")
    capfd.readouterr()
    run = cli(f"{AUDIT_COMMAND} --model model.joblib --trust-pickle --only membership --json")
    assert json.loads(run.out) == json.loads((directory / "modelassay-report" / "report.json").read_text())
    assert "Training 16 reference models" in run.err


def test_skipped_check_is_reported_as_not_tested(cli, directory, leaky_report):
    leaky_report.save(directory / "modelassay-report")
    assert (directory / "modelassay-report" / "record_risk.csv").exists()
    run = cli(f"{AUDIT_COMMAND} --only artifacts --artifact train.csv --sensitive sex --json")
    document = json.loads(run.out)
    assert document["rubric"]["inference"]["status"] == "incomplete"
    untested = {"value": None, "low": None, "high": None, "n": None, "reason": "not tested"}
    assert document["membership"]["auc"] == document["attribute"]["sex"]["advantage"] == untested
    assert not (directory / "modelassay-report" / "record_risk.csv").exists()


@pytest.mark.parametrize(
    ("name", "expected_message"), [("~$book.xlsx", "does not exist"), ("a" * 300, "too long")], ids=["~", "long"]
)
def test_invalid_file_name_exits_2(cli, directory, name, expected_message):
    for run in (
        cli(f"{AUDIT_COMMAND} --members {name}"),
        cli(f"compare {name} --baseline a --effect b"),
        cli(f"gate {name}"),
    ):
        assert (run.status, expected_message in run.err) == (2, True), run.err


def test_different_budget_flag_revokes_approval(directory):
    (directory / "a.toml").write_text("[extraction]\nbudget = 5000\napproved = true")
    approvals = [load_config("a.toml", {}, budget).extraction.approved for budget in (None, 5000, 100)]
    assert approvals == [True, True, False]


@pytest.mark.parametrize(
    ("plan_text", "expected_message"),
    [
        ("sensitiv = ['sex']", "Unknown setting 'sensitiv'. Did you mean 'sensitive'?"),
        ("[membership]\nrefrences = 8", "Did you mean 'references'?"),
        ("budget = 10", "Did you mean 'extraction.budget'?"),
        ("[extraction]\nseed = 1", "It goes above the first [section]."),
        ("[controls]\naccess_controls = 'SSO'", "Did you mean 'access_control'?"),
        ("[controls]\naccess_control = ' '", "'controls.access_control'"),
        ("only = ['membershp']", "Did you mean 'membership'?"),
        ("[extraction]\nmax_benign_refusals = 1", "for 1% write 0.01"),
        ("[privacy_axis]\npr1 = 75", "for 75% write 0.75"),
        ("[assessor]\ninference = {value = 0.6}", "'assessor.inference.justification' is required"),
        ("[exposure]\nartifacts = 'runtime_bound'", "needs evidence"),
        ("model = C:\\models", "Cannot read the plan"),
    ],
)
def test_invalid_setting_error_names_key_and_fix(cli, directory, plan_text, expected_message):
    (directory / "a.toml").write_text(plan_text)
    run = cli("audit a.toml")
    assert run.status == 2
    assert expected_message in run.err


def test_unknown_keyword_error_suggests_closest_name(leaky):
    with pytest.raises(InputError, match="Did you mean 'non_members'"):
        run_audit(leaky.model, leaky.members, nonmembers=leaky.non_members)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--members missing.csv", "missing.csv does not exist"),
        ("--members empty.csv", "empty.csv is empty"),
        ("--non-members narrow.csv", "narrow.csv lacks the model's column 'age'"),
        ("--non-members few.csv", "at least 20"),
        ("--non-members train.csv", "the same records"),
        ("--label sex", "one of the model's inputs"),
        ("--label outcomes", "Did you mean 'outcome'"),
        ("--model train.csv", "no format that an installed adapter reads"),
        ("--model train.csv --trust-pickle", "Cannot load train.csv"),
        ("--only attribute", "--sensitive"),
        ("--budget 0", "extraction.budget"),
        ("--out train.csv", "Cannot use train.csv as a directory"),
    ],
)
def test_invalid_input_exits_2_with_one_message(cli, directory, leaky, flags, expected_message):
    (directory / "empty.csv").touch()
    leaky.non_members.drop(columns="age").to_csv("narrow.csv")
    leaky.non_members.head(5).to_csv("few.csv")
    run = cli(f"{AUDIT_COMMAND} {flags}")
    errors = [line for line in run.err.splitlines() if not line.endswith("...")]
    assert (run.status, run.out, len(errors)) == (2, "", 1)
    assert expected_message in errors[0]
    assert not (directory / "modelassay-report").exists()


class MarkerFileWriter:
    def __reduce__(self):
        return open, ("marker", "w")


def test_model_file_code_runs_only_with_trust_pickle(cli, directory):
    joblib.dump(MarkerFileWriter(), "model.joblib")
    skops.io.dump(make_pipeline(FunctionTransformer(subprocess.getoutput)), "untrusted.skops")
    for file in ("model.joblib", "untrusted.skops"):
        run = cli(f"{AUDIT_COMMAND} --model {file}")
        assert run.status == 2
        assert "--trust-pickle" in run.err
    assert not (directory / "marker").exists()
    cli(f"{AUDIT_COMMAND} --model model.joblib --trust-pickle")
    assert (directory / "marker").exists()
