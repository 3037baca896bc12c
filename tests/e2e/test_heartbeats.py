"""What counts as a heartbeat on `line`, who answers it, and when the gateway sends its own."""

import time

import pytest

from harness import record, wait_until
from harness.scenes import PING_PONG, SHORT, Repeating, T, is_echoed, serving, wait_closed


@pytest.fixture
def exchange(gateway, backend):
    """exchange(bytes, **keys): what the client gets back for them, and what the upstream gets."""

    def run(data, **keys):
        upstream = backend(record)
        keys.setdefault("heartbeat", PING_PONG)
        client = gateway(serving("line", upstream, dial="accept", **keys)).connect()
        client.send(data)
        client.half_close()
        replies = client.read_to_end()
        assert client.ending == "eof"
        return replies, upstream.received

    return run


def test_data_around_heartbeats_in_one_write_arrives_and_the_heartbeats_do_not(exchange):
    assert exchange("one\nPING\ntwo\r\nPONG\nthree\n") == (b"PONG\n", b"one\ntwo\r\nthree\n")


def test_a_line_that_only_resembles_a_heartbeat_is_data(exchange):
    data = b"PINGS\nPIN\nping\n PING\nPING \nxPING\nPING\r\r\n\n\r\nPING"
    assert exchange(data) == (b"", data)


def test_a_pong_has_the_ending_that_the_client_last_used(exchange):
    assert exchange("PING\r\nPING\nPING\r\n") == (b"PONG\r\nPONG\nPONG\r\n", b"")


def test_ping_and_pong_can_be_any_bytes(exchange):
    heartbeat = {"ping": {"hex": "00 FF ??"}, "pong": {"hex": "01 FE ??"}}
    assert exchange(b"\0\xff7\nPING\n", heartbeat=heartbeat) == (b"\x01\xfe7\n", b"PING\n")


def test_with_pong_off_a_ping_is_swallowed_unanswered(exchange):
    assert exchange("PING\ndata\n", heartbeat={"pong": "off"}) == (b"", b"data\n")


def test_with_match_prefix_the_rest_of_a_ping_is_copied_to_its_pong(exchange):
    replies, relayed = exchange("PING 17\nPONG 3\nPIN 1\nPING\n", heartbeat={"match": "prefix"})
    assert (replies, relayed) == (b"PONG 17\nPONG\n", b"PIN 1\n")


def test_with_match_pattern_the_wildcards_of_a_ping_fill_its_pong(exchange):
    heartbeat = {"match": "pattern", "ping": "HB,*,?", "pong": "OK,*"}
    replies, relayed = exchange("HB,meter,1\nHB,meter,12\n", heartbeat=heartbeat)
    assert (replies, relayed) == (b"OK,meter\n", b"HB,meter,12\n")


def test_a_frame_over_256_bytes_is_always_data(exchange):
    fits, too_long = b"PING" + b"x" * 251 + b"\n", b"PING" + b"x" * 252 + b"\n"
    replies, relayed = exchange(fits + too_long, heartbeat={"match": "prefix"})
    assert (replies, relayed) == (fits.replace(b"PING", b"PONG"), too_long)


@pytest.mark.parametrize(
    "setting, end", [("#", b"#"), ("<EOF>", b"<EOF>"), ({"hex": "00"}, b"\0"), ("\r", b"\r")]
)
def test_frames_end_in_the_configured_delimiter(exchange, setting, end):
    data = b"PING\n<EO" + end
    replies, relayed = exchange(data + b"PING" + end + data, line={"delimiter": setting})
    assert (replies, relayed) == (b"PONG" + end, data + data)


def test_the_upstreams_ping_is_answered_and_its_pong_swallowed(gateway, backend):
    upstream = backend(None)
    client = gateway(serving("line", upstream, dial="accept", heartbeat=PING_PONG)).connect()
    server = upstream.accept()
    server.send("PING\nPONG\ndata\n")
    assert server.read_line() == "PONG"
    assert client.read_line() == "data"


def test_a_silent_client_is_pinged_at_each_interval_and_then_gets_the_goodbye(gateway):
    keys = {"heartbeat": {"interval": "300ms"}, "goodbye": "BYE {reason}"}
    gw = gateway(serving("line", timeouts={"heartbeat": 2}, **keys))
    client = gw.connect()
    for count in 1, 2:
        assert client.read_until(b"\n") == b"PING\r\n"
        assert client.age() >= 0.3 * count
    assert client.read_to_end().replace(b"PING\r\n", b"") == b"BYE heartbeat_timeout\r\n"
    assert client.ending == "eof"
    assert client.received.count(b"PING") <= 6
    wait_closed(gw, client, "heartbeat_timeout", not_before=2)


def test_a_client_that_talks_is_not_pinged(gateway):
    client = gateway(serving("line", heartbeat={"interval": f"{T}s"})).connect()
    while client.age() < 1.5 * T:
        client.send_line("data")
        assert client.read_line() == "data"
        time.sleep(0.1)


def test_a_frame_that_matches_both_is_a_pong_only_while_our_ping_is_unanswered(gateway):
    heartbeat = {"ping": "HB", "pong": "HB", "interval": f"{T}s"}
    client = gateway(serving("line", heartbeat=heartbeat)).connect()
    assert client.read_line() == "HB"
    client.send("HB\nfirst\nHB\nsecond\n")
    assert [client.read_line() for _ in range(3)] == ["first", "HB", "second"]


def test_forwarded_heartbeats_pass_end_to_end_and_are_still_not_data(gateway, backend):
    upstream = backend(None)
    timeouts = {"heartbeat": T, "client_idle": 1.5 * T}
    gw = gateway(serving("line", upstream, timeouts, heartbeat={"forward": True}))
    client = gw.connect()
    with Repeating(lambda: client.send("PING\n")):
        server = upstream.accept()
        assert server.read_line() == "PING"
        server.send("PONG\nPING\nno ending")
        assert client.read_to_end() == b"PONG\nPING\nno ending"
    wait_closed(gw, client, "idle_timeout", not_before=1.5 * T)


def test_an_upstream_is_pinged_and_is_stalled_once_it_stops_answering(gateway, backend):
    upstream = backend(None)
    heartbeat = {"upstream_interval": "200ms"}
    gw = gateway(serving("line", upstream, {"upstream": T}, dial="accept", heartbeat=heartbeat))
    client = gw.connect()
    server = upstream.accept()
    while client.age() < 1.5 * T:
        assert server.read_line() == "PING"
        last_answer = client.age()
        server.send("PONG\n")
    assert client.read_to_end() == b""
    assert client.age() >= last_answer + T
    wait_closed(gw, client, "upstream_stalled")


def test_the_goodbye_is_for_the_gateways_own_verdicts_and_for_the_client_alone(gateway, backend):
    upstream = backend()
    gw = gateway(
        serving(
            "line",
            upstream,
            {"idle": T},
            goodbye="{reason}!",
            line={"delimiter": ";"},
            heartbeat=PING_PONG,
        )
    )
    leaves, idles = gw.connect(), gw.connect()
    for client in leaves, idles:
        client.send("hello;")
    leaves.half_close()
    assert leaves.read_to_end() == b"hello;"
    assert idles.read_to_end() == b"hello;idle_timeout!;"
    wait_until(lambda: all(peer.ending for peer in upstream.peers), "the upstream's ends")
    assert upstream.received == b"hello;hello;"


def test_no_goodbye_is_written_into_an_unfinished_frame(gateway, backend):
    upstream = backend(None)
    gw = gateway(
        serving(
            "line", upstream, {"lifetime": T, "linger": SHORT}, goodbye="BYE", heartbeat=PING_PONG
        )
    )
    client = gw.connect()
    client.send_line("hello")
    upstream.accept().send("half a fra")
    assert client.read_to_end() == b"half a fra"


def test_raw_has_no_heartbeats(gateway, backend):
    client = gateway(serving("raw", backend())).connect()
    assert is_echoed(client, "PING")
    assert client.received == b"PING\n"
