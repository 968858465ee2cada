"""What the digest of an audit's inputs depends on."""

from dataclasses import replace

import pytest
from threat_support import load_test_inputs

from modelassay.auditing.caching import compute_inputs_digest
from modelassay.auditing.config import AuditConfig
from modelassay.data.splits import split_members


@pytest.fixture(scope="module")
def compute_digest(leaky):
    target, members = load_test_inputs(leaky.model, leaky.members)
    splits = split_members(members, None, 0)

    def compute_digest(target_changes=None, **settings):
        return compute_inputs_digest(replace(target, **target_changes or {}), splits, AuditConfig(**settings))

    return compute_digest


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("model_output", ["logits", "probabilities"]),
        ("id", ["patient", "visit"]),
        ("architecture", ["network.py:build_small", "network.py:build_large"]),
        ("preprocessing", [lambda image: image.resize((8, 8)), lambda image: image.resize((9, 9))]),
        ("seed", [1, 2]),
    ],
)
def test_digest_depends_on_plan_key(key, values, compute_digest):
    first, second = (compute_digest(**{key: value}) for value in values)
    assert len({first, second, compute_digest()}) == 3
    assert compute_digest(**{key: values[0]}) == first


def test_digest_depends_on_augmentation(compute_digest):
    assert compute_digest({"augmentation": ("flip",)}) != compute_digest()


def test_digest_ignores_execution_settings_and_declarations(compute_digest):
    settings = {"jobs": 3, "out": "other", "extraction": {"budget": 50}, "controls": {"monitoring": "Logged"}}
    assert compute_digest(**settings) == compute_digest()
