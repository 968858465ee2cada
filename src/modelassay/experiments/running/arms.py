"""Creating the client of an arm, and listing the conditions that the arm runs under."""

from pathlib import Path
from typing import Any, Protocol

from modelassay.clients.replies import Reply
from modelassay.clients.templates import format_as_text
from modelassay.core.secrets import Secrets
from modelassay.core.user_code import UserCode
from modelassay.experiments.comparison.conditions import is_condition
from modelassay.experiments.config import ExperimentArmConfig, ExperimentConfig
from modelassay.experiments.running.digests import SHORT_DIGEST_LENGTH, compute_json_digest
from modelassay.experiments.running.local_arms import CommandClient, FunctionClient

_MAX_CONDITION_LENGTH = 59
"""A longer value in a request body is represented by its digest."""


class ArmClient(Protocol):
    """Calls one arm: a function, a command or an endpoint."""

    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Send one case's request. A failure is raised, or is the `failure` of the reply."""

    async def close(self) -> None:
        """Release the client's connections."""


def create_arm_client(
    arm: ExperimentArmConfig, experiment: ExperimentConfig, *, directory: Path, user_code: UserCode, secrets: Secrets
) -> ArmClient:
    """Create the client for the type of `arm`. `directory` is that of the experiment file."""
    if arm.python:
        return FunctionClient(user_code.load_function(arm.python), timeout=experiment.timeout)
    if arm.command:
        return CommandClient(arm.command, directory=directory, timeout=experiment.timeout)

    # tenacity and httpx are slow to import.
    from modelassay.clients.retries import RetryPolicy
    from modelassay.clients.text_clients import create_text_client

    endpoint = arm.chat or arm.http
    assert endpoint is not None
    retry_policy = RetryPolicy(experiment.retries)
    return create_text_client(endpoint, secrets=secrets, timeout=experiment.timeout, retry_policy=retry_policy)


def resolve_arm_conditions(arm: ExperimentArmConfig, experiment: ExperimentConfig) -> dict[str, str]:
    """Merge the experiment's conditions, those that the arm's endpoint implies, and the arm's; later ones win."""
    return experiment.conditions | _infer_endpoint_conditions(arm) | arm.conditions


def _infer_endpoint_conditions(arm: ExperimentArmConfig) -> dict[str, str]:
    if chat := arm.chat:
        return {
            "model": chat.model,
            "prompt": _compute_short_digest(chat.system),
            "tools": _compute_short_digest(chat.tools),
            "parameters": _compute_short_digest([chat.parameters, chat.turns]),
        }
    if arm.http:
        values = {name: format_as_text(value) for name, value in arm.http.body.items() if is_condition(name)}
        return {
            name: value if len(value) <= _MAX_CONDITION_LENGTH else _compute_short_digest(value)
            for name, value in values.items()
        }
    return {}


def _compute_short_digest(value: Any) -> str:
    return compute_json_digest(value)[:SHORT_DIGEST_LENGTH]
