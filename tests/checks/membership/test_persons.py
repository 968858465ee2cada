import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from soundness_support import audit_membership, build_booster, find_diagnostic, fit_model, generate_table
from support import run_membership_audit


def generate_persons(person_count, seed, first_id=0):
    return generate_table(8 * person_count, seed).assign(patient_id=first_id + np.arange(8 * person_count) // 8)


def test_combined_records_of_a_person_determine_the_level():
    members, non_members = generate_persons(120, 1), generate_persons(120, 2, first_id=1000)
    controls = {"access_control": "Staff only"}
    leaky_result, safe_result = (
        audit_membership(fit_model(estimator, members), members, non_members, person="patient_id", controls=controls)
        for estimator in (build_booster(), LogisticRegression())
    )
    assert leaky_result.membership.auc.high < 0.8 < leaky_result.membership.per_person.auc.value
    assert leaky_result.rubric.inference.level <= 0.25
    assert safe_result.membership.per_person.auc.low < 0.6


def test_undeclared_person_column_caps_the_level():
    members, non_members = generate_persons(100, 1), generate_persons(100, 2, first_id=1000)
    result = audit_membership(fit_model(LogisticRegression(), members), members, non_members)
    assert "--person" in find_diagnostic(result, "unnamed_persons").message
    assert result.rubric.inference.level == 0.5


@pytest.mark.slow
def test_random_row_split_is_resplit_by_person():
    table = generate_persons(150, 1).sample(frac=1, random_state=0)
    members, non_members = table[:900], table[900:]
    result = audit_membership(fit_model(build_booster(), members), members, non_members, person="patient_id")
    assert "split by row and not by person" in find_diagnostic(result, "shared_persons").message
    assert result.membership.basis == "resplit"
    assert result.membership.per_person.auc.value > 0.8


def test_persons_in_both_splits_are_excluded(leaky):
    members = leaky.members.assign(person_id=np.arange(400) // 2)
    non_members = leaky.non_members.assign(person_id=(np.arange(400) // 2 + 190).astype(str))
    result = run_membership_audit(leaky.model, members, non_members, person="person_id")
    assert (result.membership.members, result.membership.non_members) == (380, 380)
