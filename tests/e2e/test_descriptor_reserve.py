"""One address cannot use up the descriptors, and a gateway that has none left says so."""

import contextlib

import pytest

from harness import wait_until
from harness.scenes import is_echoed, serving


def admitted(gw, source, proxied=False):
    """A client that is served, or None."""
    with contextlib.suppress(ConnectionResetError):
        client = gw.connect(source=None if proxied else source)
        if proxied:
            client.send(f"PROXY TCP4 {source} 127.0.0.1 1 2\r\n")
        if is_echoed(client):
            return client
        client.close()
    return None


@pytest.mark.parametrize("proxied", [False, True])
def test_the_last_tenth_is_kept_for_other_addresses(gateway, proxied):
    keys = {"proxy_protocol": {"accept_from": "127.0.0.1"}} if proxied else {}
    gw = gateway(serving("line", **keys), descriptors=256)
    capacity = int(gw.metric("idlegate_descriptor_capacity"))
    greedy = list(iter(lambda: admitted(gw, "127.0.0.2", proxied), None))
    assert len(greedy) == capacity - capacity // 10
    assert gw.metric("idlegate_refusals_total", cause="descriptor_reserve") == 1
    assert gw.admin("GET", "/readyz").status == 200
    assert admitted(gw, "127.0.0.3", proxied)


def test_a_gateway_with_no_descriptor_left_is_not_ready(gateway):
    gw = gateway(serving("line"), descriptors=128)
    clients = [admitted(gw, f"127.0.1.{host}") for host in range(1, 129)]
    assert not clients[-1]
    answer = gw.admin("GET", "/readyz")
    assert answer.status == 503 and "descriptor" in answer.json["error"]
    assert gw.metric("idlegate_ready") == 0
    assert gw.admin("GET", "/healthz").status == 200
    clients[0].close()
    wait_until(lambda: gw.admin("GET", "/readyz").status == 200, "readiness")
