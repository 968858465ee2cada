"""The services that a campaign runs against: an in-process guard, or the plan's real endpoint."""

import time
from collections.abc import Callable
from typing import Any, Protocol, override

from modelassay.checks.extraction.campaigns.traffic import PROBE_ACCOUNT_INDEX, Request
from modelassay.core.arrays import Floats
from modelassay.guard import Caller, Guard, RefusedError
from modelassay.guard.config import GuardConfig
from modelassay.guard.profile import Profile
from modelassay.models.http.connection import EndpointConnection

_MAX_BENIGN_GATEWAY_BATCH_SIZE = 10


class Service(Protocol):
    """A defended model. Each campaign gets a new instance.

    Attributes:
        attack_batch_size: The maximum number of rows in one of the attacker's requests.
        benign_batch_size: The number of rows in a benign request.
    """

    attack_batch_size: int
    benign_batch_size: int

    def can_send(self, request: Request) -> bool:
        """Return whether there is an account to send `request` from."""

    def send_request(self, request: Request, rows: list[Any], exact_scores: Floats) -> Floats | None:
        """Return the scores that the client receives for `rows`, or None if the request is rejected.

        `exact_scores` are the undefended model's scores. They are empty if only admission is of interest.
        """

    def get_alert_counter(self) -> int:
        """Return a number that increases with every alert."""

    def get_elapsed_seconds(self) -> float:
        """Return the time since the start of the campaign."""


class SimulatedService(Service):
    """A guard with an empty in-memory store, on a simulated clock."""

    attack_batch_size = 1
    benign_batch_size = 4

    def __init__(self, config: GuardConfig, profile: Profile | None, seed: int) -> None:
        self.has_watermark = config.watermark is not None
        self._time = 0.0
        self._alerts: list[Any] = []
        self._guard = Guard(
            config.model_copy(update={"store": ":memory:"}),
            profile=profile,
            key=f"simulation {seed}",
            clock=self.get_elapsed_seconds,
            on_alarm=lambda alert, timestamp: self._alerts.append(alert),
        )

    @override
    def can_send(self, request: Request) -> bool:
        return True

    @override
    def send_request(self, request: Request, rows: list[Any], exact_scores: Floats) -> Floats | None:
        self._time = request.time
        # Account names and addresses are hashed into the guard's state, so changing them changes the results.
        role, subnet = ("customer", "100") if request.is_benign else ("attacker", "0")
        address = f"2001:db8:{request.address_index % 2**16:x}:{subnet}::1"
        caller = Caller(f"{role} {request.account_index}", address, established=request.is_established)
        try:
            self._guard.admit(rows, caller)
        except RefusedError:
            return None
        if self._guard.modifies_outputs and len(exact_scores):
            return self._guard.harden(exact_scores, rows, caller)
        return exact_scores

    @override
    def get_alert_counter(self) -> int:
        return len(self._alerts)

    @override
    def get_elapsed_seconds(self) -> float:
        return self._time

    def verify_watermark(self, predict_suspect: Callable[[list[Any]], list[int]]) -> bool:
        """Return whether the watermark attributes the suspect model to the attacker's first account."""
        return self._guard.trace(predict_suspect).account == self._guard.name_of("attacker 0")


class GatewayService(Service):
    """The user's own gateway. Any growth of its alert log counts as an alert.

    Args:
        connection: The open connection to the plan's endpoint.
        accounts: The attacker's accounts in this campaign.
        probe_account: An account that no campaign uses.
        classes: The model's classes; None for a regressor.
        window_seconds: The budget window, which is compressed to `endpoint.campaign_seconds` of real time.
    """

    def __init__(
        self,
        connection: EndpointConnection,
        *,
        accounts: tuple[str, ...],
        probe_account: str,
        classes: tuple[Any, ...] | None,
        window_seconds: float,
    ) -> None:
        self._connection, self._endpoint = connection, connection.endpoint
        self._accounts, self._probe_account = accounts, probe_account
        self._classes, self._window_seconds = classes, window_seconds
        self._start_time = time.monotonic()
        self.attack_batch_size = self._endpoint.batch
        self.benign_batch_size = min(self._endpoint.batch, _MAX_BENIGN_GATEWAY_BATCH_SIZE)

    @override
    def can_send(self, request: Request) -> bool:
        return not request.is_benign or bool(self._endpoint.customer_accounts)

    @override
    def send_request(self, request: Request, rows: list[Any], exact_scores: Floats) -> Floats | None:
        scheduled_time = request.time / self._window_seconds * self._endpoint.campaign_seconds
        time.sleep(max(0.0, scheduled_time - self.get_elapsed_seconds()))
        proxies = () if request.is_benign else self._endpoint.proxies
        proxy = proxies[request.address_index % len(proxies)] if proxies else None
        return self._connection.predict_scores(rows, self._classes, self._get_account(request), proxy)

    @override
    def get_alert_counter(self) -> int:
        log_path = self._endpoint.alarm_log
        return log_path.stat().st_size if log_path and log_path.exists() else 0

    @override
    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def _get_account(self, request: Request) -> str:
        if request.account_index == PROBE_ACCOUNT_INDEX:
            return self._probe_account
        accounts = self._endpoint.customer_accounts if request.is_benign else self._accounts
        return accounts[request.account_index % len(accounts)]
