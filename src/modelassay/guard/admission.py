"""Admission control: applying the budgets and the monitor to one request, within one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple

from modelassay.guard.budgets import SlidingWindow, Usage
from modelassay.guard.config import SECONDS_PER_DAY, Budget, GuardConfig
from modelassay.guard.hashing import QuerySketch
from modelassay.guard.monitor import LINKAGE_THRESHOLD, monitor_queries
from modelassay.guard.profile import Profile
from modelassay.guard.state import AccountState, GlobalState, GroupState, StateSession

BudgetScope = Literal["account", "group", "everyone", "newcomers"]
RejectionReason = BudgetScope | Literal["monitor", "too many rows", "store"]

_SHARED_SCOPES = ("group", "everyone", "newcomers")
_MIN_ACTIVE_DAYS = 3
_BUDGET_ALERT_INTERVAL_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class AdmissionRequest:
    """A request, with keyed hashes instead of the caller's account, identity and network."""

    account_id: str
    identity_group: str | None
    network_group: str | None
    is_trusted: bool
    row_count: int
    sketches: Sequence[QuerySketch]
    timestamp: float


class Rejection(NamedTuple):
    """Why a request is rejected, and the seconds until a retry can succeed (0 if it cannot)."""

    reason: RejectionReason
    retry_after: float = 0


class AdmissionDecision(NamedTuple):
    """The rejection of a request, or None if it is admitted, and the alerts to emit once the transaction commits."""

    rejection: Rejection | None
    alerts: list[dict[str, Any]]


class AdmissionController:
    """Decides one request and updates the state in `session`. The caller saves the session."""

    def __init__(
        self, request: AdmissionRequest, session: StateSession, *, config: GuardConfig, profile: Profile | None
    ) -> None:
        self._request, self._session, self._config, self._profile = request, session, config, profile
        self._account = session.load_state(AccountState, request.account_id)
        self._global_state = session.load_state(GlobalState)
        self._alerts: list[dict[str, Any]] = []

    def decide_request(self) -> AdmissionDecision:
        """Admit the request and consume its rows from the budgets, or reject it."""
        row_count = self._request.row_count
        rejection = self._find_rejection()
        # Rejected queries reveal nothing to the caller, so they are not monitored.
        if rejection is None and self._profile and self._profile.signals:
            self._run_monitor(self._profile)
            rejection = self._find_rejection()
        if rejection is None:
            self._add_usage(row_count, include_account=True)
            self._record_activity()
        elif rejection.reason in _SHARED_SCOPES:
            self._add_budget_alert(f"{rejection.reason} budget")
        self._global_state.increment_counter(f"rows {rejection.reason if rejection else 'answered'}", row_count)
        return AdmissionDecision(rejection, self._alerts)

    def refund_budget(self, *, include_account: bool) -> None:
        """Return the request's rows to the shared budgets and, if `include_account`, to the account's budget."""
        self._add_usage(-self._request.row_count, include_account=include_account)

    def _add_usage(self, row_count: int, *, include_account: bool) -> None:
        # Budgets with the same usage and window length share one counter, which must be updated only once.
        distinct_windows = {
            (id(window.usage), window.seconds): window
            for scope, windows in self._build_windows().items()
            if include_account or scope != "account"
            for window in windows
        }
        for window in distinct_windows.values():
            window.add_rows(row_count, self._request.timestamp)

    def _find_rejection(self) -> Rejection | None:
        """Return the account's block, or else the exhausted budget with the longest wait."""
        row_count, now = self._request.row_count, self._request.timestamp
        if self._account.blocked_until > now:
            return Rejection("monitor", self._account.blocked_until - now)
        rejection, max_wait_seconds = None, 0.0
        for scope, windows in self._build_windows().items():
            for window in windows:
                if (wait_seconds := window.compute_wait_seconds(row_count, now)) > max_wait_seconds:
                    rejection, max_wait_seconds = Rejection(scope, wait_seconds), wait_seconds
        return Rejection("too many rows") if max_wait_seconds == inf else rejection

    def _build_windows(self) -> dict[BudgetScope, list[SlidingWindow]]:
        budgets, account_usage, global_state = self._config.budgets, self._account.usage, self._global_state
        windows: dict[BudgetScope, list[SlidingWindow]] = {
            "account": [
                *_create_windows(account_usage, budgets.account),
                *_create_windows(account_usage, budgets.everyone, budgets.account_share),
            ],
            "everyone": _create_windows(global_state.usage, budgets.everyone),
            "group": [],
        }
        for group in self._list_groups():
            windows["group"] += _create_windows(self._session.load_state(GroupState, group).usage, budgets.group)
        if not self._is_established():
            new_account_usage = global_state.new_account_usage
            windows["newcomers"] = _create_windows(new_account_usage, budgets.everyone, budgets.newcomer_share)
        return windows

    def _list_groups(self) -> list[str]:
        return self._account.list_groups(self._request.identity_group, self._request.timestamp)

    def _is_established(self) -> bool:
        account, request = self._account, self._request
        if request.is_trusted:
            return True
        if account.first_request_time is None or account.active_day_count < _MIN_ACTIVE_DAYS:
            return False
        return request.timestamp - account.first_request_time >= self._config.established_after_days * SECONDS_PER_DAY

    def _record_activity(self) -> None:
        account, now = self._account, self._request.timestamp
        if account.first_request_time is None:
            account.first_request_time = now
        if (day := int(now // SECONDS_PER_DAY)) != account.last_active_day:
            account.active_day_count += 1
            account.last_active_day = day

    def _run_monitor(self, profile: Profile) -> None:
        """Update the CUSUMs, then start or end a campaign, and block or link the account."""
        account, global_state, request = self._account, self._global_state, self._request
        detections = monitor_queries(request.sketches, request.account_id, profile=profile, session=self._session)
        if detections.pooled_signals and global_state.campaign_id is None:
            global_state.campaign_id = f"campaign-{global_state.query_count}"
            self._add_alert("campaign", signals=sorted(detections.pooled_signals), group=global_state.campaign_id)
        elif max(global_state.cusums.values(), default=0) < 1:
            global_state.campaign_id = None
        if detections.account_signals:
            self._block_account("account", signals=sorted(detections.account_signals))
        elif account.linkage_cusum >= LINKAGE_THRESHOLD and not self._is_established():
            if global_state.campaign_id:
                self._block_account("linked account", group=global_state.campaign_id)
            elif request.network_group:  # a network links only accounts that are suspicious themselves
                account.linked_group = request.network_group
                account.linked_until = request.timestamp + self._config.block_seconds

    def _block_account(self, alert_type: str, **details: Any) -> None:
        """Block the account, which afterwards starts again as a new account."""
        account = self._account
        account.blocked_until = self._request.timestamp + self._config.block_seconds
        account.cusums, account.linkage_cusum = {}, 0
        account.first_request_time, account.active_day_count = None, 0
        self._add_alert(alert_type, **details)

    def _add_budget_alert(self, alert_type: str) -> None:
        next_alert_times, now = self._global_state.next_alert_times, self._request.timestamp
        if next_alert_times.get(alert_type, -inf) <= now:
            next_alert_times[alert_type] = now + _BUDGET_ALERT_INTERVAL_SECONDS
            self._add_alert(alert_type, groups=self._list_groups())

    def _add_alert(self, alert_type: str, **details: Any) -> None:
        self._global_state.increment_counter(f"alarms {alert_type}")
        self._alerts.append({"alarm": alert_type, "account": self._request.account_id, **details})


def _create_windows(usage: Usage, budgets: Sequence[Budget], fraction: float = 1) -> list[SlidingWindow]:
    return [SlidingWindow(usage, budget.rows * fraction, budget.seconds) for budget in budgets]
