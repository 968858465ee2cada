"""The sender of a request, and the networks that its address belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network


@dataclass(frozen=True)
class Caller:
    """The sender of a request. The guard stores only keyed hashes of these values.

    Args:
        account: The account's name or API key.
        address: The client's IP address. Suspicious new accounts on one network share the group budget.
        identity: A value that links accounts, such as a customer number or a payment card's fingerprint. Accounts with
            the same identity share the group budget.
        established: Whether you trust the account. Otherwise it is new until it has been in use for
            `established_after_days`.
    """

    account: str
    address: str | None = None
    identity: str | None = None
    established: bool = False


@lru_cache(maxsize=4096)
def get_network(address: str | None) -> str | None:
    """Return the /24 (IPv4) or /56 (IPv6) network of `address`, or None if it is not an IP address."""
    ip = _parse_address(address)
    return None if ip is None else str(ip_network((ip, 24 if ip.version == 4 else 56), strict=False))


def normalize_client_address(address: str | None) -> str | None:
    """Drop the parts of `address` that a client can vary: the port and, for IPv6, everything after the /64 prefix."""
    ip = _parse_address(address)
    return address if ip is None else str(ip_network((ip, 32 if ip.version == 4 else 64), strict=False))


def is_in_networks(address: str | None, networks: Sequence[IPv4Network | IPv6Network]) -> bool:
    """Return whether `address` is an IP address in one of `networks`."""
    ip = _parse_address(address)
    return ip is not None and any(ip in network for network in networks)


@lru_cache(maxsize=4096)
def _parse_address(address: str | None) -> IPv4Address | IPv6Address | None:
    host = address or ""
    # Some proxies append the port.
    if host.startswith("["):
        host = host[1:].partition("]")[0]
    elif host.count(":") == 1:
        host = host.partition(":")[0]
    try:
        ip = ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip
