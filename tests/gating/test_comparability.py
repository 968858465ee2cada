import json

import pytest
from gating.gate_support import MEMBERS, TRIGGER_NAME, audit_forest, list_failures, replace_fields
from support import generate_people

import modelassay
from modelassay import InputError


def test_different_attack_settings_are_rejected(baseline, weaker_attack_report):
    with pytest.raises(InputError, match=r"membership.references \(6, now 4\)"):
        modelassay.gate(weaker_attack_report, baseline)


def test_different_person_column_is_rejected(baseline):
    with pytest.raises(InputError, match="person"):
        modelassay.gate(replace_fields(baseline, "conditions", person="score"), baseline)


def test_redefined_trigger_is_rejected(full_report):
    trigger = full_report.poisoning.triggers[TRIGGER_NAME].model_copy(update={"target_class": "no"})
    with pytest.raises(InputError, match=f"the trigger '{TRIGGER_NAME}'"):
        modelassay.gate(replace_fields(full_report, "poisoning", triggers={TRIGGER_NAME: trigger}), full_report)


def test_new_training_set_is_compared_and_flagged(baseline):
    members = generate_people(700, 5)
    result = modelassay.gate(audit_forest(training_set=members, members=members), baseline)
    assert result.passed
    assert any("The members changed (from 600 to 700" in flag for flag in result.flags)


@pytest.mark.slow
def test_higher_leakage_on_new_training_set_fails(baseline):
    members = generate_people(700, 5)
    overfitted_report = audit_forest(min_samples_leaf=1, training_set=members, members=members)
    assert "membership.auc" in list_failures(modelassay.gate(overfitted_report, baseline))


@pytest.mark.slow
def test_reordered_records_are_comparable(baseline):
    assert modelassay.gate(audit_forest(members=MEMBERS[::-1]), baseline)


@pytest.mark.slow
def test_model_with_fewer_columns_is_comparable(baseline):
    report = audit_forest(training_set=MEMBERS.drop(columns="sex"), label="outcome")
    assert "membership.auc" in [outcome.name for outcome in modelassay.gate(report, baseline).outcomes]


def test_older_method_version_skips_incomparable_metrics(baseline, overfitted_report, tmp_path):
    document = baseline.to_dict()
    del document["conditions"]["method_version"], document["membership"]["worst_slice"]
    document["membership"]["stand_in"] = "linear"
    (tmp_path / "old.json").write_text(json.dumps(document))
    result = modelassay.gate(overfitted_report, tmp_path / "old.json")
    assert "membership.auc" not in [outcome.name for outcome in result.outcomes]
    assert any("older method" in flag and "nor the membership metrics" in flag for flag in result.flags)
