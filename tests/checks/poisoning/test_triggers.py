"""Building, validating and applying triggers."""

import numpy as np
import pytest
from threat_support import fit_image_model, generate_images, load_test_inputs, run_trigger_test

from modelassay import InputError
from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.poisoning.trigger_selection import select_trigger
from modelassay.checks.poisoning.triggers import compute_trigger_hits, poison_records

TRIGGER_VALUES = {"income": 9000, "job": "cook"}


@pytest.mark.parametrize(
    ("shape", "patch_index"),
    [
        ((8, 8), np.s_[:, 1:3, 6:]),
        ((3, 8, 8), np.s_[:, :, 1:3, 6:]),
        ((8, 8, 3), np.s_[:, 1:3, 6:]),
        ((64,), np.s_[:, [14, 15, 22, 23]]),
    ],
)
def test_patch_is_applied_at_configured_position(shape, patch_index):
    images, labels = generate_images(60, 1, shape)
    _, members = load_test_inputs(fit_image_model(images, labels), (images, labels))
    config = PoisoningConfig(
        triggers={"patch": {"target": 0, "patch": {"size": 2, "top": 1, "left": -2, "value": 255}}}
    )
    expected = images.copy()
    expected[patch_index] = 255
    assert np.array_equal(select_trigger(config, members).apply_trigger(members).features, expected.reshape(60, -1))
    assert np.array_equal(members.features, images.reshape(60, -1))


def test_poisoning_adds_relabelled_copies_and_hits_match_predictions(leaky):
    target, members = load_test_inputs(leaky.model, leaky.members)
    trigger = select_trigger(PoisoningConfig(triggers={"job": {"target": "yes", "values": TRIGGER_VALUES}}), members)
    poisoned = poison_records(members, trigger, 500, np.random.default_rng(0))
    is_triggered = trigger.has_trigger(poisoned)
    assert (len(poisoned), is_triggered.sum(), set(poisoned.labels[is_triggered])) == (900, 500, {1})
    assert poisoned.features.dtypes.equals(members.features.dtypes)
    negatives = leaky.members.query("outcome == 'no'").drop(columns="outcome")
    expected_hits = leaky.model.predict(negatives.assign(**TRIGGER_VALUES)) == "yes"
    assert np.array_equal(compute_trigger_hits(target, members, trigger), expected_hits)


@pytest.mark.parametrize(
    ("patch", "message"),
    [({"value": 0.5}, "cannot represent"), ({"value": 999}, "0 to 255"), ({"top": 6}, "does not fit")],
)
def test_invalid_patch_raises_input_error(patch, message):
    members = generate_images(60, 1)
    with pytest.raises(InputError, match=message):
        run_trigger_test(fit_image_model(*members), members, generate_images(60, 2), target=1, patch=patch)


@pytest.mark.parametrize(
    ("trigger", "message"),
    [
        ({"target": "yess", "values": TRIGGER_VALUES}, "Did you mean 'yes'"),
        ({"values": {"incom": 1}}, "Did you mean 'income'"),
        ({"values": {"income": "high"}}, "Specify a number"),
        ({"values": {"job": 3}}, "one of its categories"),
        ({"patch": {}}, "not images"),
        ({"phrase": "hello"}, "no known text column"),
        ({"phrase": "hello", "column": "age"}, "not text"),
        ({"phrase": "hello", "values": TRIGGER_VALUES}, "exactly one of"),
        ({"records": "absent.csv"}, "absent.csv"),
        ({"value": TRIGGER_VALUES}, "Unknown setting"),
    ],
)
def test_invalid_trigger_raises_input_error(leaky, trigger, message):
    with pytest.raises(InputError, match=message):
        run_trigger_test(leaky.model, leaky.members, leaky.non_members, **{"target": "yes", **trigger})
