"""Identifying the caller of an HTTP request from its headers and its peer."""

from modelassay.core.errors import InputError
from modelassay.guard.alerts import log_warning
from modelassay.guard.callers import Caller, is_in_networks, normalize_client_address
from modelassay.guard.config import HttpConfig
from modelassay.guard.middleware.messages import Message, get_header_items, get_header_values

_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")


class AmbiguousAccountError(InputError):
    """The request names two accounts, and the application might use either."""


class HeaderIdentifier:
    """Identifies callers by the headers and trusted proxies in `config`."""

    def __init__(self, config: HttpConfig) -> None:
        self._config, self._has_warned = config, False

    def identify_caller(self, scope: Message) -> Caller:
        """Return the request's sender, or raise AmbiguousAccountError if it names two accounts."""
        config, peer = self._config, (scope.get("client") or (None,))[0] or None
        # Take the last word, so that "Bearer KEY" and "bearer  KEY" are one account.
        accounts = [value.split()[-1] for value in get_header_values(scope, config.account_header) if value.strip()]
        if len(set(accounts)) > 1:
            raise AmbiguousAccountError(f"Send the {config.account_header} header only once.")
        hops = get_header_items(scope, "x-forwarded-for")
        identities = get_header_values(scope, config.identity_header) if config.identity_header else []
        address, identity = peer, None
        if self._is_trusted_peer(scope, peer):
            identity = identities[-1] if identities else None
            for address in reversed(hops):  # the client controls every hop beyond the nearest untrusted one
                if not is_in_networks(address, config.trusted_proxies):
                    break
        elif identities or (hops and peer is None):
            self._warn_untrusted_peer(config.identity_header if identities else "x-forwarded-for")
        account = accounts[0] if accounts else f"address {normalize_client_address(address)}"
        return Caller(account, address=address, identity=identity)

    def _is_trusted_peer(self, scope: Message, peer: str | None) -> bool:
        """Trust the peer of a Unix socket, which is a local process without an address, if loopback is trusted."""
        is_unix_socket = peer is None and not (scope.get("server") or (None, None))[1]
        addresses = _LOOPBACK_ADDRESSES if is_unix_socket else (peer,)
        return any(is_in_networks(address, self._config.trusted_proxies) for address in addresses)

    def _warn_untrusted_peer(self, header: str | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            log_warning(
                "untrusted proxy",
                f"The {header} header is ignored because the peer is not in web.trusted_proxies. Add the proxy's "
                "address, or 127.0.0.1 for a Unix socket, and run uvicorn with --no-proxy-headers.",
            )
