"""The Guard, on which the function wrapper, the middleware and the server are built."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.guard.admission import AdmissionController, AdmissionRequest, Rejection
from modelassay.guard.alerts import format_metrics, log_alert, log_warning
from modelassay.guard.callers import Caller, get_network
from modelassay.guard.columns import ColumnMatcher, ColumnMismatchError
from modelassay.guard.config import MEMORY_STORE, SECONDS_PER_DAY, GuardConfig, WatermarkConfig, load_guard_config
from modelassay.guard.drift import DriftDetector
from modelassay.guard.hashing import Hasher, HashKey
from modelassay.guard.profile import FeatureValue, Profile, read_profile
from modelassay.guard.rows import MAX_ROWS, Row, TooManyRowsError, convert_input_to_rows
from modelassay.guard.state import AccountState, GlobalState, StateSession
from modelassay.guard.stores.base import StoreError, Transaction
from modelassay.guard.stores.factory import open_store
from modelassay.guard.watermark.embedding import (
    PROBABILITIES_REQUIRED_MESSAGE,
    EmbeddingResult,
    WatermarkEmbedder,
    build_queries,
)
from modelassay.guard.watermark.encryption import EncryptedStore, read_watermark_key
from modelassay.guard.watermark.log import read_totals
from modelassay.guard.watermark.result import TraceResult
from modelassay.guard.watermark.verification import SuspectModel, verify_watermark
from modelassay.hardening import harden_scores

HASH_KEY_VARIABLE = "MODELASSAY_GUARD_KEY"

_MIN_STATE_TTL_SECONDS = 90 * SECONDS_PER_DAY
_STORE_RETRY_AFTER_SECONDS = 5
_ALERT_INTERVAL_SECONDS = 60


class RefundFunction(Protocol):
    """Refunds the rows of one admitted request."""

    def __call__(self, include_account: bool = True) -> None:
        """Return the rows to the shared budgets and, if `include_account`, to the account's budget."""


class RefusedError(Exception):
    """The guard rejected a request. The message is safe to send to the client.

    Args:
        verdict: The guard's rejection, from which the attributes are taken.

    Attributes:
        status: The HTTP status: 429 for a budget or the monitor, 413 for too many rows, 503 for a store failure.
        reason: The exhausted budget ("account", "group", "everyone" or "newcomers"), "monitor", "too many rows" or
            "store". Do not send it to the client: it tells an attacker which defence applied.
        retry_after: The seconds until a retry can succeed; 0 for too many rows.
    """

    def __init__(self, verdict: Rejection) -> None:
        self.reason, self.retry_after = verdict.reason, ceil(verdict.retry_after)
        match verdict.reason:
            case "store":
                self.status, message = 503, "The service is unavailable."
            case "too many rows":
                self.status, message = 413, str(TooManyRowsError())
            case _:  # one message for every budget and the monitor, so that an attacker cannot distinguish them
                self.status, message = 429, "The query limit is reached. Try again later."
        super().__init__(message)


class Guard:
    """Enforces row budgets, monitors queries, and hardens and watermarks a model's outputs.

    Args:
        settings: The path of a TOML file, or a mapping with the same keys. None uses the defaults.
        profile: A profile of benign traffic, which overrides the `profile` file in `settings`.
        key: The secret key of the hashes and the noise. Default: MODELASSAY_GUARD_KEY, or else a random key that is
            saved in the store. With the ":memory:" store it is also the watermark's key.
        clock: Returns the current Unix time, in seconds.
        on_alarm: Called with each alert and its Unix time, instead of writing to the logger and to `alarm_log`.

    Attributes:
        settings: The validated configuration.
        profile: The profile in use, or None if queries are not monitored.
        max_rows: The maximum number of rows in one request.

    Raises:
        InputError: The configuration or the profile is invalid, or the watermark's key is missing or wrong.
    """

    def __init__(
        self,
        settings: str | Path | Mapping[str, Any] | GuardConfig | None = None,
        *,
        profile: Profile | None = None,
        key: str | None = None,
        clock: Callable[[], float] = time.time,
        on_alarm: Callable[[Mapping[str, Any], float], None] | None = None,
    ) -> None:
        config = settings if isinstance(settings, GuardConfig) else load_guard_config(settings)
        self.settings = config
        self.profile = profile or (read_profile(config.profile) if config.profile else None)
        self.column_matcher = ColumnMatcher(self.profile) if self.profile else None
        self.max_rows = min([MAX_ROWS, *(budget.rows for budget in config.budgets.account)])
        self._clock = clock
        self._emit_alert = on_alarm or (lambda alert, timestamp: log_alert(alert, timestamp, config.alarm_log))
        self._next_alert_times: dict[str, float] = {}
        self._store = open_store(config.store)
        self._encrypted_store = self._open_encrypted_store(key)
        self._hash_key = HashKey(key or os.environ.get(HASH_KEY_VARIABLE))
        self._drift_detector = DriftDetector(self.profile) if self.profile else None
        budgets = (*config.budgets.account, *config.budgets.group, *config.budgets.everyone)
        self._ttl_seconds = max(
            _MIN_STATE_TTL_SECONDS, config.block_seconds, *(2 * budget.seconds for budget in budgets)
        )
        if self.profile and not self.profile.signals:
            log_warning("profile signals", "The profile has no signals, so the monitor is off. Only budgets apply.")

    @property
    def modifies_outputs(self) -> bool:
        """Whether hardening or the watermark is enabled, so that outputs must pass through `harden`."""
        return self.settings.hardening.is_enabled or self.settings.watermark is not None

    def wrap(self, predict: Callable[..., Any]) -> Callable[..., Any]:
        """Put the guard in front of a predict function.

        Args:
            predict: Takes a DataFrame, an array, a list of rows or a dict of columns, and returns one output per row.
                Scores are hardened; class labels are returned unchanged.

        Returns:
            A function `(features, caller)`, where `caller` is a Caller or an account's name. It raises RefusedError if
            the guard rejects the request.
        """

        def predict_guarded(features: Any, caller: Caller | str) -> Any:
            """Return the hardened outputs for `features`, or raise RefusedError if the guard rejects `caller`."""
            try:
                rows = convert_input_to_rows(features, self.max_rows)
            except TooManyRowsError:
                raise RefusedError(Rejection("too many rows")) from None
            caller = Caller(caller) if isinstance(caller, str) else caller
            refund_budget = self.admit(rows, caller)
            try:
                outputs = predict(features)
            except Exception:
                refund_budget(include_account=False)
                raise
            if self.modifies_outputs and not _is_label_array(outputs):
                return self.harden(outputs, rows, caller)
            if self.settings.watermark:
                raise InputError(PROBABILITIES_REQUIRED_MESSAGE)
            return outputs

        return predict_guarded

    def admit(self, rows: Sequence[Row], caller: Caller) -> RefundFunction:
        """Monitor the rows of one request, and consume them from the caller's budgets.

        Args:
            rows: The queries, each a mapping by column name, a list of values or a text.
            caller: The sender of the request.

        Returns:
            A function that refunds the rows, for use if the prediction fails. With `include_account=False` it refunds
            the shared budgets only.

        Raises:
            RefusedError: The request is rejected.
            InputError: The rows do not have the profile's columns.
        """
        now = self._clock()
        if len(rows) > self.max_rows:  # checked before any per-row work
            raise RefusedError(Rejection("too many rows"))
        feature_values = self._read_feature_values(rows, now)
        requests: dict[Hasher, AdmissionRequest] = {}

        def get_request(hasher: Hasher) -> AdmissionRequest:
            if hasher not in requests:
                requests[hasher] = self._build_request(
                    hasher, caller, now=now, row_count=len(rows), feature_values=feature_values
                )
            return requests[hasher]

        def create_controller(session: StateSession) -> AdmissionController:
            request = get_request(self._hash_key.load_hasher(session.transaction))
            return AdmissionController(request, session, config=self.settings, profile=self.profile)

        def refund_budget(include_account: bool = True) -> None:
            with suppress(StoreError):
                self._update_state(
                    lambda session: create_controller(session).refund_budget(include_account=include_account)
                )

        if self._hash_key.is_synchronized:  # hash outside the transaction, which rehashes only if the key has changed
            get_request(self._hash_key.hasher)
        try:
            decision = self._update_state(lambda session: create_controller(session).decide_request())
        except StoreError as error:
            self._handle_store_error(error, now)
            return lambda include_account=True: None
        for alert in decision.alerts:
            self._emit_alert(alert, now)
        if decision.rejection:
            raise RefusedError(decision.rejection)
        return refund_budget

    def harden(self, scores: Any, rows: Sequence[Row], caller: Caller) -> Floats:
        """Apply the watermark and then the hardening transforms to the outputs for admitted rows.

        Args:
            scores: Class probabilities of shape (row_count, class_count), or one regression value per row.
            rows: The queries. A repeated query gets the same noise and the same watermark.
            caller: The sender, whom the watermark log records.

        Returns:
            The scores to send to the caller, in the same shape.

        Raises:
            ValueError: `scores` does not match `rows`, or a transform needs probabilities and `scores` are not.
            RefusedError: The store is needed and unavailable, and `if_store_fails` is "refuse".
        """
        outputs, hardening = np.asarray(scores, dtype=np.float64), self.settings.hardening
        if outputs.ndim not in (1, 2) or len(outputs) != len(rows):
            raise ValueError(f"scores must have one output for each of the {len(rows)} rows, not shape {outputs.shape}")
        if self.settings.watermark and self._encrypted_store:
            outputs = self._embed_watermark(
                outputs, rows, caller, config=self.settings.watermark, encrypted_store=self._encrypted_store
            )
        return harden_scores(outputs, hardening, self._compute_noise_seeds(rows) if hardening.noise else [])

    def trace(self, suspect: SuspectModel, alpha: float = 0.001) -> TraceResult:
        """Test whether a model was trained on watermarked responses, and attribute it to an account or a group.

        Args:
            suspect: Takes a list of rows and returns each row's predicted class, as an index into the served scores.
            alpha: The significance level, which bounds the probability of a false positive for one suspect.

        Returns:
            The p-values, and the account and group for which they are below `alpha`.

        Raises:
            InputError: The watermark is not configured, or `alpha` or the output of `suspect` is invalid.
        """
        if self._encrypted_store is None:
            raise InputError("The settings have no [watermark]. Use those of the guard that served the queries.")
        return verify_watermark(suspect, self._store, self._encrypted_store, alpha=alpha)

    def name_of(self, account: str) -> str:
        """Return the keyed hash that identifies an account in alerts and in the result of `trace`.

        Args:
            account: The account's name or API key, as in `Caller.account`.
        """
        try:
            if not self._hash_key.is_configured:
                self._store.run_transaction(self._hash_key.load_hasher)
        except StoreError:
            if not self._hash_key.is_synchronized:
                raise
        return self._hash_key.hasher.hash_account(account)

    def unblock(self, name: str) -> bool:
        """Remove the monitor's block and network link from an account.

        Args:
            name: The account's keyed hash, from an alert or from `name_of`.

        Returns:
            Whether the account was blocked.
        """

        def remove_block(session: StateSession) -> bool:
            account = session.load_state(AccountState, name)
            was_blocked = account.blocked_until > self._clock()
            account.blocked_until, account.linked_group = 0, None
            return was_blocked

        return self._update_state(remove_block)

    def metrics(self) -> str:
        """Return the counters in the Prometheus text format. They are in the store, so they cover all workers."""
        try:
            global_state = self._store.run_transaction(
                lambda transaction: StateSession(transaction, self._ttl_seconds).load_state(GlobalState)
            )
        except StoreError:
            return format_metrics(None)
        return format_metrics(global_state.counters)

    def _open_encrypted_store(self, key: str | None) -> EncryptedStore | None:
        if self.settings.watermark is None:
            return None
        watermark_key = key if key and self.settings.store == MEMORY_STORE else read_watermark_key()
        encrypted_store = EncryptedStore(watermark_key, self.settings.watermark.ledger)
        with suppress(StoreError):  # a wrong key fails at startup; an unavailable store is handled per request
            read_totals(self._store, encrypted_store)
        return encrypted_store

    def _embed_watermark(
        self,
        scores: Floats,
        rows: Sequence[Row],
        caller: Caller,
        *,
        config: WatermarkConfig,
        encrypted_store: EncryptedStore,
    ) -> Floats:
        now = self._clock()
        queries = build_queries(scores, rows, hasher=encrypted_store.hasher, column_matcher=self.column_matcher)

        def run_embedder(transaction: Transaction) -> EmbeddingResult:
            request = self._build_request(self._hash_key.load_hasher(transaction), caller, now=now)
            account = StateSession(transaction, self._ttl_seconds).load_state(AccountState, request.account_id)
            groups = account.list_groups(request.identity_group, now)
            embedder = WatermarkEmbedder(
                transaction, encrypted_store, config=config, account_id=request.account_id, groups=groups
            )
            return embedder.apply_watermark(scores, queries)

        try:
            result = self._store.run_transaction(run_embedder)
        except StoreError as error:
            self._handle_store_error(error, now)
            return scores
        if result.has_filled_log:
            self._emit_alert({"alarm": "watermark ledger full", "ledger": config.ledger}, now)
        return result.scores

    def _compute_noise_seeds(self, rows: Sequence[Row]) -> list[int]:
        if not self._hash_key.is_synchronized:
            try:
                self._store.run_transaction(self._hash_key.load_hasher)
            except StoreError as error:  # with if_store_fails="allow", this worker's initial key seeds the noise
                self._handle_store_error(error, self._clock())
        return [self._hash_key.hasher.hash_row(row, self.column_matcher) for row in rows]

    def _read_feature_values(self, rows: Sequence[Row], now: float) -> list[list[FeatureValue]]:
        """Return each row's values in the order of the profile's features; nothing if there is no profile."""
        if self.column_matcher is None or self._drift_detector is None:
            return []
        try:
            self.column_matcher.validate_rows(rows)
            feature_values = [self.column_matcher.get_values(row) for row in rows]
        except ColumnMismatchError as error:
            if self._acquire_alert_slot("profile columns", now):
                log_warning("profile columns", f"{error} If the request is valid, calibrate on its columns.")
            raise
        self._drift_detector.record_rows(feature_values)
        return feature_values

    def _build_request(
        self,
        hasher: Hasher,
        caller: Caller,
        *,
        now: float,
        row_count: int = 0,
        feature_values: Sequence[list[FeatureValue]] = (),
    ) -> AdmissionRequest:
        network = get_network(caller.address)
        return AdmissionRequest(
            account_id=hasher.hash_account(caller.account),
            identity_group=f"identity-{hasher.hash_value(('identity', caller.identity))}" if caller.identity else None,
            network_group=f"network-{hasher.hash_value(('network', network))}" if network else None,
            is_trusted=caller.established,
            row_count=row_count,
            sketches=[hasher.build_sketch(values, self.profile) for values in feature_values] if self.profile else (),
            timestamp=now,
        )

    def _update_state[T](self, operation: Callable[[StateSession], T]) -> T:
        """Run `operation` in a transaction, and save the states that it changes."""

        def run_session(transaction: Transaction) -> T:
            session = StateSession(transaction, self._ttl_seconds)
            result = operation(session)
            session.save_changes()
            return result

        return self._store.run_transaction(run_session)

    def _acquire_alert_slot(self, alert_type: str, now: float) -> bool:
        """Return whether this worker may emit the alert: once per _ALERT_INTERVAL_SECONDS for each type."""
        if now < self._next_alert_times.get(alert_type, now):
            return False
        self._next_alert_times[alert_type] = now + _ALERT_INTERVAL_SECONDS
        return True

    def _handle_store_error(self, error: StoreError, now: float) -> None:
        """Emit an alert, and raise RefusedError unless `if_store_fails` is "allow"."""
        if self._acquire_alert_slot("store", now):
            self._emit_alert({"alarm": "store", "error": str(error)}, now)
        if self.settings.if_store_fails != "allow":
            raise RefusedError(Rejection("store", _STORE_RETRY_AFTER_SECONDS)) from error


def _is_label_array(outputs: Any) -> bool:
    values = np.asarray(outputs, dtype=object).flat
    return all(isinstance(value, str | int | np.integer | np.bool_) for value in values)
