"""A check from a separate package works in the audit, the report, the defence comparison and the gate."""

import json
import shutil
import sys

import pytest
from pydantic import Field, SecretStr
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soundness_support import fit_model, generate_table
from support import run_audit

import modelassay
from modelassay import IncompleteError, InputError
from modelassay.checks import CheckOutput, FrozenModel, IntervalEstimate, Metric, ReportSection, Verdict
from modelassay.checks.registry import load_check
from modelassay.core import registry
from modelassay.testing import assert_check_contract

pytestmark = pytest.mark.usefixtures("example_plugin")

NAME, METRIC = "overconfidence", "checks.overconfidence.error_rate"
MEMBERS, NON_MEMBERS = generate_table(300, 1), generate_table(600, 2)
CALIBRATED = fit_model(LogisticRegression(), MEMBERS)
OVERCONFIDENT = fit_model(DecisionTreeClassifier(random_state=0), MEMBERS)


def run_check(model, **settings):
    return run_audit(model, MEMBERS, NON_MEMBERS, **{"only": NAME, **settings})


def list_failures(result):
    return [outcome.name for outcome in result.outcomes if not outcome.passed]


def test_example_passes_contract_and_detects_overconfidence():
    result = assert_check_contract(NAME, OVERCONFIDENT, MEMBERS, NON_MEMBERS)
    assert result.checks[NAME].error_rate.low > 0.2
    assert run_check(CALIBRATED).checks[NAME].error_rate.high < 0.05
    assert "<h2>Overconfidence</h2>" in result.to_html()
    assert "The model makes confident errors." in str(result)


def test_check_runs_only_when_plan_names_it():
    settings = {"only": None, "exposure": {"untrusted_queries": False, "artifacts": "none"}}
    settings["membership"] = {"references": 4}
    assert run_check(CALIBRATED, **settings).conditions.checks == ("membership",)
    result = run_check(CALIBRATED, checks={NAME: {"min_confidence": 0.6}}, **settings)
    assert result.conditions.checks == ("membership", NAME)
    assert result.to_dict()["conditions"]["check_settings"] == {NAME: {"min_confidence": 0.6}}


def test_plan_file_and_gate_command_use_check(directory, cli):
    (directory / "plan.toml").write_text(f'only = "{NAME}"\n[checks.{NAME}]\nmin_confidence = 0.7\n')
    assert cli("audit plan.toml --model model.skops --members train.csv --non-members test.csv --jobs 1").status == 0
    assert json.loads((directory / "modelassay-report/report.json").read_text())["checks"][NAME]["error_rate"]["n"]
    assert cli(f"gate modelassay-report --max {METRIC}=0.5").status == 0
    assert cli(f"gate modelassay-report --max {METRIC}=0.01").status == 1


def test_gate_detects_regression_missing_check_and_changed_settings():
    baseline, worse = run_check(CALIBRATED), run_check(OVERCONFIDENT)
    assert list_failures(modelassay.gate(worse, against=baseline)) == [METRIC]
    assert modelassay.gate(baseline, against=worse)
    without_check = run_check(CALIBRATED, only="artifacts", artifacts=__file__)
    assert NAME in list_failures(modelassay.gate(without_check, against=baseline))
    assert list_failures(modelassay.gate(without_check, at_most={METRIC: 0.5})) == [METRIC]
    with pytest.raises(InputError, match=f"{NAME}.min_confidence"):
        modelassay.gate(run_check(CALIBRATED, checks={NAME: {"min_confidence": 1.0}}), against=baseline)


def test_gate_detects_fall_of_metric_whose_higher_values_are_better(monkeypatch):
    def get_metrics(self, result):
        return [Metric(name="error_rate", estimate=result.error_rate, higher_is_worse=False)]

    monkeypatch.setattr(type(load_check(NAME)), "get_metrics", get_metrics)
    low, high = run_check(CALIBRATED), run_check(OVERCONFIDENT)
    assert list_failures(modelassay.gate(low, against=high)) == [METRIC]
    assert modelassay.gate(high, against=low)


def test_gate_rejects_report_whose_check_is_not_installed(example_plugin, tmp_path):
    run_check(CALIBRATED, out=tmp_path)
    shutil.rmtree(example_plugin)
    registry.list_entry_points.cache_clear()
    assert modelassay.AuditResult.from_json((tmp_path / "report.json").read_text()).checks[NAME]["error_rate"]["n"]
    with pytest.raises(InputError, match=f"no check '{NAME}'"):
        modelassay.gate(tmp_path, min_score=0)


def test_defence_arms_are_compared_on_metric():
    arms = {"shallow": {"params": {"max_depth": 2}}}
    result = run_check(OVERCONFIDENT, only=["membership", NAME], membership={"references": 4}, arms=arms)
    assert result.defences.comparison.arms["shallow"].measures[f"{NAME}.error_rate"].difference.high < 0


def test_section_text_is_escaped(monkeypatch):
    section = ReportSection(description="<b>one</b>", table={"<i>two</i>": "<u>three</u>"})
    monkeypatch.setattr(type(load_check(NAME)), "build_section", lambda self, result, context: section)
    page = run_check(CALIBRATED).to_html()
    assert all(text in page for text in ("&lt;b&gt;one", "&lt;i&gt;two", "&lt;u&gt;three"))


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"checks": {"overconfident": {}}}, "Did you mean 'overconfidence'"),
        ({"checks": {NAME: {"min_confidenc": 0.5}}}, r"checks.overconfidence.*Did you mean 'min_confidence'"),
        ({"checks": {"membership": {}}}, "top-level settings"),
        ({"checks": ["membership"]}, "use only"),
    ],
)
def test_invalid_settings_are_rejected(settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_check(CALIBRATED, **settings)


def test_named_check_is_never_skipped_silently():
    with pytest.raises(InputError, match="returns probabilities"):
        run_check(fit_model(DecisionTreeRegressor(), MEMBERS), only=None, checks={NAME: {}})


def test_limit_on_external_metric_has_any_scale_and_earns_no_history(tmp_path):
    report = run_check(CALIBRATED)
    assert modelassay.gate(report, at_most={METRIC: 25})
    [run] = modelassay.gate(report, at_most={METRIC: 0.5}, history=tmp_path / "history.jsonl").history
    assert (run.passed, run.could_fail) == (True, False)


def patch_check(monkeypatch, **attributes):
    for name, value in attributes.items():
        monkeypatch.setattr(type(load_check(NAME)), name, value)


def test_constant_cache_key_still_depends_on_settings(monkeypatch, tmp_path):
    patch_check(monkeypatch, get_cache_key=lambda self, context, config: "")
    strict, lenient = (
        run_check(CALIBRATED, checks={NAME: {"min_confidence": limit}}, out=tmp_path) for limit in (1.0, 0.5)
    )
    assert strict.checks[NAME].error_rate.value == 0 < lenient.checks[NAME].error_rate.value
    assert lenient.conditions.versions["modelassay-example"] == "1.0"
    patch_check(monkeypatch, run_check=lambda self, context, config: pytest.fail("not cached"))
    assert run_check(CALIBRATED, checks={NAME: {"min_confidence": 0.5}}, out=tmp_path).checks == lenient.checks


class HiddenConfig(FrozenModel):
    min_confidence: float = Field(default=0.9, repr=False)
    token: SecretStr = SecretStr("first")


@pytest.fixture
def recorded_configs(monkeypatch):
    """Make the example check cacheable, and record the config of each run."""
    configs, run_original = [], type(load_check(NAME)).run_check

    def run_and_record(self, context, config):
        configs.append(config)
        return run_original(self, context, config)

    patch_check(monkeypatch, get_cache_key=lambda self, context, config: "", run_check=run_and_record)
    return configs


@pytest.mark.parametrize("change", [{"token": "second"}, {"min_confidence": 0.5}])
def test_cache_key_depends_on_hidden_settings(change, recorded_configs, monkeypatch, tmp_path):
    patch_check(monkeypatch, config_type=HiddenConfig)
    for settings in ({}, {}, change, change):
        run_check(CALIBRATED, checks={NAME: settings}, out=tmp_path)
    assert recorded_configs == [HiddenConfig(), HiddenConfig(**change)]


def test_cache_key_depends_on_every_module_of_the_package(recorded_configs, monkeypatch, tmp_path):
    package = sys.modules["modelassay_example"]
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    for source in ("LIMIT = 1", "LIMIT = 1", "LIMIT = 2"):
        (tmp_path / "limits.py").write_text(source)
        run_check(CALIBRATED, out=tmp_path)
    assert len(recorded_configs) == 2


def test_cache_key_is_not_built_without_a_cache(monkeypatch):
    patch_check(monkeypatch, get_cache_key=lambda self, context, config: pytest.fail("the key was built"))
    assert run_check(CALIBRATED).checks[NAME].error_rate.n


def test_failed_verdict_is_reported_and_rules_out_arm(monkeypatch):
    def get_verdicts(self, result, baseline):
        return [Verdict(passed=result.error_rate.value > 0.2, detail="Too few errors.")]

    patch_check(monkeypatch, get_verdicts=get_verdicts)
    assert "fails the gate. Too few errors." in str(run_check(CALIBRATED))
    settings = {"only": ["membership", NAME], "membership": {"references": 4}, "comparison": {"margin": 0.2}}
    comparison = run_check(
        OVERCONFIDENT, arms={"shallow": {"params": {"max_depth": 2}}}, **settings
    ).defences.comparison
    assert comparison.arms["shallow"].effect_difference.high < 0
    assert comparison.recommendation.arm is None


def test_configured_check_that_only_omits_is_reported_and_its_private_file_removed(monkeypatch, tmp_path):
    run_original = type(load_check(NAME)).run_check

    def run_with_file(self, context, config):
        return CheckOutput(run_original(self, context, config).result, private_files={"rows.csv": b"1"})

    patch_check(monkeypatch, run_check=run_with_file, private_file_names=("rows.csv",))
    run_check(CALIBRATED, out=tmp_path)
    assert (tmp_path / "rows.csv").exists()
    result = run_check(CALIBRATED, only="artifacts", artifacts=__file__, checks={NAME: {}}, out=tmp_path)
    assert f"[checks.{NAME}], but that check was not run" in str(result)
    assert not (tmp_path / "rows.csv").exists()


@pytest.mark.parametrize(
    ("build_output", "expected_message"),
    [
        (lambda result_type: {}["group"], r"failed in run_check \(KeyError"),
        (lambda result_type: "text", r"must return CheckOutput"),
        (lambda result_type: CheckOutput({}), "not its result_type"),
        (
            lambda result_type: CheckOutput(result_type(error_rate=IntervalEstimate(value=0.1, low=0.9, high=0, n=3))),
            "outside its confidence interval",
        ),
    ],
)
def test_invalid_output_names_the_check(build_output, expected_message, monkeypatch):
    patch_check(monkeypatch, run_check=lambda self, context, config: build_output(self.result_type))
    with pytest.raises(IncompleteError, match=f"{NAME} check.*{expected_message}"):
        run_check(CALIBRATED)
