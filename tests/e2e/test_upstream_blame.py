"""A healthy backend never reads as failing for what is not its fault."""

import contextlib
import socket
from pathlib import Path

import pytest

from harness.scenes import is_echoed, serving


def assert_healthy(gw):
    assert gw.metric("idlegate_upstream_up") == 1
    assert gw.metric("idlegate_upstream_connect_failures_total") == 0
    assert not gw.logged("cannot reach")


@pytest.mark.own_network
@pytest.mark.parametrize("ipv6", ["off", "on"])
def test_a_name_with_an_address_that_nothing_can_use_is_healthy(gateway, backend, network, ipv6):
    network().names["app.test"] = ["::1", "127.0.0.1"]
    if ipv6 == "off":
        Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text("1")
    upstream = backend()
    gw = gateway(serving("raw", f"app.test:{upstream.port}"))
    clients = [gw.connect() for _ in range(4)]
    assert all(map(is_echoed, clients))
    assert_healthy(gw)

    upstream.stop_listening()
    with contextlib.suppress(ConnectionError):
        (client := gw.connect()).send_line("hello")
        client.read_to_end()
    gw.wait_event("close", reason="upstream_unreachable")
    assert gw.metric("idlegate_upstream_up") == 0
    assert "127.0.0.1" in gw.wait_log("cannot reach")


@pytest.mark.own_network
def test_running_out_of_source_ports_is_the_gateways_own_trouble(gateway, backend, network, own):
    network()
    upstream = backend()
    gw = gateway(serving("raw", upstream))
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("20000 20031")
    with contextlib.suppress(OSError):
        for _ in range(33):
            own(socket.socket()).connect(("127.0.0.1", upstream.port))
    with contextlib.suppress(ConnectionError):
        own(gw.connect()).send_line("hello")
    closed = gw.wait_event("close")
    assert (closed["reason"], closed["cause"]) == (
        "overloaded",
        "no source port is free for its upstream",
    )
    assert_healthy(gw)


def test_an_upstream_that_is_listed_twice_has_one_series(gateway, backend):
    upstream = backend()
    gw = gateway(serving("raw", [upstream, upstream]))
    clients = [gw.connect() for _ in range(4)]
    assert all(map(is_echoed, clients))
    lines = gw.admin("GET", "/metrics").text.splitlines()
    series = [line for line in lines if line.startswith("idlegate_upstream_connections{")]
    assert len(series) == 1 and series[0].endswith(" 4")
