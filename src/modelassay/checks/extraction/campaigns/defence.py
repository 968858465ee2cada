"""The defence in front of the model, and the campaigns that can run against it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from modelassay.checks.extraction.campaigns.services import GatewayService, Service, SimulatedService
from modelassay.checks.extraction.result import DefenceType
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.guard.config import GuardConfig
from modelassay.guard.profile import Profile
from modelassay.models.http.campaign_patterns import CAMPAIGN_PATTERNS, CampaignPattern
from modelassay.models.http.connection import EndpointConnection
from modelassay.rubric.controls import EXTRACTION_CONTROLS, Control
from modelassay.training.cache import compute_digest

type ServiceFactory = Callable[[], Service]


@dataclass(frozen=True, kw_only=True)
class QueryDefence:
    """What an extraction attacker's queries pass through.

    Attributes:
        type: No defence, a simulated guard, or a real gateway.
        service_factories: For each campaign, a function that starts its service; None if there is no defence.
        controls: The controls that the defence is configured or declared to have.
        digest: A digest of everything that determines its behaviour; None for a real gateway, which is never cached.
    """

    type: DefenceType
    service_factories: Mapping[CampaignPattern, ServiceFactory | None]
    controls: frozenset[Control] = frozenset()
    digest: str | None = None


def build_empty_defence() -> QueryDefence:
    """Return a defence that answers every query unchanged."""
    return QueryDefence(type="none", service_factories=dict.fromkeys(CAMPAIGN_PATTERNS.values()), digest="none")


def build_simulated_guard(config: GuardConfig, profile: Profile | None, seed: int) -> QueryDefence:
    """Return a defence that runs every campaign against a new in-process guard."""
    has_detectors = bool(profile and profile.signals)
    is_enabled: dict[Control, bool] = {
        "query_pattern_monitoring": has_detectors,
        "cross_account_linkage": has_detectors,
        "output_hardening": bool(config.hardening.is_enabled or config.watermark),
        "aggregate_budget": bool(config.budgets.everyone),
        "rate_limit": bool(config.budgets.account),
    }
    return QueryDefence(
        type="guard",
        service_factories=dict.fromkeys(CAMPAIGN_PATTERNS.values(), partial(SimulatedService, config, profile, seed)),
        controls=frozenset(control for control in is_enabled if is_enabled[control]),
        digest=compute_digest(config.model_dump_json(), profile.model_dump_json() if profile else ""),
    )


def build_gateway_defence(
    connection: EndpointConnection, sample: Records, *, window_seconds: float, declared_controls: Iterable[Control]
) -> QueryDefence:
    """Return a defence that runs the plan's campaigns against its endpoint.

    Campaigns get disjoint accounts, because an account that one had exhausted would make the next look well defended.

    Args:
        connection: The open connection to the endpoint.
        sample: Records whose first row is sent to test each account and proxy.
        window_seconds: The period that the query budget applies to.
        declared_controls: The controls that the plan declares.

    Raises:
        InputError: The endpoint rejects an account or a proxy before any campaign.
    """
    endpoint, classes = connection.endpoint, sample.spec.classes
    patterns = [CAMPAIGN_PATTERNS[name] for name in endpoint.campaigns]
    *free_accounts, probe_account = endpoint.accounts
    _verify_access(connection, sample.select_rows(np.arange(1)).to_json_rows(), classes)
    single_account_count = sum(pattern.account_count == 1 for pattern in patterns)
    pool_size = (len(free_accounts) - single_account_count) // max(1, len(patterns) - single_account_count)
    service_factories: dict[CampaignPattern, ServiceFactory] = {}
    for pattern in patterns:
        account_count = 1 if pattern.account_count == 1 else pool_size
        address_count = 1 if pattern.address_count == 1 else max(1, len(endpoint.proxies))
        accounts, free_accounts = tuple(free_accounts[:account_count]), free_accounts[account_count:]
        service_factories[replace(pattern, account_count=account_count, address_count=address_count)] = partial(
            GatewayService,
            connection,
            accounts=accounts,
            probe_account=probe_account,
            classes=classes,
            window_seconds=window_seconds,
        )
    return QueryDefence(
        type="gateway",
        service_factories=service_factories,
        controls=EXTRACTION_CONTROLS.intersection(declared_controls),
    )


def _verify_access(connection: EndpointConnection, rows: list[Any], classes: tuple[Any, ...] | None) -> None:
    """Send `rows` through every account and proxy, since an invalid key or proxy would be mistaken for a defence."""
    endpoint = connection.endpoint
    hint = "before any campaign. Check it, or wait for its rate limit to reset."
    for account in endpoint.accounts:
        if connection.predict_scores(rows, classes, account, None) is None:
            raise InputError(f"The endpoint rejects the account {account} of endpoint.accounts {hint}")
    for number, proxy in enumerate(endpoint.proxies, start=1):
        if connection.predict_scores(rows, classes, endpoint.accounts[-1], proxy) is None:
            raise InputError(f"The endpoint rejects proxy number {number} of endpoint.proxies {hint}")
