import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from modelassay.training.sampling import build_training_masks


@given(half_size=st.integers(10, 60), fraction=st.floats(0.2, 0.8), model_count=st.integers(4, 20))
def test_masks_have_the_training_size_and_cover_the_records_evenly(half_size, fraction, model_count):
    training_size = round(2 * half_size * fraction)
    masks = build_training_masks(np.arange(2 * half_size), training_size, model_count, np.random.default_rng(0))
    assert set(masks.sum(axis=1)) == {training_size}
    assert np.ptp(masks.sum(axis=0)) <= 1
    if training_size == half_size:
        assert (masks[0] != masks[1]).all()


def test_records_of_one_group_are_in_the_same_training_sets():
    masks = build_training_masks(np.arange(400) // 2, 200, 6, np.random.default_rng(0))
    assert (masks[:, ::2] == masks[:, 1::2]).all()
