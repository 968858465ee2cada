"""`guard serve`: a prediction API for a model file, behind the guard."""

import asyncio
import json
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError, format_values
from modelassay.core.extras import require_extra
from modelassay.guard import Guard, GuardMiddleware
from modelassay.guard.alerts import log_warning
from modelassay.guard.columns import ColumnMatcher, match_columns
from modelassay.guard.config import GuardConfig
from modelassay.guard.middleware.messages import (
    Message,
    Receive,
    Send,
    get_route_path,
    read_body,
    send_error,
    send_response,
)
from modelassay.guard.profile import Profile
from modelassay.guard.rows import extract_rows
from modelassay.guard.server.model import ServedModel, load_served_model
from modelassay.guard.stores.base import StoreError, StoreUnreachableError


class PredictionApp:
    """An ASGI application that serves POST /predict and /health.

    Args:
        model: The model to query.
        feature_names: The profile's features. Rows are extracted as in the guard, so that both see the same rows.
        max_body_bytes: The maximum size of a request body.
    """

    def __init__(self, model: ServedModel, *, feature_names: Sequence[str], max_body_bytes: int) -> None:
        self._model, self._feature_names, self._max_body_bytes = model, feature_names, max_body_bytes

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Handle one HTTP request."""
        if get_route_path(scope) == "/health":
            return await send_response(send, 200, b'{"status": "ok"}')
        if (scope["method"], get_route_path(scope)) != ("POST", "/predict"):
            return await send_error(send, 404, "Send rows with POST /predict.")
        try:
            body = await read_body(receive, self._max_body_bytes) or b""
            response = await asyncio.to_thread(self._predict_body, body)
        except Exception as error:  # the model may raise anything, and its message may quote training values
            message = str(error) if isinstance(error, InputError) else "The rows are not valid input for the model."
            return await send_error(send, 422, message)
        return await send_response(send, 200, json.dumps(response).encode())

    def _predict_body(self, body: bytes) -> dict[str, Any]:
        return self._model.predict_response(extract_rows(json.loads(body), self._feature_names))


def create_guarded_app(
    model_path: Path, config_path: Path | None, trust_pickle: bool, architecture: str | None = None
) -> GuardMiddleware:
    """Return the ASGI application that serves a model file behind a guard.

    Args:
        model_path: A model file in any format that the audit takes, or `FILE.py:NAME`.
        config_path: The guard's TOML file. None uses the defaults.
        trust_pickle: Whether to load a format that can run code, such as a pickle.
        architecture: For a file of weights only, the `FILE.py:NAME` of a function that builds the torch module.

    Raises:
        InputError: The profile, hardening or watermark does not suit the model, or the store is unusable.
    """
    guard = Guard(config_path)
    model = load_served_model(
        model_path, trust_pickle=trust_pickle, classes=guard.settings.web.classes, architecture=architecture
    )
    if guard.profile:
        _validate_profile_columns(guard.profile, model)
        guard.column_matcher = ColumnMatcher(guard.profile, positional_names=model.feature_names)
    guard.settings = _configure_response_fields(guard.settings, model)
    _probe_store(guard)
    feature_names = guard.profile.feature_names if guard.profile else []
    app = PredictionApp(model, feature_names=feature_names, max_body_bytes=guard.settings.web.largest_body)
    return GuardMiddleware(app, guard)


def run_server(app: GuardMiddleware, *, host: str, port: int) -> None:
    """Serve `app` with uvicorn until the process is stopped. Raises InputError if the address cannot be bound."""
    require_extra("serve", "guard serve", "uvicorn")
    import uvicorn

    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from error
    # The guard decides which proxies to trust, and access logs would contain query strings.
    uvicorn.run(app, host=host, port=port, lifespan="off", proxy_headers=False, access_log=False)


def _validate_profile_columns(profile: Profile, model: ServedModel) -> None:
    names, hint = profile.feature_names, "Calibrate on the model's input columns, and exclude others with --ignore."
    if model.feature_names:
        matches = match_columns(names, model.feature_names)
        if unmatched_names := [name for name in names if name not in matches]:
            raise InputError(
                f"The guard's profile has the column {format_values(unmatched_names)}, but the model does not. {hint}"
            )
    elif model.feature_count and model.feature_count != len(names):
        raise InputError(
            f"The guard's profile has {len(names)} columns ({format_values(names)}), but the model takes "
            f"{model.feature_count}. {hint}"
        )


def _configure_response_fields(config: GuardConfig, model: ServedModel) -> GuardConfig:
    """Return `config` with web.scores, web.label and web.classes set to match the model's responses."""
    hardening = config.hardening
    needs_probabilities = hardening.top_k or hardening.label_only or (hardening.is_enabled and model.is_classifier)
    if needs_probabilities and not model.has_probabilities:
        raise InputError(
            "The model outputs no probabilities, so this hardening does not apply. Remove [hardening]."
            + model.classes_hint
        )
    overrides: dict[str, Any] = {"scores": "probabilities" if model.has_probabilities else "predictions"}
    if config.watermark:
        model.validate_watermark_support()
        overrides |= {"label": "predictions", "classes": tuple(model.classes)}
    return config.model_copy(update={"web": config.web.model_copy(update=overrides)})


def _probe_store(guard: Guard) -> None:
    """Raise InputError if the store is unusable, unless it is only unreachable and if_store_fails is "allow"."""
    try:
        guard.unblock("")  # a transaction that changes nothing
    except StoreError as error:
        if guard.settings.if_store_fails != "allow" or not isinstance(error, StoreUnreachableError):
            raise InputError(f"Cannot use the guard's store ({error}). Check its path or address.") from error
        log_warning("store", f"{error}. Requests are served without budgets until the store is reachable.")
