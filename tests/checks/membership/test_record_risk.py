"""The table of per-record risk covers every member, and carries the user's identifiers."""

import pandas as pd
import pytest
from sklearn.datasets import make_classification
from support import build_forest, run_membership_audit


@pytest.fixture(scope="module")
def inputs():
    """A forest, its 1,200 members, and too few non-members for all of them to be audited."""
    X, y = make_classification(1400, 8, n_informative=5, flip_y=0.3, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, customer=[f"{index:05}" for index in range(1400)])
    table.loc[0, "customer"] = "=1+1"
    members, non_members = table[:1200], table[1200:]
    return build_forest(8).fit(members.filter(like="x"), members["y"]), members, non_members


def test_every_member_is_scored_under_its_identifier(inputs, tmp_path):
    result = run_membership_audit(*inputs, label="y", id="customer", membership={"references": 8}, out=tmp_path)
    table = pd.read_csv(tmp_path / "record_risk.csv", dtype={"id": str})
    members = table[table["side"] == "member"].sort_values("row")
    assert result.membership.members < 400
    assert members["id"].tolist() == ["'=1+1", *inputs[1]["customer"][1:]]
    assert members["risk"].notna().all()
    assert members["risk"].mean() == pytest.approx(result.membership.auc.value, abs=0.07)
    assert table.loc[table["side"] == "non_member", "id"].str.startswith("01").all()
    assert "00017" not in (tmp_path / "report.json").read_text().replace("0.00017", "")


def test_unscored_members_are_listed_without_a_risk(inputs):
    result = run_membership_audit(*inputs, label="y", membership={"references": 4})
    members = result.record_risk.query("side == 'member'")
    assert sorted(members["row"]) == list(range(1, 1201))
    assert members["risk"].notna().sum() == result.membership.members
    assert not members.loc[members["risk"].isna(), "flagged"].any()
