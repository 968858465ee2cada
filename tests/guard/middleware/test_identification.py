from unittest.mock import Mock

import pytest

from modelassay.guard import Caller

PROXY_ADDRESS, UNTRUSTED_ADDRESS = "10.0.0.1", "203.0.113.9"
ONE_ROW_BUDGETS = {"account": {"rows": 1}}


def test_reformatted_or_repeated_account_header_is_not_a_new_account(create_guard, create_client):
    send_request = create_client(create_guard(budgets=ONE_ROW_BUDGETS, web={"account_header": "Authorization"}))
    responses = [
        send_request(headers=[("authorization", value) for value in values])
        for values in (["Bearer KEY"], ["bearer   KEY"], ["Bearer decoy", "Bearer KEY"])
    ]
    assert [response.status_code for response in responses] == [200, 429, 400]


@pytest.mark.parametrize(
    ("peer", "forwarded_values", "expected_address", "expected_identity"),
    [
        (UNTRUSTED_ADDRESS, ["192.0.2.1"], UNTRUSTED_ADDRESS, None),
        (PROXY_ADDRESS, [], PROXY_ADDRESS, "company"),
        (PROXY_ADDRESS, ["192.0.2.1"], "192.0.2.1", "company"),
        (PROXY_ADDRESS, ["198.51.100.1, 192.0.2.1, 10.0.0.2"], "192.0.2.1", "company"),
        (PROXY_ADDRESS, ["10.0.0.5", "192.0.2.1"], "192.0.2.1", "company"),
        (f"::ffff:{PROXY_ADDRESS}", ["192.0.2.1"], "192.0.2.1", "company"),
    ],
)
def test_proxy_headers_are_accepted_only_from_trusted_proxies(
    peer, forwarded_values, expected_address, expected_identity, create_guard, create_client
):
    guard = create_guard(web={"trusted_proxies": ["10.0.0.0/24"], "identity_header": "X-Customer"})
    guard.admit = Mock(wraps=guard.admit)
    headers = [("x-customer", "company"), *(("x-forwarded-for", value) for value in forwarded_values)]
    create_client(guard)(peer=peer, headers=headers)
    guard.admit.assert_called_once_with([[0, 1]], Caller("client", expected_address, expected_identity))


@pytest.mark.parametrize(
    "addresses",
    [("192.0.2.1:1000", "192.0.2.1:1001", "192.0.2.2"), ("2001:db8::1", "[2001:db8::2]:80", "2001:db8:0:1::1")],
)
def test_new_port_or_ipv6_interface_is_not_a_new_anonymous_account(addresses, create_guard, create_client):
    send_request = create_client(create_guard(budgets=ONE_ROW_BUDGETS, web={"trusted_proxies": [PROXY_ADDRESS]}))
    responses = [
        send_request(account=None, peer=PROXY_ADDRESS, headers=[("x-forwarded-for", address)]) for address in addresses
    ]
    assert [response.status_code for response in responses] == [200, 429, 200]
