"""Building the guard or gateway that stands between the extraction attacker and the model."""

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import AuditInputs
from modelassay.checks.extraction.campaigns.defence import (
    QueryDefence,
    build_empty_defence,
    build_gateway_defence,
    build_simulated_guard,
)
from modelassay.core.errors import InputError, format_values
from modelassay.guard.columns import match_columns
from modelassay.guard.config import load_guard_config
from modelassay.guard.profile import Profile, read_profile
from modelassay.hardening import HardeningConfig
from modelassay.models.http.connection import EndpointConnection

_GUARD_WITHOUT_BUDGETS = {"budgets": {"account": (), "group": ()}}


def build_query_defence(
    config: AuditConfig,
    inputs: AuditInputs,
    *,
    connection: EndpointConnection | None = None,
    hardening: HardeningConfig | None = None,
) -> QueryDefence:
    """Return the plan's gateway, its simulated guard, or no defence.

    Args:
        config: The plan.
        inputs: The audited model and its records.
        connection: The open connection to `config.endpoint`.
        hardening: A defence arm's output hardening, which replaces the guard's own.
    """
    if connection and connection.endpoint.accounts:
        assert inputs.non_members
        return build_gateway_defence(
            connection,
            inputs.non_members,
            window_seconds=config.extraction.window_seconds,
            declared_controls=config.controls,
        )
    if connection and inputs.model is not None:
        raise InputError(
            "With both model and endpoint set, the endpoint is only for campaigns. List endpoint.accounts."
        )
    is_hardened = hardening is not None and hardening.is_enabled
    if config.guard is None and not is_hardened:
        return build_empty_defence()
    guard_config = load_guard_config(_GUARD_WITHOUT_BUDGETS if config.guard is None else config.guard)
    if is_hardened:
        guard_config = guard_config.model_copy(update={"hardening": hardening})
    needs_classes = guard_config.hardening.top_k or guard_config.hardening.label_only or guard_config.watermark
    if needs_classes and inputs.target.output_type == "values":
        raise InputError("A regressor has no classes, so top_k, label_only and watermark do not apply. Remove them.")
    profile = read_profile(guard_config.profile) if guard_config.profile else None
    if profile and inputs.columns.features:
        _validate_profile_columns(profile, inputs)
    return build_simulated_guard(guard_config, profile, config.seed)


def _validate_profile_columns(profile: Profile, inputs: AuditInputs) -> None:
    monitored, features = [feature.name for feature in profile.features], inputs.columns.features
    has_names = inputs.members.spec.layout in ("frame", "dicts")
    matched = match_columns(monitored, features) if has_names else monitored[: len(features)]
    if missing := [name for name in monitored if name not in matched]:
        raise InputError(
            f"The guard's profile has the column {format_values(missing)}, but the model does not. "
            "Calibrate the guard again with --ignore for that column."
        )
