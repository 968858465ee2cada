from math import ceil
from types import SimpleNamespace

import numpy as np
import pytest
from data_support import load_members
from hypothesis import given, settings
from hypothesis import strategies as st

from modelassay.data.schema import Schema
from modelassay.models.keras.schedules import Schedule, detect_validation_split, list_schedules


@settings(max_examples=30)
@given(
    record_count=st.integers(100, 60_000),
    schedule=st.builds(Schedule, st.integers(1, 200), st.sampled_from([16, 32, 100, 128]), st.sampled_from([0, 0.2])),
)
def test_true_schedule_is_listed(record_count, schedule):
    steps = ceil(int(record_count * (1 - schedule.validation_split)) / schedule.batch_size)
    assert schedule in list_schedules(schedule.epochs * steps, record_count)


@pytest.mark.parametrize(
    ("step_count", "known_values", "expected"),
    [
        (15 * 469, {}, Schedule(15, 128)),
        (5 * 1875, {}, Schedule(5, 32)),
        (15 * 422, {}, Schedule(15, 128, 0.1)),
        (6000, {"steps_per_epoch": 600}, Schedule(10, 100)),
        (6000, {"epochs": 50}, Schedule(50, 500)),
        (3751, {"batch_size": 48}, Schedule(3, 48)),
        (0, {"epochs": 7}, Schedule(7, 32)),
    ],
)
def test_schedule_with_the_highest_prior_comes_first(step_count, known_values, expected):
    assert list_schedules(step_count, 60_000, **known_values)[0] == expected


@pytest.mark.parametrize(("is_sorted_by_class", "expected"), [(False, 0.2), (True, 0)])
def test_trailing_members_with_higher_loss_are_a_validation_split_unless_they_are_a_class(is_sorted_by_class, expected):
    is_trailing = np.arange(500) >= 400
    labels = is_trailing.astype(int) if is_sorted_by_class else np.arange(500) % 2
    confidences = np.random.default_rng(0).uniform(0.6, 1, 500) - 0.2 * is_trailing
    scores = np.where(np.eye(2)[labels], confidences[:, None], 1 - confidences[:, None])
    _, members = load_members((confidences[:, None], labels), Schema(classes=(0, 1)))
    target = SimpleNamespace(predict_scores=lambda records: scores)
    assert detect_validation_split(target, members, [0.1, 0.2, 0.3]) == expected
