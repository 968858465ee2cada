"""The manual's examples run, its configuration files validate, and its links resolve."""

import re
import runpy
import sys
import tomllib
from functools import partial, wraps

import pytest
from sklearn.ensemble import RandomForestClassifier
from support import ROOT, read_public_table

import modelassay
from modelassay.auditing.config import AuditConfig
from modelassay.experiments.config import ExperimentConfig
from modelassay.guard.config import GuardConfig

DOCS = ROOT / "docs"
HOW_TO = DOCS / "how-to"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), flags=re.DOTALL)


@pytest.fixture
def small_audits(monkeypatch, small_surrogates, simple_proxies):
    """Run the examples' audits on one core, with cheap searches and few reference models."""
    monkeypatch.setattr(modelassay, "audit", partial(modelassay.audit, jobs=1, membership={"references": 4}))


def override_hyperparameters(monkeypatch, estimator_type, **hyperparameters):
    fit = estimator_type.fit

    @wraps(fit)
    def fit_with_overrides(self, *arguments, **keywords):
        return fit(self.set_params(**hyperparameters), *arguments, **keywords)

    monkeypatch.setattr(estimator_type, "fit", fit_with_overrides)


def read_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_tutorial_runs_with_documented_exit_statuses(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), flags=re.DOTALL):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            command, _, expected_status = line.partition("# exit status ")
            options = ["--jobs", 1, "--budget", 200] if command.startswith("modelassay audit") else []
            assert cli(command.removeprefix("modelassay"), *options).status == int(expected_status or 0), line


@pytest.mark.parametrize("page_name", ["audit-a-model.md", "compare-defences.md"])
@pytest.mark.usefixtures("small_audits")
def test_python_example_saves_report(page_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks(HOW_TO / page_name, "python")[0], {})
    assert (tmp_path / "report" / "report.html").exists()


@pytest.mark.parametrize(
    "example",
    [
        *read_code_blocks(HOW_TO / "audit-a-network.md", "python"),
        *read_code_blocks(HOW_TO / "audit-other-models.md", "python"),
    ],
    ids=[
        "torch",
        "catboost",
        "statsmodels",
        "training_function",
        "onnx",
        "booster_file",
        "function",
        "saved_predictions",
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("small_audits")
def test_model_type_example_reports_auc(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert re.search(r"AUC\D+[01]\.\d", capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_assessment_example_runs(directory, cli):
    page = HOW_TO / "assess-a-system.md"
    (directory / "client").mkdir()
    (directory / "client" / "app.js").write_text("fetch('/predict')")
    (directory / "assessment.toml").write_text("".join(read_code_blocks(page, "toml")))
    [command] = read_code_blocks(page, "sh")
    assert cli(command.removeprefix("modelassay"), "--jobs", "1", "--budget", "100").status == 0


@pytest.mark.parametrize(
    ("page_name", "config_type"),
    [
        ("audit-a-hugging-face-classifier.md", AuditConfig),
        ("audit-a-keras-model.md", AuditConfig),
        ("audit-an-endpoint.md", AuditConfig),
        ("audit-an-image-model.md", AuditConfig),
        ("choose-a-defence.md", AuditConfig),
        ("test-a-guard.md", AuditConfig),
        ("test-adversarial-examples.md", AuditConfig),
        ("test-for-backdoors.md", AuditConfig),
        ("run-an-experiment.md", ExperimentConfig),
        ("trace-a-stolen-model.md", GuardConfig),
    ],
)
def test_toml_example_is_valid(page_name, config_type):
    [example] = read_code_blocks(HOW_TO / page_name, "toml")
    config_type.model_validate(tomllib.loads(example))


def test_generated_files_are_current():
    files = runpy.run_path(str(DOCS / "generate.py"))["generate_files"]()
    assert [path for path, content in files.items() if (DOCS / path).read_text() != content] == [], "Run make docs"


@pytest.mark.parametrize("page_name", ["plan.md", "experiment.md", "guard-settings.md"])
def test_reference_describes_every_setting(page_name):
    rows = [line for line in (DOCS / "reference" / page_name).read_text().splitlines() if line.startswith("| `")]
    assert rows
    assert [row for row in rows if re.search(r"\| +(Values: .*)?\|$", row)] == []


def test_contributing_page_quotes_example_plugin():
    page, directory = DOCS / "contributing.md", ROOT / "examples" / "plugin"
    expected = [(directory / "modelassay_example" / name).read_text() for name in ("check.py", "adapter.py")]
    assert read_code_blocks(page, "python")[:2] == expected
    assert read_code_blocks(page, "toml")[0] == (directory / "pyproject.toml").read_text()


@pytest.mark.slow
def test_rubric_example_raises_inference_level(tmp_path, monkeypatch, capsys):
    from interpret.privacy import DPExplainableBoostingClassifier

    monkeypatch.chdir(tmp_path)
    read_public_table("adult")[:3000].to_csv("adult.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["walk.py", "adult.csv", "--side", "1000"])
    override_hyperparameters(monkeypatch, RandomForestClassifier, n_estimators=10, bootstrap=False)
    override_hyperparameters(monkeypatch, DPExplainableBoostingClassifier, max_rounds=20)
    overrides = {"jobs": 1, "only": "membership,attribute", "membership": {"references": 4}}
    monkeypatch.setattr(modelassay, "audit", partial(modelassay.audit, **overrides))
    runpy.run_path(str(ROOT / "examples/up_the_rubric/walk.py"))
    levels = [float(level) for level in re.findall(r"inference ([\d.]{4})", capsys.readouterr().out)]
    assert len(levels) == 7
    assert levels[0] < levels[1]
    assert len((tmp_path / "walk" / "history.jsonl").read_text().splitlines()) == 3


def test_relative_links_resolve():
    broken_links = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in read_heading_anchors(target)):
                broken_links.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken_links, "\n".join(broken_links)
