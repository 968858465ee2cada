import errno
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import OneHotEncoder
from support import (
    build_forest,
    build_pipeline,
    fit_on_table,
    generate_people,
    get_results,
    run_audit,
    run_membership_audit,
)

from modelassay import IncompleteError, InputError
from modelassay.checks.membership import attack as membership_attack
from modelassay.models.sklearn.trainer import SklearnTrainer

pytestmark = pytest.mark.usefixtures("small_surrogates")

AUDIT_COMMAND = (
    "audit --model model.skops --members train.csv --non-members test.csv --sensitive sex --budget 100 --jobs 1 --out"
)


def start_audit_process(out, *more):
    command = [sys.executable, "-m", "modelassay", *AUDIT_COMMAND.split(), out, *more]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def read_saved_results(directory):
    return {
        key: value
        for key, value in json.loads(Path(directory, "report.json").read_text()).items()
        if key != "conditions"
    }


def count_fits(monkeypatch):
    fits, fit = [], SklearnTrainer.fit
    monkeypatch.setattr(
        SklearnTrainer, "fit", lambda *arguments, **keywords: fits.append(arguments[0]) or fit(*arguments, **keywords)
    )
    return fits


@pytest.mark.slow
def test_killed_audit_keeps_cache_and_earlier_report_and_resumes_to_same_metrics(directory, cli):
    rng, cached = random.Random(0), {}
    (directory / "killed").mkdir()
    earlier_files = [directory / "killed" / name for name in ("report.json", "report.html")]
    for file in earlier_files:
        file.write_text("earlier")
    for files in (1, 7, 17):
        process = start_audit_process("killed")
        while len(list(directory.glob("killed/.cache/*.npz"))) < files and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.random() / 10)
        process.send_signal(signal.SIGKILL)
        if process.wait():
            assert [file.read_text() for file in earlier_files] == ["earlier", "earlier"]
        written = {file: file.stat().st_mtime_ns for file in directory.glob("killed/.cache/*.npz")}
        assert cached.items() <= written.items()
        cached = written
    assert cli(AUDIT_COMMAND, "killed").status == cli(AUDIT_COMMAND, "whole").status == 0
    assert read_saved_results("killed") == read_saved_results("whole")


@pytest.mark.slow
def test_concurrent_audits_leave_one_complete_report(directory, leaky):
    results = [run_membership_audit(leaky.model, leaky.members, leaky.non_members, seed=seed) for seed in (1, 2)]
    for _ in range(10):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda result: result.save("shared"), results))
        last = results[json.loads(Path("shared/report.json").read_text())["conditions"]["seed"] - 1]
        assert Path("shared/report.html").read_text() == last.to_html()
        assert pd.read_csv("shared/record_risk.csv").equals(last.record_risk)
    processes = [start_audit_process("both", "--only", "membership", "--seed", seed) for seed in "12"]
    assert [process.wait() for process in processes] == [0, 0]
    assert not list(directory.glob("both/**/*.tmp"))


@pytest.mark.parametrize("files_that_fit", [3, 8])
@pytest.mark.slow
def test_full_disk_preserves_earlier_report_and_cache(files_that_fit, leaky, tmp_path, monkeypatch):
    arguments = leaky.model, leaky.members, leaky.non_members
    run_membership_audit(*arguments, out=tmp_path, seed=1)
    earlier, written = {file: file.read_bytes() for file in tmp_path.glob("re*")}, []

    def fail_when_full(descriptor):
        if len(written) == files_that_fit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(descriptor)

    with monkeypatch.context() as patch, pytest.raises(IncompleteError, match="Free some space"):
        patch.setattr(os, "fsync", fail_when_full)
        run_membership_audit(*arguments, out=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.glob("re*")} == earlier
    assert not list(tmp_path.rglob("*.tmp"))
    fits = count_fits(monkeypatch)
    resumed = run_membership_audit(*arguments, out=tmp_path)
    assert len(fits) == max(0, 6 - files_that_fit)
    assert get_results(resumed) == get_results(run_membership_audit(*arguments))


@pytest.mark.slow
def test_repeated_audit_trains_nothing_and_changes_invalidate_cache(leaky, tmp_path, monkeypatch):
    base = {"model": leaky.model, "members": leaky.members, "non_members": leaky.non_members}
    base |= {"sensitive": "sex", "budget": 60, "extraction": {"customer_rows": 100}, "membership": {"references": 4}}
    first = run_audit(**base, out=tmp_path)
    fits = count_fits(monkeypatch)
    again = run_audit(**base, out=tmp_path)
    assert (fits, get_results(again)) == ([], get_results(first))
    assert again.record_risk.equals(first.record_risk)
    for change in (
        {"model": fit_on_table(build_pipeline(build_forest()), leaky.members[::-1])},
        {"non_members": leaky.population[:400]},
        {"budget": 80},
        {"guard": {"hardening": {"label_only": True}}},
    ):
        assert (
            get_results(run_audit(**base | change, out=tmp_path))
            == get_results(run_audit(**base | change))
            != get_results(first)
        )


@pytest.mark.slow
def test_function_results_are_never_cached(leaky, tmp_path):
    settings = {"label": "outcome", "only": "extraction", "budget": 60, "out": tmp_path}
    known, query_counts = set(leaky.members["score"]) | set(leaky.non_members["score"]), []

    def predict(rows):
        query_counts.append(len(rows))
        return np.where(rows["score"].isin(known).to_numpy()[:, None], leaky.model.predict_proba(rows), 0.5)

    run_audit(predict, leaky.members, leaky.non_members, **settings)
    first = sum(query_counts)
    run_audit(predict, leaky.members, leaky.non_members, **settings)
    assert sum(query_counts) == 2 * first


@pytest.mark.parametrize(
    "estimator", [build_forest(), HistGradientBoostingClassifier(max_iter=20)], ids=["forest", "booster"]
)
@pytest.mark.slow
def test_shared_preprocessing_matches_refitted_preprocessing(estimator, monkeypatch):
    members, non_members = (generate_people(400, seed).drop(columns="income") for seed in (1, 2))
    model = fit_on_table(build_pipeline(estimator), members)
    fits, fit = [], OneHotEncoder.fit
    monkeypatch.setattr(
        OneHotEncoder, "fit", lambda *arguments, **keywords: fits.append(1) or fit(*arguments, **keywords)
    )
    shared = run_membership_audit(model, members, non_members).membership.attacks["base"].auc.value
    assert len(fits) == 1
    monkeypatch.setattr(SklearnTrainer, "split_preprocessing", lambda *_: None)
    assert run_membership_audit(model, members, non_members).membership.attacks["base"].auc.value == pytest.approx(
        shared, abs=0.002
    )


@pytest.mark.parametrize(("leaves", "trees"), [(1, [40]), (40, [40, 80])])
@pytest.mark.slow
def test_reduced_ensembles_never_certify_safety(leaves, trees, monkeypatch):
    monkeypatch.setattr(membership_attack, "LARGE_TRAINING_SIZE", 100)
    members, non_members = generate_people(300, 1), generate_people(300, 2)
    model, fits = (
        fit_on_table(build_pipeline(build_forest(80, min_samples_leaf=leaves)), members),
        count_fits(monkeypatch),
    )
    result = run_audit(model, members, non_members, only="membership")
    assert sorted({recipe.estimator.n_estimators for recipe in fits}) == trees
    assert result.membership.light_references == (trees == [40])


@pytest.mark.slow
def test_cluster_gives_same_metrics_when_worker_is_killed(leaky, tmp_path):
    from distributed import Client, LocalCluster

    arguments = leaky.model, leaky.members, leaky.non_members
    settings = {"only": "membership,poisoning", "arms": {"leaves": {"params": {"min_samples_leaf": 9}}}}
    settings |= {"poisoning": {"seeds": 2, "shares": [0.05], "flip_shares": [0.2]}, "membership": {"references": 6}}
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        ids = client.run(os.getpid)
        running = pool.submit(run_audit, *arguments, scheduler=cluster.scheduler_address, out=tmp_path, **settings)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not running.done(), running.result()
            time.sleep(0.01)
        os.kill(ids[busy[0]], signal.SIGKILL)
        remote = running.result().to_dict()
    local = run_audit(*arguments, **settings).to_dict()
    assert all(remote[key] == local[key] for key in ("membership", "poisoning", "rubric"))
    assert remote["defences"]["comparison"]["arms"] == local["defences"]["comparison"]["arms"]


def test_invalid_scheduler_address_is_rejected(leaky):
    with pytest.raises(InputError, match="Cannot reach the scheduler"):
        run_membership_audit(leaky.model, leaky.members, leaky.non_members, scheduler="nonsense://localhost:1")


HOSTILE = "=1+1 <img src=x onerror=alert(1)> [a](b) | \x1b[2J ]]>"


@pytest.mark.slow
def test_hostile_names_are_escaped_in_every_output(tmp_path, cli, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    members, non_members = (
        generate_people(500, seed)
        .rename(columns={"sex": HOSTILE})
        .replace({"outcome": {"yes": HOSTILE}, HOSTILE: {"F": HOSTILE}})
        for seed in (1, 2)
    )
    skops.io.dump(fit_on_table(build_pipeline(build_forest(5)), members), name := "<img src=x>\x1b.skops")
    result = run_audit(
        name,
        members,
        non_members,
        sensitive=HOSTILE,
        inversion=True,
        budget=50,
        artifacts=name,
        data_sources=HOSTILE,
        membership={"references": 4},
        arms={HOSTILE: {"params": {"min_samples_leaf": 20}}},
        poisoning={"triggers": {HOSTILE: {"target": HOSTILE, "values": {"age": 200}}}},
        out="out",
    )
    gated = cli("gate out --min-score 0 --out gate --history history.jsonl")
    assert "\x1b" not in str(result) + gated.out + gated.err
    for file in ("out/report.html", "out/defences.html", "gate/report.html"):
        page.goto((tmp_path / file).as_uri())
        assert page.locator("img").count() == 0
        assert "<img src=x onerror=alert(1)>" in page.inner_text("body")
    for file in ("out/defences.md", "gate/report.md"):
        text = Path(file).read_text()
        assert r"\<img" in text
        assert not any(raw in text for raw in (" <img", "[a](b)", "\x1b"))
    cells = pd.read_csv("out/reconstructions.csv", header=None, dtype=str).fillna("").to_numpy().ravel()
    assert f"'{HOSTILE}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert any("onerror" in case.get("name") for case in ElementTree.parse("gate/junit.xml").iter("testcase"))


@pytest.mark.slow
def test_reports_contain_no_record_or_small_group_name(tmp_path):
    members, non_members = generate_people(700, 1), generate_people(700, 2)
    members.loc[0, ["income", "score"]] = 98765.43, -7.654321
    members.loc[:3, "job"] = "astronaut"
    settings = {"sensitive": ["job", "income"], "inversion": True, "evasion": {"max_records": 20, "queries": 20}}
    settings |= {"poisoning": {"sweep": True, "seeds": 2, "shares": [0.02], "flip_shares": [0.2]}, "budget": 50}
    run_audit(
        fit_on_table(build_pipeline(build_forest(5)), members),
        members,
        non_members,
        out=tmp_path,
        membership={"references": 4},
        **settings,
    )
    shared = (tmp_path / "report.html").read_text() + (tmp_path / "report.json").read_text()
    shared = re.sub(r"\b0\.\d+", "", shared)  # a rate may hold any digits
    assert [secret for secret in ("astronaut", "98765", "98,765", "7.654321", "7.65432") if secret in shared] == []
