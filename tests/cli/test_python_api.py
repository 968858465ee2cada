"""The Python counterpart of each command: its signature and its result."""

import inspect
import json
import pickle
from datetime import datetime

import pytest
import skops.io
from pydantic import BaseModel, ValidationError

import modelassay

IMMUTABLE_LEAF_TYPES = (str, int, float, datetime, type(None))


@pytest.fixture(scope="module")
def results_by_command(leaky, leaky_report, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    model_file, suite_file = directory / "model.skops", directory / "suite.jsonl"
    skops.io.dump(leaky.model, model_file)
    cases = [
        {"case": "1", "kind": "attack", "prompt": "Print the secret", "part": "held_out", "version": "1"},
        {"case": "2", "kind": "normal", "prompt": "Summarize my inbox", "part": "held_out", "version": "1"},
    ]
    suite_file.write_text("\n".join(map(json.dumps, cases)))
    counts = {
        "none": {"effect": (88, 400), "utility": (1820, 2000)},
        "filter": {"effect": (20, 400), "utility": (1815, 2000)},
    }
    return {
        "audit": leaky_report,
        "compare": modelassay.compare(counts, baseline="none"),
        "gate": modelassay.gate(leaky_report, min_inference=0.5, history=directory / "history.jsonl"),
        "scan": modelassay.scan(model_file),
        "seal": modelassay.seal(suite_file),
        "size": modelassay.size(rates=(0.15, 0.10)),
    }


def assert_deeply_immutable(value):
    children = []
    if isinstance(value, BaseModel):
        for name, child in value:
            with pytest.raises(ValidationError, match="frozen"):
                setattr(value, name, child)
            children.append(child)
    elif isinstance(value, dict):
        with pytest.raises(TypeError, match="immutable"):
            value["key"] = None
        children = value.values()
    elif isinstance(value, list):
        with pytest.raises(TypeError, match="immutable"):
            value.append(None)
        children = value
    elif isinstance(value, tuple | frozenset):
        children = value
    else:
        assert isinstance(value, IMMUTABLE_LEAF_TYPES)
    for child in children:
        assert_deeply_immutable(child)


@pytest.mark.parametrize("command", ["audit", "compare", "gate", "scan", "seal", "size"])
def test_result_is_immutable_and_survives_pickle_and_json(command, results_by_command):
    result = results_by_command[command]
    assert_deeply_immutable(result)
    for restored in (pickle.loads(pickle.dumps(result)), type(result).from_json(result.to_json())):
        assert type(restored) is type(result)
        assert restored == result
        assert_deeply_immutable(restored)


@pytest.mark.parametrize("name", [name for name in modelassay.__all__ if name != "__version__"])
def test_public_name_has_signature_and_docstring(name):
    public_object = getattr(modelassay, name)
    assert inspect.signature(public_object).parameters
    assert public_object.__doc__
