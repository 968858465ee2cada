"""`modelassay size`."""

import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binomtest
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

import modelassay
from modelassay.stats.estimates import estimate_mean_rate, estimate_unpaired_difference


@pytest.mark.parametrize(
    ("flags", "expected_count"),
    [
        ("--rates 0.15 0.10", 686),
        ("--rates 0.10 0.15", 686),
        ("--rates 0.15 0.10 --correlation 0.3", 487),
        ("--rates 0.15 0.10 --correlation 0.5", 353),
        ("--rates 0.15 0.10 --correlation 0.7", 218),
        ("--below 0.01", 299),
        ("--below 0.01 --failures 1", 473),
        ("--below 0.01 --failures 2", 628),
    ],
)
def test_sample_size_matches_the_reference_value(cli, flags, expected_count):
    assert json.loads(cli(f"size {flags} --json").out)["cases_per_arm"] == expected_count
    assert f"{expected_count} cases" in cli(f"size {flags}").out


def test_upper_limit_matches_the_exact_binomial_limit():
    limit = modelassay.size(cases=400, failures=2).provable_limit
    assert limit == pytest.approx(binomtest(2, 400, alternative="less").proportion_ci().high)
    assert limit > 0.01


@given(st.floats(0.02, 0.98), st.floats(0.02, 0.98))
def test_sample_size_matches_statsmodels_and_the_detectable_rate(baseline_rate, defence_rate):
    difference = baseline_rate - defence_rate
    assume(difference > 0.01)
    case_count = modelassay.size(rates=(baseline_rate, defence_rate)).cases_per_arm
    assert case_count == pytest.approx(samplesize_proportions_2indep_onetail(difference, defence_rate, 0.8), abs=1)
    assert modelassay.size(cases=case_count, rate=baseline_rate).detectable_rate >= defence_rate - 1e-9


def test_non_inferiority_sample_size_has_the_nominal_power():
    case_count, rng = modelassay.size(non_inferior=0.91).cases_per_arm, np.random.default_rng(0)
    lower_limits = []
    for _ in range(1000):
        defence, baseline = (estimate_mean_rate((rng.random(case_count) < 0.91).astype(float)) for _ in range(2))
        lower_limits.append(estimate_unpaired_difference(defence, baseline).bounds(0.025)[0])
    assert np.mean(np.array(lower_limits) > -0.03) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Give exactly one of"),
        ("--rates 15 10", "for 15% write 0.15"),
        ("--below 1", "for 1% write 0.01"),
        ("--below 0", "'below'"),
        ("--rates 0.1 0.1", "--non-inferior"),
        ("--rates 0.5 0.01 --correlation 0.9", "at most 0.1"),
        ("--rates 0.2 0.1 --failures 1", "--failures cannot be combined with --rates"),
    ],
)
def test_invalid_flags_are_rejected_with_a_hint(cli, flags, message):
    process = cli(f"size {flags}")
    assert process.status == 2
    assert message in process.err
