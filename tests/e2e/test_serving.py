"""When a connection becomes a session, what is said of it, and the gateway as the server."""

import base64
import re
import subprocess
import time

import pytest

from harness import record, wait_until
from harness.scenes import PING_PONG, is_echoed, serving, wait_closed


def test_a_session_has_one_open_and_one_close_with_its_byte_counts(gateway):
    gw = gateway({**serving("line", name="devices"), "node": "gw-1"})
    client = gw.connect()
    client.send("PING\nhello\nPONG\n")
    client.half_close()
    assert client.read_to_end() == b"PONG\nhello\n"
    wait_closed(gw, client, "client_closed")
    gw.stop()

    start, opened, closed = events = gw.events()
    assert [event["type"] for event in events] == ["start", "open", "close"]
    assert [event["seq"] - start["seq"] for event in events] == [0, 1, 2]
    assert {(event["node"], event["boot"]) for event in events} == {("gw-1", start["boot"])}
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", event["time"]) for event in events)
    assert isinstance(opened["session"], str)
    for event in opened, closed:
        described = event["session"], event["listener"], event["address"]
        assert described == (opened["session"], "devices", client.address)
    assert (closed["bytes_in"], closed["bytes_out"]) == (16, 11)
    assert closed["duration_ms"] <= client.age() * 1000 + 1


def test_clients_can_come_over_ipv6(gateway, backend):
    gw = gateway(serving("line", backend(host="::1"), listen="[::1]:0", heartbeat=PING_PONG))
    client = gw.connect()
    assert is_echoed(client)
    assert gw.wait_event("open")["address"] == client.address


def test_empty_connects_move_only_a_counter(gateway, backend):
    upstream = backend()
    gw = gateway(serving("line", upstream, heartbeat=PING_PONG))
    lines = len(gw.stderr.lines)
    for number in range(1000):
        probe = gw.connect()
        probe.reset() if number % 2 else probe.close()
    assert gw.wait_metric("idlegate_probes_total", 1000) == 1000
    assert len(gw.stderr.lines) == lines
    gw.stop()
    assert [event["type"] for event in gw.events()] == ["start"]
    assert upstream.peers == []


def test_with_dial_first_byte_a_silent_client_is_connected_after_a_second(gateway, backend):
    gw = gateway(
        serving(
            "line",
            backend(lambda peer: (peer.send_line("welcome"), record(peer))),
            heartbeat=PING_PONG,
        )
    )
    client = gw.connect()
    assert client.read_line() == "welcome"
    assert client.age() >= 1
    assert gw.wait_event("open")["address"] == client.address


@pytest.mark.parametrize("protocol, keys", [("raw", {}), ("line", {"dial": "accept"})])
def test_with_dial_accept_the_upstream_can_speak_first(gateway, backend, protocol, keys):
    upstream = backend(lambda peer: (peer.send_line("welcome"), record(peer)))
    gw = gateway(serving(protocol, upstream, heartbeat="off", **keys))

    def is_greeted_within_the_second():
        with gw.connect() as client:
            return client.read_line() == "welcome" and client.age() < 1

    wait_until(is_greeted_within_the_second, "a dial that does not wait for the client")


def test_messages_event_publishes_each_message_without_its_delimiter(gateway):
    gw = gateway(serving("line", messages="event"))
    client = gw.connect()
    client.send(b'caf\xc3\xa9 "\\\t\r\nPING\n\xff\x00\n' + b"x" * 200_000 + b"\n")
    client.half_close()
    assert client.read_to_end() == b"PONG\n"
    gw.wait_event("close")
    text, binary, long = gw.events("message")
    assert text["text"] == 'café "\\\t'
    assert base64.b64decode(binary["base64"]) == b"\xff\x00" and "text" not in binary
    assert long["text"] == "x" * 200_000
    assert [event["type"] for event in gw.events()][1:] == ["open", *["message"] * 3, "close"]


@pytest.mark.parametrize(
    "protocol, messages, expected",
    [
        ("line", "echo", b"one\r\nPONG\ntwo\n"),
        ("line", "discard", b"PONG\n"),
        ("raw", "echo", b"one\r\nPING\ntwo\n"),
        ("raw", "discard", b""),
    ],
)
def test_messages_echo_returns_data_and_discard_drops_it(gateway, protocol, messages, expected):
    gw = gateway(serving(protocol, messages=messages))
    client = gw.connect()
    client.send("one\r\nPING\ntwo\n")
    client.half_close()
    assert client.read_to_end() == expected
    wait_closed(gw, client, "client_closed")
    assert gw.events("message") == []


def test_on_raw_the_message_events_add_up_to_the_stream(gateway):
    gw = gateway(serving("raw", messages="event"))
    with gw.connect() as client:
        client.send("one\nPING\n")
        time.sleep(0.1)
        client.send("two")
    gw.wait_event("close")
    assert "".join(event["text"] for event in gw.events("message")) == "one\nPING\ntwo"


@pytest.mark.parametrize(
    "protocol, keys, probed",
    [
        ("raw", {}, {"client", "upstream"}),
        ("line", {}, {"upstream"}),
        ("line", {"tcp_keepalive": "5m"}, {"client", "upstream"}),
        ("raw", {"tcp_keepalive": "off"}, set()),
    ],
)
def test_the_kernel_probes_the_sides_that_tcp_keepalive_names(
    gateway, backend, protocol, keys, probed
):
    upstream = backend()
    gw = gateway(serving(protocol, upstream, heartbeat="off", **keys))
    client = gw.connect()
    assert is_echoed(client)
    sides = {"client": f"sport = :{gw.port()}", "upstream": f"dport = :{upstream.port}"}

    def timers():
        query = ["ss", "-Htno", "state", "established"]
        found = {side: subprocess.check_output([*query, sides[side]], text=True) for side in sides}
        # A retransmission timer hides the keepalive one until the last byte is acknowledged.
        return not any("timer:(on" in text for text in found.values()) and found

    assert {side for side, text in wait_until(timers).items() if "keepalive" in text} == probed
