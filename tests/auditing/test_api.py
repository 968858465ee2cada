"""`modelassay.audit` shows the plan's real settings."""

import inspect

import pytest

import modelassay
from modelassay.auditing.config import AuditConfig


def test_signature_and_docstring_name_every_plan_key():
    parameters = inspect.signature(modelassay.audit).parameters
    plan_keys = {field.alias or name for name, field in AuditConfig.model_fields.items()}
    assert parameters.keys() - {"budget", "plan", "trust_pickle", "progress", "unknown_settings"} == plan_keys
    assert [name for name in parameters if f"{name}: " not in modelassay.audit.__doc__] == []


def test_unknown_keyword_gets_nearest_setting():
    with pytest.raises(modelassay.InputError, match="Did you mean 'suggest'"):
        modelassay.audit(sugest=True)
