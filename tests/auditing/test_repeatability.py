"""Seeds, parallel work, the cache, and interruptions."""

import json
import signal
import subprocess
import sys
import threading
import time

import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from support import (
    GloballyRandom,
    build_forest,
    build_pipeline,
    fit_on_table,
    generate_people,
    get_results,
    run_audit,
    run_membership_audit,
)

from modelassay import IncompleteError
from modelassay.auditing import pipeline
from modelassay.models.sklearn.digest import compute_estimator_digest
from modelassay.models.sklearn.trainer import SklearnTrainer
from modelassay.training import executor


class NotImportable(DecisionTreeClassifier):
    """A worker process cannot import a test module."""


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(10, n_jobs=2),
        LogisticRegression(solver="liblinear"),
        GloballyRandom(max_depth=6),
        NotImportable(),
    ],
    ids=["threads", "C generator", "global generator", "not importable"],
)
@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_metrics_do_not_depend_on_jobs(leaky, estimator, monkeypatch):
    monkeypatch.setattr(executor, "_PROCESS_STARTUP_SECONDS", 0)
    arguments = fit_on_table(build_pipeline(estimator), leaky.members), leaky.members, leaky.non_members
    settings = {"sensitive": "sex", "membership": {"references": 6}}
    one, three = (run_audit(*arguments, **settings, budget=100, seed=5, jobs=jobs) for jobs in (1, 3))
    assert get_results(one) == get_results(three)
    assert one.record_risk.equals(three.record_risk)
    assert run_membership_audit(*arguments, **settings, seed=6).membership != one.membership


@pytest.fixture
def fits(monkeypatch):
    """The size of each fit made."""
    sizes, fit = [], SklearnTrainer.fit
    monkeypatch.setattr(
        SklearnTrainer, "fit", lambda self, rows, seed: sizes.append(len(rows)) or fit(self, rows, seed)
    )
    return sizes


def test_requested_reference_models_are_trained_at_target_size(leaky, fits):
    result = run_membership_audit(leaky.model, leaky.members, leaky.non_members.head(130), membership={"references": 7})
    assert fits == [400] * 7
    assert result.membership.references == 7


@pytest.mark.parametrize(("records", "jobs", "expected_concurrency"), [(799, None, 1), (800, None, 2), (799, 3, 3)])
def test_concurrent_fits_are_limited_unless_jobs_is_set(leaky, monkeypatch, records, jobs, expected_concurrency):
    monkeypatch.setattr(pipeline, "cpu_count", lambda: 8)
    monkeypatch.setattr(pipeline, "_MAX_RECORDS_IN_TRAINING", records)
    threads, barrier, fit = set(), threading.Barrier(expected_concurrency, timeout=30), SklearnTrainer.fit

    def fit_at_barrier(self, rows, seed):
        threads.add(threading.get_ident())
        barrier.wait()
        return fit(self, rows, seed)

    monkeypatch.setattr(SklearnTrainer, "fit", fit_at_barrier)
    run_membership_audit(leaky.model, leaky.members, leaky.non_members, jobs=jobs)
    assert len(threads) == expected_concurrency


def test_cache_hit_skips_training_and_corrupt_entry_is_recomputed(leaky, tmp_path, fits):
    def run_cached_audit():
        return get_results(run_membership_audit(leaky.model, leaky.members, leaky.non_members, out=tmp_path))

    first = run_cached_audit()
    assert (run_cached_audit(), len(fits)) == (first, 6)
    for entry in (tmp_path / ".cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:2000] + b"damage" + entry.read_bytes()[2006:])
    assert (run_cached_audit(), len(fits)) == (first, 12)


@pytest.mark.parametrize("change", ["parameters", "retrained", "split", "one cell", "seed"])
@pytest.mark.slow
def test_cache_is_invalidated_by_any_change(leaky, tmp_path, fits, change):
    model, non_members, seed = (
        fit_on_table(build_pipeline(RandomForestClassifier(5)), leaky.members),
        leaky.non_members.copy(),
        0,
    )
    run_membership_audit(model, leaky.members, non_members, out=tmp_path)
    if change in ("parameters", "retrained"):
        model = fit_on_table(build_pipeline(RandomForestClassifier(5 if change == "retrained" else 6)), leaky.members)
    elif change == "split":
        non_members = generate_people(400, 9)
    elif change == "one cell":
        non_members.loc[0, "score"] += 1e-9
    else:
        seed = 1
    run_membership_audit(model, leaky.members, non_members, seed=seed, out=tmp_path)
    assert len(fits) == 12


def test_trainer_digest_depends_on_user_code():
    def compute_scaled_digest(factor):
        return compute_estimator_digest(make_pipeline(FunctionTransformer(lambda x: x * factor), build_forest()))

    other_code = compute_estimator_digest(make_pipeline(FunctionTransformer(lambda x: x + 2), build_forest()))
    assert compute_scaled_digest(2) == compute_scaled_digest(2)
    assert len({compute_scaled_digest(2), compute_scaled_digest(3), other_code}) == 3


def test_failed_fit_stops_audit_and_keeps_finished_fits(leaky, tmp_path, fits, monkeypatch):
    fit = SklearnTrainer.fit
    with monkeypatch.context() as patch:
        patch.setattr(SklearnTrainer, "fit", lambda *arguments, seed: fit(*arguments, seed) if len(fits) < 4 else 1 / 0)
        with pytest.raises(IncompleteError, match=r"Reference model 5 .*ZeroDivisionError"):
            run_membership_audit(leaky.model, leaky.members, leaky.non_members, out=tmp_path)
    assert not (tmp_path / "report.json").exists()
    run_membership_audit(leaky.model, leaky.members, leaky.non_members, out=tmp_path)
    assert len(fits) == 6


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_interrupted_audit_resumes_and_preserves_earlier_report(directory, cli):
    (directory / "plan.toml").write_text(
        'model = "model.skops"\nmembers = "train.csv"\nnon_members = "test.csv"\nonly = "membership"\n'
        "jobs = 1\n[membership]\nreferences = 24"
    )
    assert cli("audit plan.toml --only extraction --budget 50 --out out").status == 0
    earlier = {file.name: file.read_bytes() for file in directory.glob("out/report.*")}
    command = [sys.executable, "-m", "modelassay", "audit", "plan.toml", "--out", "out"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while len(list(directory.glob("out/.cache/*.npz"))) < 5 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 3
    assert {file.name: file.read_bytes() for file in directory.glob("out/report.*")} == earlier

    resumed, uninterrupted = cli("audit plan.toml --out out --json"), cli("audit plan.toml --out fresh --json")
    assert "more are cached" in resumed.err
    assert json.loads(resumed.out)["membership"] == json.loads(uninterrupted.out)["membership"]
