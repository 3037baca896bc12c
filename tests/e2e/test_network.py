"""Dropped packets and an unreliable DNS, each in a network namespace of its own."""

import time

import pytest

from harness import wait_until
from harness.scenes import (
    PING_PONG,
    SHORT,
    Repeating,
    T,
    is_echoed,
    numbered_lines,
    serving,
    wait_closed,
    wait_descriptors,
)

pytestmark = pytest.mark.own_network


def test_a_client_whose_packets_are_dropped_goes_at_its_deadline(network, gateway, backend):
    net = network()
    upstream = backend()
    timeouts = {"heartbeat": T, "linger": SHORT}
    gw = gateway(serving("line", upstream, timeouts, heartbeat={"interval": f"{T / 3}s"}))
    before = gw.descriptors()
    client = gw.connect()
    assert is_echoed(client)
    with Repeating(lambda: client.send_line("PING")):
        net.cut_off(client.address)
        wait_closed(gw, client, "heartbeat_timeout", not_before=T)
    wait_descriptors(gw, before)
    wait_until(lambda: upstream.peers[0].ending, "the upstream to see the end")


def test_a_client_that_acknowledges_nothing_gets_no_extra_time(network, gateway, backend):
    net = network()
    upstream = backend(None)
    timeouts = {"heartbeat": T, "write": "10m", "linger": SHORT}
    gw = gateway(serving("line", upstream, timeouts, heartbeat={"interval": f"{T / 3}s"}))
    client = gw.connect()
    with Repeating(lambda: client.send_line("PING")):
        server = upstream.accept()
        net.cut_off(client.address)
    with Repeating(lambda: server.send(numbered_lines(10_000))):
        wait_closed(gw, client, "heartbeat_timeout", not_before=T)


def test_a_short_outage_closes_nobody_and_loses_nothing(network, gateway, backend):
    net = network()
    gw = gateway(serving("line", backend(), {"heartbeat": 10 * T}, heartbeat={"interval": "200ms"}))
    client = gw.connect()
    assert is_echoed(client)
    net.cut_off(client.address)
    client.send_line("during")
    time.sleep(SHORT)
    net.reconnect()
    assert is_echoed(client, "after")
    assert client.received.replace(b"PING\n", b"") == b"hello\nduring\nafter\n"


@pytest.mark.parametrize("side", ["client", "upstream"])
def test_on_raw_tcp_keepalive_finds_a_vanished_host(network, gateway, backend, side):
    net = network()
    upstream = backend()
    gw = gateway(serving("raw", upstream, tcp_keepalive="1s"))
    client = gw.connect()
    assert is_echoed(client)
    net.cut_off(client.address if side == "client" else upstream.address)
    wait_closed(gw, client, f"{side}_unreachable", not_before=1)


def test_a_connect_that_hangs_is_given_up_for_the_next_upstream(network, gateway, backend):
    net = network()
    lost = backend()
    net.cut_off(lost.address)
    # Waiting for an upstream is not the client's handshake.
    timeouts = {"connect": T, "handshake": SHORT}
    client = gateway(
        serving("line", [lost, backend()], timeouts, balance="first", heartbeat=PING_PONG)
    ).connect()
    assert is_echoed(client)
    assert client.age() >= T


def test_new_sessions_follow_a_name_that_moves_and_live_ones_stay(network, gateway, backend):
    net = network()
    net.names["backend.test"] = ["127.0.0.2"]
    old, new = backend(host="127.0.0.2", port=9000), backend(host="127.0.0.3", port=9000)
    gw = gateway(serving("line", "backend.test:9000", heartbeat=PING_PONG))
    veteran = gw.connect()
    assert is_echoed(veteran)
    net.names["backend.test"] = ["127.0.0.3"]

    def reaches_the_new_address():
        with gw.connect() as client:
            assert is_echoed(client)
        return new.peers

    wait_until(reaches_the_new_address)
    assert is_echoed(veteran, "still here")
    assert old.peers[0].received == b"hello\nstill here\n"


def test_while_dns_hangs_the_last_answer_serves_and_nothing_waits(network, gateway, backend):
    net = network()
    net.names["backend.test"] = ["127.0.0.2"]
    backend(host="127.0.0.2", port=9000)
    # Each lookup now takes five minutes, far beyond any patience of this test.
    env = {"RES_OPTIONS": "timeout:30 attempts:5"}
    gw = gateway(serving("line", "backend.test:9000", heartbeat=PING_PONG), env=env)
    veteran = gw.connect()
    assert is_echoed(veteran)
    net.dns_hangs = True
    wait_until(lambda: net.unanswered, "the next lookup")
    assert all(is_echoed(client) for client in [veteran, *(gw.connect() for _ in range(10))])
    assert gw.stop() == 0


def test_a_name_that_does_not_resolve_yet_does_not_stop_the_start(network, gateway, backend):
    net = network()
    # Nothing listens on the name's IPv4 address, so both families have to be tried.
    backend(host="::1", port=9000)
    gw = gateway(serving("line", "backend.test:9000", {"connect": SHORT}, heartbeat=PING_PONG))
    early = gw.connect()
    assert not is_echoed(early)
    assert gw.wait_event("close")["reason"] == "upstream_unreachable"
    net.names["backend.test"] = ["127.0.0.2", "::1"]
    wait_until(lambda: is_echoed(gw.connect()), "the name to be looked up again")
    assert all(is_echoed(gw.connect()) for _ in range(6))
