"""When something runs out, those who are already served go on being served."""

import contextlib
import time

import pytest

from harness import Crowd, wait_until
from harness.scenes import PING_PONG, SHORT, Repeating, T, flood, is_echoed, serving


@pytest.mark.parametrize("relayed", [False, True])
def test_at_the_descriptor_limit_old_clients_are_served_and_nothing_spins(
    gateway, backend, relayed
):
    gw = gateway(serving("line", relayed and backend(), heartbeat=PING_PONG), descriptors=64)
    old = [gw.connect() for _ in range(3)]
    assert all(map(is_echoed, old))
    lines = len(gw.stderr.lines)

    crowd = []
    for _ in range(200):
        with contextlib.suppress(ConnectionResetError):
            crowd.append(gw.connect())
    # Each gets an answer, one way or the other: none is left in the accept queue.
    assert 0 < sum(map(is_echoed, crowd)) < 64
    cpu = gw.cpu_seconds()
    time.sleep(1)
    assert gw.cpu_seconds() - cpu < 0.2
    assert all(map(is_echoed, old))
    assert gw.events("close") == []
    assert 1 <= len(gw.stderr.lines) - lines <= 20
    assert gw.admin("GET", "/healthz").status == 200

    for client in crowd:
        client.close()

    def admits():
        with contextlib.suppress(ConnectionResetError):
            return is_echoed(gw.connect())

    wait_until(admits, "room for a new client")


@pytest.mark.heavy
def test_millions_of_pings_whose_pongs_are_never_read_take_bounded_memory(gateway):
    gw = gateway(serving("line"))
    other, hog = gw.connect(), gw.connect(receive_buffer=4096)
    assert is_echoed(other)
    before = gw.rss()
    hog.sock.settimeout(1)
    with contextlib.suppress(TimeoutError):
        for _ in range(40):
            hog.send(b"PING\n" * 100_000)
            assert is_echoed(other)
    assert is_echoed(other)
    # Keeping every pong would take 20 MB.
    assert gw.rss() - before < 4_000_000


@pytest.mark.threaded
def test_clients_that_fill_max_buffered_are_closed_and_the_others_go_on(gateway, backend):
    def echo_or_flood(peer):
        while (line := peer.read_line()) != "flood":
            peer.send_line(line)
        flood(peer)

    config = serving(
        "line", backend(echo_or_flood), {"linger": SHORT, "write": "10m"}, heartbeat=PING_PONG
    )
    gw = gateway({**config, "max_buffered": "32KiB"})
    others = [gw.connect() for _ in range(6)]
    hogs = [gw.connect(receive_buffer=4096) for _ in range(16)]
    addresses = {hog.address for hog in hogs}
    for hog in hogs:
        hog.send_line("flood")

    def served_until_a_hog_goes():
        for client in others:
            client.send("PING\ndata\n")
            assert [client.read_line(), client.read_line()] == ["PONG", "data"]
        return gw.events("close")

    closes = wait_until(served_until_a_hog_goes)
    assert {event["reason"] for event in closes} == {"overloaded"}
    assert {event["address"] for event in served_until_a_hog_goes()} <= addresses


def test_reaping_goes_on_when_nobody_reads_the_output_and_when_the_pipes_close(gateway, own):
    config = {**serving("line", timeouts={"heartbeat": T}), "log": {"level": "debug"}}
    gw = gateway({**config, "events": {"history": 0}}, unread=("stdout", "stderr"))
    live = gw.connect()

    def reap(count):
        crowd = own(Crowd())
        crowd.join(gw.address(), count, lambda _: "PING\n")
        crowd.wait_ended()

    with Repeating(lambda: live.send_line("PING")):
        reap(600)  # Several times the events that a pipe holds.
        gw.stdout.hang_up()
        gw.stderr.hang_up()
        reap(10)
        gw.wait_metric("idlegate_sink_dropped_total", sink="stdout")
        assert gw.metric("idlegate_closes_total", reason="heartbeat_timeout") == 610
    assert gw.stop() == 0


def test_sigterm_works_while_nobody_reads_the_output(gateway, own):
    gw = gateway({**serving("line"), "drain": "500ms"}, unread=("stdout", "stderr"))
    crowd = own(Crowd())
    crowd.join(gw.address(), 600, lambda _: "hello\n")
    wait_until(lambda: all(member.received for member in crowd.members), "the echoes")
    assert gw.stop() == 0
