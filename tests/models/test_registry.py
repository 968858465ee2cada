"""Which adapter loads which source."""

import subprocess
import sys
import zipfile

import joblib
import pytest
import skops.io
from sklearn.dummy import DummyClassifier

import modelassay.models
from modelassay import InputError
from modelassay.core.registry import list_entry_points
from modelassay.models import LoadOptions, ModelSource, load_target
from modelassay.models.registry import resolve_adapter

PLUGIN_SOURCE = """
from modelassay.models import BlackBox, ModelAdapter

class GreedyAdapter(ModelAdapter):
    name, order = "greedy", 0

    def can_load(self, source):
        return True

    def load_target(self, source, options):
        return BlackBox(query=len, description="Anything")

class FailingAdapter(GreedyAdapter):
    name = "failing"

    def can_load(self, source):
        raise KeyError("format")
"""


class CustomClassifier(DummyClassifier):
    pass


@pytest.fixture
def estimator():
    return DummyClassifier().fit([[0], [1]], [0, 1])


@pytest.fixture
def register_adapter(example_plugin):
    """A function that adds an entry point to the example plugin's adapters."""
    (example_plugin.parent / "registry_test_plugin.py").write_text(PLUGIN_SOURCE)

    def add_entry_point(name, class_name):
        file, header = example_plugin / "entry_points.txt", "[modelassay.adapters]\n"
        file.write_text(file.read_text().replace(header, f"{header}{name} = registry_test_plugin:{class_name}\n"))
        list_entry_points.cache_clear()

    return add_entry_point


def get_adapter_name(model, trust_pickle=False):
    return resolve_adapter(ModelSource.from_value(model), LoadOptions(trust_pickle=trust_pickle)).adapter.name


def test_external_adapter_precedes_only_the_fallbacks(register_adapter, estimator, tmp_path):
    skops.io.dump(estimator, tmp_path / "model.skops")
    (tmp_path / "model.onnx").write_bytes(b"\x08\x08")
    models = [estimator, tmp_path / "model.skops", tmp_path / "model.onnx", CustomClassifier(), estimator.predict]
    assert list(map(get_adapter_name, models)) == ["sklearn", "sklearn", "onnx", "estimator", "function"]
    register_adapter("greedy", "GreedyAdapter")
    assert list(map(get_adapter_name, models)) == ["sklearn", "sklearn", "onnx", "greedy", "greedy"]


@pytest.mark.parametrize(
    ("name", "class_name", "message"),
    [
        ("failing", "FailingAdapter", r"The failing adapter failed on the model \(KeyError"),
        ("misnamed", "GreedyAdapter", "must be a subclass of ModelAdapter whose name is 'misnamed'"),
        ("absent", "AbsentAdapter", "Cannot load the entry point 'absent'"),
    ],
)
def test_broken_external_adapter_is_named_and_does_not_affect_built_in_types(
    name, class_name, message, register_adapter, estimator
):
    register_adapter(name, class_name)
    assert get_adapter_name(estimator) == "sklearn"
    with pytest.raises(InputError, match=message):
        load_target(estimator.predict)


def test_external_adapter_cannot_register_a_built_in_name(register_adapter, estimator):
    register_adapter("sklearn", "GreedyAdapter")
    with pytest.raises(InputError, match="registered twice"):
        load_target(estimator)


def test_object_in_a_container_is_dispatched_again_and_requires_trust(estimator, tmp_path):
    joblib.dump(estimator, tmp_path / "estimator.joblib")
    joblib.dump(estimator.predict, tmp_path / "function.bin")
    (tmp_path / "factory.py").write_text(f"def locate():\n    return {str(tmp_path / 'estimator.joblib')!r}\n")
    expected_names = {"estimator.joblib": "sklearn", "function.bin": "function", "factory.py:locate": "sklearn"}
    for file_name, expected_name in expected_names.items():
        with pytest.raises(InputError, match="--trust-pickle"):
            load_target(tmp_path / file_name)
        assert get_adapter_name(tmp_path / file_name, trust_pickle=True) == expected_name


def test_string_in_a_skops_file_is_not_taken_for_a_path(estimator, tmp_path):
    skops.io.dump(estimator, tmp_path / "model.skops")
    skops.io.dump(str(tmp_path / "model.skops"), tmp_path / "path.skops")
    with pytest.raises(InputError, match="The model is a str"):
        load_target(tmp_path / "path.skops")


def test_zip_archive_of_an_unknown_library_is_not_taken_for_a_torch_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("weights.h5", "")
    with pytest.raises(InputError, match="in no format that an installed adapter reads"):
        load_target(tmp_path / "model.zip")


def test_every_exported_name_can_be_imported():
    assert [
        getattr(modelassay.models, name).__name__ for name in modelassay.models.__all__
    ] == modelassay.models.__all__


@pytest.mark.parametrize(
    "code",
    [
        "from modelassay.models import load_target; load_target('model.skops'); load_target(len)",
        pytest.param(
            "import modelassay; modelassay.audit('model.skops', 'train.csv', 'test.csv', budget=50, inversion=True)",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["loading", "audit"],
)
def test_forest_imports_no_other_framework(code, directory):
    frameworks = {"torch", "onnx", "onnxruntime", "transformers", "lightgbm", "xgboost", "distributed"}
    script = f"import sys; {code}; print(sorted({frameworks} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
