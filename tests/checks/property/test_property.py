import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import run_audit

from modelassay import InputError


def generate_opposite_groups(row_count):
    """Return records whose slope has the opposite sign for each sex, so that a linear fit reveals their fractions."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=row_count), "sex": rng.choice(["F", "M"], row_count, p=[0.3, 0.7])})
    slopes = np.where(table["sex"] == "F", 1, -1)
    return table.assign(outcome=(table["x"] * slopes + rng.normal(size=row_count) > 0).astype(int))


TABLE = generate_opposite_groups(6000)
MEMBERS, NON_MEMBERS = TABLE[:400], TABLE[400:]
MODEL = LogisticRegression().fit(MEMBERS[["x"]], MEMBERS["outcome"])


def audit_property(members=MEMBERS, non_members=NON_MEMBERS, **config):
    return run_audit(MODEL, members, non_members, label="outcome", only="property", **config)


def test_fraction_of_a_group_that_affects_the_model_is_inferred():
    audit_result = audit_property(sensitive="sex")
    result = audit_result.property
    assert result.group == "F"
    assert result.advantage.low > 0.6
    assert result.inferred_share.low < result.true_share < result.inferred_share.high < 0.5
    assert "reveals how much of its data has sex = F" in str(audit_result)


@pytest.mark.slow
def test_independent_column_gives_no_advantage():
    config, results = {"sensitive": ["sex", "coin"], "property": {"column": "coin", "value": "HEADS"}}, []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        splits = [split.assign(coin=rng.choice(["heads", "tails"], len(split))) for split in (MEMBERS, NON_MEMBERS)]
        results.append(audit_property(*splits, **config).property)
    assert sum(result.advantage.low > 0 for result in results) <= 1
    assert np.mean([result.accuracy.value for result in results]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [({}, "needs a column"), ({"sensitive": "sex", "property": {"value": "X"}}, "has no group 'X'")],
)
def test_invalid_group_is_rejected(config, expected_message):
    with pytest.raises(InputError, match=expected_message):
        audit_property(**config)
