"""Querying a prediction endpoint with the plan's accounts and proxies, within its row limit."""

from functools import partial
from typing import Any, Self

import pandas as pd

from modelassay.clients.async_bridge import AsyncBridge
from modelassay.clients.errors import CallError, HttpStatusError
from modelassay.clients.json_client import JsonClient
from modelassay.clients.retries import RetryPolicy
from modelassay.core.arrays import Floats
from modelassay.core.errors import IncompleteError, InputError
from modelassay.core.secrets import Secrets
from modelassay.models.http.config import PredictionEndpointConfig
from modelassay.models.http.failures import describe_failure
from modelassay.models.http.kserve import KServeProtocol
from modelassay.models.http.protocols import JsonProtocol, SendRequest, build_prediction_table
from modelassay.models.outputs import convert_to_scores, infer_output_type

_REJECTION_STATUS_CODES = (403, 429)


class EndpointConnection:
    """The client of a prediction endpoint, as a context manager. It works from any thread, and in a notebook.

    Attributes:
        endpoint: The endpoint's config.
        sent_row_count: The number of rows sent so far, including retries.

    Raises:
        InputError: An account is a literal secret, or names an unset environment variable.
    """

    def __init__(self, endpoint: PredictionEndpointConfig) -> None:
        self.endpoint = endpoint
        self.sent_row_count = 0
        self._secrets = Secrets()
        accounts = [*endpoint.accounts, *endpoint.customer_accounts, *filter(None, [endpoint.assessor_account])]
        if any("${" not in account for account in accounts):
            raise InputError("An account is a secret. Put each in an environment variable, and write ${NAME}.")
        self._api_keys = {account: self._secrets.expand_variables(account) for account in accounts}
        routes: dict[str | None, PredictionEndpointConfig] = {None: endpoint}
        routes |= {proxy: endpoint.model_copy(update={"proxy": proxy}) for proxy in endpoint.proxies}
        self._clients = {
            proxy: JsonClient(route, secrets=self._secrets, timeout=endpoint.timeout) for proxy, route in routes.items()
        }
        self._bridge = AsyncBridge(self._clients.values())
        self._protocol: JsonProtocol | KServeProtocol | None = None
        self._unverified_identities: set[str | None] = {*endpoint.accounts, *endpoint.proxies}

    def __enter__(self) -> Self:
        self._bridge.__enter__()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._bridge.__exit__(*exception_info)

    def predict_scores(
        self, rows: list[Any], classes: tuple[Any, ...] | None, account: str | None, proxy: str | None
    ) -> Floats | None:
        """Return the predictions for `rows` as scores, or None if the endpoint rejects the request.

        Args:
            rows: The records, as JSON values.
            classes: The class of each score column; None for regression.
            account: One of the config's accounts, as written there; None sends no key.
            proxy: One of the config's `proxies`; None uses the default route.
        """
        table = self.fetch_predictions(rows, account, proxy)
        try:
            return None if table is None else convert_to_scores(table, classes, infer_output_type(table, classes))
        except ValueError as error:
            message = (
                f"The endpoint's predictions do not fit the model ({error}). Check endpoint.answers and the classes."
            )
            raise InputError(self._secrets.redact_secrets(message)) from None

    def fetch_predictions(self, rows: list[Any], account: str | None, proxy: str | None) -> pd.DataFrame | None:
        """Return one row of raw predictions for each of `rows`, or None for a rejection (HTTP 403 or 429).

        Args:
            rows: The records, as JSON values.
            account: One of the config's accounts, as written there; None sends no key.
            proxy: One of the config's `proxies`; None uses the default route.

        Raises:
            IncompleteError: `max_rows` is reached, or the request failed. A failure must not pass for a defence.
            InputError: The response holds no usable predictions.
        """
        client = self._clients[proxy]
        headers = {self.endpoint.account_header: self._api_keys[account]} if account else {}
        policy = self._select_retry_policy(account, proxy)

        def send_request(body: Any, row_count: int, path: str | None = None) -> Any:
            consume_budget = partial(self._consume_row_budget, row_count)
            response = self._bridge.call_function(
                lambda: client.send_request(body, policy, headers=headers, path=path, before_attempt=consume_budget)
            )
            return response.content

        try:
            if self._protocol is None:
                self._protocol = self._create_protocol(client.url.path, rows[:1], send_request)
            table = build_prediction_table(self._protocol.predict_rows(rows, send_request), len(rows))
        except CallError as error:
            if isinstance(error, HttpStatusError) and error.status_code in _REJECTION_STATUS_CODES:
                return None
            raise IncompleteError(self._secrets.redact_secrets(describe_failure(error, rows))) from None
        except InputError as error:
            raise InputError(self._secrets.redact_secrets(str(error))) from None
        self._unverified_identities -= {account, proxy}
        return table

    def _select_retry_policy(self, account: str | None, proxy: str | None) -> RetryPolicy:
        # HTTP 429 is a measurement in a campaign. It is transient for the assessor, and in the access check, which is
        # the first request of each of the attacker's accounts and proxies.
        is_assessor = proxy is None and account == self.endpoint.assessor_account
        is_access_check = not self._unverified_identities.isdisjoint({account, proxy})
        return RetryPolicy(self.endpoint.retries, on_rate_limit="wait" if is_assessor or is_access_check else "fail")

    def _create_protocol(
        self, path: str, sample_rows: list[Any], send_request: SendRequest
    ) -> JsonProtocol | KServeProtocol:
        if self.endpoint.protocol == "kserve":
            output_name = self.endpoint.answers
            return KServeProtocol(send_request, output_name=output_name, path=path, sample_rows=sample_rows)
        return JsonProtocol(self.endpoint)

    def _consume_row_budget(self, row_count: int) -> None:
        if self.sent_row_count + row_count > self.endpoint.max_rows:
            raise IncompleteError(
                f"The audit needs more than the {self.endpoint.max_rows:,} rows that endpoint.max_rows allows. "
                "Raise that, or lower the query budget or the number of campaigns."
            )
        self.sent_row_count += row_count
