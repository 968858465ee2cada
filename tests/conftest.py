import gc
import os
import shutil
import sys
import tomllib
from types import SimpleNamespace

import pytest
import skops.io
from hypothesis import settings
from speedups import limit_proxy_families, shrink_surrogates
from support import ROOT, build_forest, build_pipeline, fit_on_table, generate_people, require_resource

from modelassay.cli import main
from modelassay.core import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command line does: importing the frameworks otherwise triggers many collections


def pytest_collection_finish():
    gc.freeze()  # later collections need not scan the imported modules


@pytest.fixture
def small_surrogates():
    """Cheap surrogates, for a test that runs extraction but does not need its nonlinear learners at full strength."""
    with shrink_surrogates():
        yield


@pytest.fixture
def simple_proxies():
    """Only linear and single-tree proxies, for a test that does not depend on which proxy is found."""
    with limit_proxy_families("linear", "tree"):
        yield


@pytest.fixture(scope="session")
def leaky():
    """A forest that memorises its members."""
    members, non_members, population = generate_people(400, 1), generate_people(400, 2), generate_people(800, 3)
    model = fit_on_table(build_pipeline(build_forest()), members)
    return SimpleNamespace(model=model, members=members, non_members=non_members, population=population)


@pytest.fixture
def directory(leaky, tmp_path, monkeypatch):
    """The working folder, holding that model and its records as files."""
    skops.io.dump(leaky.model, tmp_path / "model.skops")
    leaky.members.to_csv(tmp_path / "train.csv", index=False)
    leaky.non_members.to_csv(tmp_path / "test.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(monkeypatch, capfd):
    """Runs the command line in this process."""

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["modelassay", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def page():
    """A Chromium tab with no network."""
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require_resource(chromium, "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_context(offline=True, viewport={"width": 1280, "height": 720}).new_page()
        browser.close()


@pytest.fixture(scope="session")
def memorizing_model():
    """A causal model that memorised its members, and one fine-tuned the same way on other texts."""
    from tiny_language import build_causal_model, generate_sentences, train_model

    members, non_members = generate_sentences(100, 1), generate_sentences(100, 2)
    return SimpleNamespace(
        model=train_model(build_causal_model(), members),
        reference=train_model(build_causal_model(), generate_sentences(100, 3)),
        members=members,
        non_members=non_members,
        sides=(members, non_members),
    )


@pytest.fixture
def example_plugin(tmp_path_factory, monkeypatch):
    """Register the entry points of examples/plugin, as installing it would, here and in subprocesses."""
    source_directory, site_directory = ROOT / "examples" / "plugin", tmp_path_factory.mktemp("site")
    groups = tomllib.loads((source_directory / "pyproject.toml").read_text())["project"]["entry-points"]
    (metadata_directory := site_directory / "modelassay_example-1.0.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: modelassay-example\nVersion: 1.0\n")
    with (metadata_directory / "entry_points.txt").open("w") as file:
        for group, entry_points in groups.items():
            print(f"[{group}]", *(f"{name} = {value}" for name, value in entry_points.items()), sep="\n", file=file)
    for path in (source_directory, site_directory):
        monkeypatch.syspath_prepend(path)
        monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)
    registry.list_entry_points.cache_clear()
    yield metadata_directory
    registry.list_entry_points.cache_clear()
