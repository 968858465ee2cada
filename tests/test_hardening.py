import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelassay.hardening import HardeningConfig, harden_scores

LOG_PROBABILITIES = np.log([[0.123, 0.654, 0.223], [0.449, 0.451, 0.1]])


def apply_options(scores, **options):
    return harden_scores(np.array(scores), HardeningConfig(**options), seeds=range(len(scores)))


@given(st.integers(2, 6), st.sampled_from([0, 0.1, 3, 1000]), st.none() | st.integers(1, 4), st.integers(0, 3))
def test_predicted_class_is_preserved(class_count, noise, top_k, decimals):
    scores = np.random.default_rng(class_count).dirichlet(np.ones(class_count), 20)
    scores[0], scores[1] = np.eye(class_count)[-1], 1 / class_count
    result = apply_options(scores, noise=noise, top_k=top_k, decimals=decimals)
    assert (result.argmax(axis=1) == scores.argmax(axis=1)).all()
    assert ((result >= 0) & (result <= 1)).all()


@pytest.mark.parametrize("shape", [(2000,), (2000, 1)])
def test_regression_noise_has_the_configured_standard_deviation(shape):
    result = apply_options(np.full(shape, 50.0), noise=2)
    assert result.shape == shape
    assert (result.mean(), result.std()) == pytest.approx((50, 2), abs=0.15)


def test_rounding_to_zero_hides_the_sign():
    assert str(apply_options([-30.0, 30.0, 1260.0], decimals=-2).tolist()) == "[0.0, 0.0, 1300.0]"


def test_label_only_accepts_log_probabilities():
    assert apply_options(LOG_PROBABILITIES, label_only=True).tolist() == [[0, 1, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("scores", "options"), [(LOG_PROBABILITIES, {"top_k": 1}), (LOG_PROBABILITIES, {"noise": 1}), ([0.3], {"top_k": 1})]
)
def test_noise_and_top_k_need_probabilities(scores, options):
    with pytest.raises(ValueError, match="probabilit"):
        apply_options(scores, **options)


def test_empty_batch_keeps_its_shape():
    assert apply_options(np.zeros((0, 3)), noise=1).shape == (0, 3)
