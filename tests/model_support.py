"""Loading a model and its records as an audit does, without running a check."""

import pytest

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs


def load_audit_inputs(model, members, non_members=None, *, trust_pickle=False, **settings):
    """By default the members serve as the non-members too."""
    in_memory = InMemoryInputs(model, members, members if non_members is None else non_members)
    return load_inputs(AuditConfig.model_validate(settings), in_memory, trust_pickle)


def predict_members(model, members, **settings):
    inputs = load_audit_inputs(model, members, **settings)
    return inputs.target.predict_scores(inputs.members)


def assert_refit_reproduces_target(inputs, tolerance=1e-6):
    """Assert that the target's trainer, given the members, trains a model with the target's non-member scores."""
    refit = inputs.target.trainer.fit(inputs.members, 0)
    expected = inputs.target.predict_scores(inputs.non_members)
    assert refit.predict_scores(inputs.non_members) == pytest.approx(expected, abs=tolerance)
