"""Each key under `timeouts`: never early, and reached whatever else goes on."""

import time

import pytest

from harness import Crowd, record
from harness.scenes import (
    PING_PONG,
    SHORT,
    Repeating,
    T,
    flood,
    is_echoed,
    numbered_lines,
    send_until_blocked,
    serving,
    wait_closed,
    wait_descriptors,
)


@pytest.mark.parametrize("protocol", ["line", "raw"])
def test_a_silent_client_goes_although_the_upstream_talks(gateway, backend, protocol):
    upstream = backend(None)
    gw = gateway(serving(protocol, upstream, {"heartbeat": T}, heartbeat="off"))
    client = gw.connect()
    client.send_line("hello")
    server = upstream.accept()
    with Repeating(lambda: server.send_line("news"), T / 4):
        wait_closed(gw, client, "heartbeat_timeout", not_before=T)
    assert client.read_line() == "news"
    assert server.read_to_end() == b"hello\n"


def test_the_deadline_counts_from_the_last_thing_heard(gateway):
    gw = gateway(serving("line", timeouts={"heartbeat": T}))
    client = gw.connect()
    for line in "PING", "data", "PONG":
        time.sleep(T / 4)
        last_sent = client.age()
        client.send_line(line)
    client.read_to_end()
    assert client.age() >= last_sent + T
    wait_closed(gw, client, "heartbeat_timeout")


def test_a_client_that_sends_only_heartbeats_is_idle(gateway, backend):
    upstream = backend(record)
    gw = gateway(serving("line", upstream, {"heartbeat": T, "idle": 2 * T}, heartbeat=PING_PONG))
    client = gw.connect()
    with Repeating(lambda: client.send_line("PING")):
        wait_closed(gw, client, "idle_timeout", not_before=2 * T)
    assert upstream.received == b""


def test_the_upstreams_data_holds_off_idle_but_not_client_idle(gateway, backend):
    upstream = backend(None)
    gw = gateway(serving("line", upstream, {"idle": T, "client_idle": 2 * T}, heartbeat=PING_PONG))
    client = gw.connect()
    client.send_line("hello")
    server = upstream.accept()
    with Repeating(lambda: (server.send_line("news"), client.send_line("PING"))):
        wait_closed(gw, client, "idle_timeout", not_before=2 * T)


def test_the_upstreams_heartbeats_do_not_hold_off_idle(gateway, backend):
    upstream = backend(None)
    gw = gateway(serving("line", upstream, {"idle": T}, heartbeat=PING_PONG))
    client = gw.connect()
    client.send_line("hello")
    server = upstream.accept()
    with Repeating(lambda: server.send_line("PING")):
        wait_closed(gw, client, "idle_timeout", not_before=T)


def test_a_client_that_only_answers_pings_stays_while_the_upstream_streams(gateway, backend):
    upstream = backend(None)
    heartbeat = {"interval": f"{T / 3}s"}
    gw = gateway(serving("line", upstream, {"heartbeat": T}, dial="accept", heartbeat=heartbeat))
    client = gw.connect()
    server = upstream.accept()
    with Repeating(lambda: server.send_line("news"), 0.02):
        while client.age() < 2 * T:
            if client.read_line() == "PING":
                client.send_line("PONG")
    assert gw.events("close") == []


def test_a_drip_goes_but_a_slow_upload_stays(gateway, backend):
    gw = gateway(
        serving("line", backend(), {"heartbeat": T, "idle": T + SHORT}, heartbeat=PING_PONG)
    )
    drip, upload = gw.connect(), gw.connect()
    with Repeating(lambda: upload.send(b"x" * 512)):
        with Repeating(lambda: drip.send(b"x"), T / 2):
            wait_closed(gw, drip, "heartbeat_timeout", not_before=T)
        time.sleep(max(0, 2 * T - upload.age()))
    upload.send("\n")
    assert set(upload.read_line()) == {"x"}
    assert len(gw.events("close")) == 1


def test_on_raw_every_byte_counts(gateway, backend):
    gw = gateway(serving("raw", backend(record), {"heartbeat": T}))
    client = gw.connect()
    with Repeating(lambda: client.send(b"x")):
        assert client.stays_quiet(1.5 * T)


def test_lifetimes_end_busy_sessions_and_are_spread_by_the_jitter(gateway, own):
    gw = gateway(serving("line", timeouts={"lifetime": 1, "lifetime_jitter": "100%"}))
    crowd = own(Crowd())
    crowd.join(gw.address(), 40)
    with Repeating(lambda: [member.send("data\n") for member in crowd.members]):
        closes = gw.wait_events(40, "close", reason="lifetime")
    ages = [event["duration_ms"] for event in closes]
    assert min(ages) >= 1000
    assert sum(age > 1250 for age in ages) >= 10


@pytest.mark.parametrize("sent", [b"", b"PROXY TCP4 192.0.2.1 ", b"\r\n\r\n\0\r\nQUIT\n\x21"])
def test_an_unfinished_handshake_is_closed_and_only_counted(gateway, backend, sent):
    upstream = backend()
    proxy = {"accept_from": "127.0.0.0/8"}
    gw = gateway(serving("raw", upstream, {"handshake": SHORT}, proxy_protocol=proxy))
    client = gw.connect()
    client.send(sent)
    assert client.read_to_end() == b""
    assert client.age() >= SHORT
    assert gw.wait_metric("idlegate_failed_handshakes_total", reason="handshake_timeout") == 1
    gw.stop()
    assert [event["type"] for event in gw.events()] == ["start"]
    assert upstream.peers == []


def test_a_client_that_beats_but_never_reads_gets_write_timeout(gateway, backend):
    gw = gateway(
        serving(
            "line",
            backend(flood),
            {"heartbeat": T, "write": T, "linger": SHORT},
            heartbeat=PING_PONG,
        )
    )
    before = gw.descriptors()
    client = gw.connect(receive_buffer=4096)
    with Repeating(lambda: client.send_line("PING")):
        wait_closed(gw, client, "write_timeout", not_before=T)
        wait_descriptors(gw, before)


def test_output_that_waits_only_in_the_kernel_counts_for_write_timeout(gateway, backend):
    upstream = backend(None)
    gw = gateway(serving("raw", upstream, {"write": T, "linger": SHORT}))
    client = gw.connect(receive_buffer=4096)
    upstream.accept().send(numbered_lines(30_000))
    wait_closed(gw, client, "write_timeout", not_before=T)


def test_write_timeout_never_comes_before_a_silent_clients_heartbeat_timeout(gateway, backend):
    gw = gateway(
        serving(
            "line",
            backend(flood),
            {"heartbeat": T, "write": 0.2, "linger": 0.1},
            heartbeat=PING_PONG,
        )
    )
    client = gw.connect(receive_buffer=4096)
    client.send_line("hello")
    assert gw.wait_event("close")["duration_ms"] >= T * 1000


def test_an_upstream_that_takes_nothing_is_stalled(gateway, backend):
    upstream = backend(None, receive_buffer=4096)
    gw = gateway(
        serving(
            "line", upstream, {"heartbeat": T, "write": 2 * T, "linger": SHORT}, heartbeat=PING_PONG
        )
    )
    client = gw.connect()
    send_until_blocked(client, numbered_lines(100_000))
    wait_closed(gw, client, "upstream_stalled", not_before=2 * T)


@pytest.mark.parametrize("first", ["client", "upstream"])
def test_half_close_ends_a_session_under_the_name_of_the_first_side(gateway, backend, first):
    upstream = backend(None)
    gw = gateway(serving("line", upstream, {"half_close": T}, heartbeat=PING_PONG))
    client = gw.connect()
    client.send_line("hello")
    server = upstream.accept()
    finished, other = (client, server) if first == "client" else (server, client)
    finished.half_close()
    other.read_to_end()
    time.sleep(SHORT)
    last_data = client.age()
    other.send_line("late")
    assert finished.read_to_end().endswith(b"late\n")
    assert client.age() >= last_data + T
    wait_closed(gw, client, f"{first}_closed")


def test_a_verdict_frees_both_sockets_whatever_the_peers_do(gateway, backend):
    upstream = backend(flood, receive_buffer=4096)
    gw = gateway(
        serving(
            "line", upstream, {"lifetime": T, "linger": SHORT}, goodbye="BYE", heartbeat=PING_PONG
        )
    )
    before = gw.descriptors()
    client = gw.connect(receive_buffer=4096)
    # Neither side reads, neither closes, and both go on sending.
    with Repeating(lambda: flood(client)):
        wait_closed(gw, client, "lifetime", not_before=T)
        wait_descriptors(gw, before)


def test_a_timeout_of_a_century_does_not_wrap(gateway):
    keys = "heartbeat", "idle", "client_idle", "lifetime", "handshake", "write", "half_close"
    gw = gateway(
        serving("line", timeouts={**dict.fromkeys(keys, "36500d"), "lifetime_jitter": "100%"})
    )
    client = gw.connect()
    assert is_echoed(client)
    assert client.stays_quiet(0.2)
