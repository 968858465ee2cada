import numpy as np
import pytest
from soundness_support import (
    audit_membership,
    build_booster,
    find_diagnostic,
    fit_model,
    generate_table,
    get_inference_level,
)
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_membership_audit

import modelassay
from modelassay.checks.groups import POOLED_GROUP_NAME
from modelassay.checks.membership.selection import SELECTION_FOLD_COUNT
from modelassay.checks.membership.slices import measure_slices
from modelassay.stats.roc import Roc


def test_exposed_rare_class_caps_the_level_and_appears_in_the_summary():
    members, non_members = (generate_table(2000, seed, offset=-3.1) for seed in (1, 2))
    result = audit_membership(fit_model(build_booster(), members), members, non_members)
    worst_slice = result.membership.worst_slice
    assert (worst_slice.name, worst_slice.exposure) == ("class 1", "confirmed")
    assert result.membership.auc.high < 0.65 < worst_slice.auc.low
    assert get_inference_level(result) == (0.5, "placed")
    assert "most exposed in class 1" in str(result)
    assert not modelassay.gate(result, at_most={"membership.worst_slice.auc": 0.65})


@pytest.mark.slow
def test_class_too_small_to_measure_gives_insufficient_evidence():
    members, non_members = generate_table(2000, 1, offset=-3.1), generate_table(600, 2, offset=-3.1)
    assert non_members["y"].sum() < 20
    result = audit_membership(fit_model(build_booster(), members), members, non_members, membership={})
    assert find_diagnostic(result, "unmeasured_slice").understates
    assert get_inference_level(result) == (0.5, "insufficient evidence")


@pytest.mark.slow
@pytest.mark.parametrize(("slice_count", "split_size"), [(2, 20), (15, 25), (3, 300)])
def test_random_scores_rarely_expose_a_slice(slice_count, split_size):
    rng, indices = np.random.default_rng(0), np.arange(2 * split_size * slice_count)
    slices = {str(index): indices // (2 * split_size) == index for index in range(slice_count)}
    rocs = [Roc(rng.random(len(indices)), indices % 2 == 0) for _ in range(100)]
    worst_slices = [measure_slices({"random": roc}, indices % SELECTION_FOLD_COUNT, slices)[0] for roc in rocs]
    assert sum(result.exposure != "not found" for result in worst_slices) <= 5


def test_large_groups_are_reported_and_small_groups_are_pooled():
    clans = ["large"] * 500 + [f"tiny{index % 20}" for index in range(300)]
    members, non_members = generate_people(800, 1), generate_people(800, 2)
    model = fit_on_table(build_pipeline(build_forest(8)), members)
    result = run_membership_audit(
        model, members.assign(clan=clans), non_members.assign(clan=clans), label="outcome", sensitive=["clan", "age"]
    )
    assert list(result.membership.by_group["clan"]) == ["large", POOLED_GROUP_NAME]
    assert set(result.membership.by_class) == {"yes", "no"}
    assert "tiny" not in result.to_json() + result.to_html()
