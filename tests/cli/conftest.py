import pytest
from support import run_membership_audit


@pytest.fixture(scope="session")
def leaky_report(leaky):
    return run_membership_audit(leaky.model, leaky.members, leaky.non_members, sensitive="sex")
