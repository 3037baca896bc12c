"""Every byte passes, in order, and each side sees the stream end as the other ended it."""

import itertools
import os
import random
import subprocess
import threading
import time

import pytest

from harness import PATIENCE, record, wait_until
from harness.scenes import (
    PING_PONG,
    SHORT,
    Repeating,
    T,
    is_echoed,
    numbered_lines,
    read_slowly,
    serving,
    wait_closed,
    wait_descriptors,
)

STREAM = b"one\nPING\nPIN\nPONG\r\nPINGPING\r\n\nPING\r\nP\rING\nlast\n"
STREAM_DATA = b"one\nPIN\nPINGPING\r\n\nP\rING\nlast\n"


@pytest.fixture
def session(gateway, backend):
    """session(protocol, timeouts): the gateway, a client, and the upstream's end of its session."""

    def start(protocol, timeouts=None, receive_buffer=None, **keys):
        upstream = backend(None, receive_buffer=receive_buffer)
        keys.setdefault("heartbeat", PING_PONG if protocol == "line" else {})
        gw = gateway(serving(protocol, upstream, timeouts, dial="accept", **keys))
        client = gw.connect(receive_buffer=receive_buffer)
        client.send_line("hello")
        server = upstream.accept()
        assert server.read_line() == "hello"
        return gw, client, server

    return start


def send_cut_at_every_offset(peers):
    for cut, peer in enumerate(peers):
        peer.send(STREAM[:cut])
    time.sleep(0.2)
    for cut, peer in enumerate(peers):
        peer.send(STREAM[cut:])
        peer.half_close()


def test_a_clients_stream_gives_the_same_result_for_any_cut(gateway, backend):
    upstream = backend(record)
    gw = gateway(serving("line", upstream, heartbeat=PING_PONG))
    clients = [gw.connect() for _ in STREAM]
    send_cut_at_every_offset(clients)
    assert {client.read_to_end() for client in clients} == {b"PONG\nPONG\r\n"}
    assert [peer.received for peer in upstream.peers] == [STREAM_DATA] * len(STREAM)
    closes = gw.wait_events(len(STREAM), "close")
    summaries = {(event["reason"], event["bytes_in"], event["bytes_out"]) for event in closes}
    assert summaries == {("client_closed", len(STREAM), 11)}


def test_an_upstreams_stream_gives_the_same_result_for_any_cut(gateway, backend):
    upstream = backend(None)
    gw = gateway(serving("line", upstream, dial="accept", heartbeat=PING_PONG))
    clients = [gw.connect() for _ in STREAM]
    servers = [upstream.accept() for _ in STREAM]
    send_cut_at_every_offset(servers)
    assert {client.read_to_end() for client in clients} == {STREAM_DATA}
    assert {(server.read_line(), server.read_line()) for server in servers} == {("PONG", "PONG")}


def test_a_stream_gives_the_same_events_for_any_cut(gateway):
    gw = gateway(serving("line", messages="event"))
    send_cut_at_every_offset([gw.connect() for _ in STREAM])
    for close in gw.wait_events(len(STREAM), "close"):
        texts = [event["text"] for event in gw.events("message", session=close["session"])]
        assert texts == ["one", "PIN", "PINGPING", "", "P\rING", "last"]


@pytest.mark.threaded
@pytest.mark.parametrize("protocol", ["raw", "line"])
def test_megabytes_of_any_bytes_pass_both_ways_at_once(gateway, backend, protocol):
    data = random.Random(1).randbytes(8_000_000)
    client = gateway(
        serving(protocol, backend(), heartbeat="off", limits={"max_message": "1KiB"})
    ).connect()
    sender = threading.Thread(target=lambda: (client.send(data), client.half_close()))
    sender.start()
    assert client.read_to_end() == data
    assert client.ending == "eof"
    sender.join()


def test_a_frame_is_streamed_before_it_ends(session):
    _, client, server = session("line")
    client.send("no end yet")
    assert server.read(10) == b"no end yet"


def test_a_slow_reader_that_keeps_pinging_gets_every_byte_and_a_clean_end(gateway, backend):
    download = numbered_lines(5_000_000)
    upstream = backend(lambda peer: peer.send(download))
    gw = gateway(serving("line", upstream, {"heartbeat": T, "linger": 0.1}, heartbeat=PING_PONG))
    client = gw.connect(receive_buffer=65536)
    with Repeating(lambda: client.send_line("PING")):
        received = b"".join(read_slowly(client, 2_000_000))
    assert received.replace(b"PONG\n", b"") == download
    client.half_close()
    wait_closed(gw, client, "upstream_closed")


@pytest.mark.parametrize("protocol", ["raw", "line"])
@pytest.mark.parametrize("first", ["client", "upstream"])
def test_a_reply_that_comes_after_a_half_close_arrives(session, protocol, first):
    heartbeat = {"heartbeat": {"interval": "900ms"}} if protocol == "line" else {}
    gw, client, server = session(protocol, {"heartbeat": 1, "linger": 0.1}, **heartbeat)
    asker, replier = (client, server) if first == "client" else (server, client)
    asker.send("request")
    asker.half_close()
    assert (replier.read_to_end(), replier.ending) == (b"request", "eof")
    # Pings and the heartbeat clock have stopped.
    assert asker.stays_quiet(1.3)
    replier.send("reply")
    replier.half_close()
    assert (asker.read_to_end(), asker.ending) == (b"reply", "eof")
    wait_closed(gw, client, f"{first}_closed")


def test_a_pong_waits_for_the_end_of_the_upstreams_frame(session):
    _, client, server = session("line", {"heartbeat": 10 * T}, heartbeat={"interval": "1s"})
    server.send("first half, ")
    assert client.read(12) == b"first half, "
    client.send_line("PING")
    assert client.stays_quiet(1.3)
    server.send("second half\nnext\n")
    assert client.read_line() == "second half"
    lines = [client.read_line()]
    while not {"PONG", "next"} <= set(lines):
        lines.append(client.read_line())
    assert set(lines) <= {"PING", "PONG", "next"}


@pytest.mark.parametrize("protocol", ["raw", "line"])
@pytest.mark.parametrize("side", ["client", "upstream"])
def test_what_came_before_a_reset_arrives_and_then_the_reset(session, protocol, side):
    gw, client, server = session(protocol, receive_buffer=4096)
    address = client.address
    resetter, reader = (client, server) if side == "client" else (server, client)
    data = numbered_lines(40_000)
    resetter.send(data)
    wait_until(lambda: resetter.unacknowledged() == 0, "the gateway to take the bytes")
    resetter.reset()
    time.sleep(0.3)
    assert (reader.read_to_end(), reader.ending) == (data, "reset")
    assert gw.wait_event("close", address=address)["reason"] == f"{side}_reset"


def test_a_stream_that_a_verdict_cuts_short_does_not_end_cleanly(session):
    gw, client, server = session("raw", {"lifetime": T, "linger": 0.1}, receive_buffer=4096)
    before = gw.descriptors() - 2
    with Repeating(lambda: server.send(numbered_lines(1_000_000)), 0):
        wait_closed(gw, client, "lifetime")
        wait_descriptors(gw, before)
    client.read_to_end()
    assert client.ending == "reset"


@pytest.mark.threaded
def test_churn_with_resets_on_both_sides_touches_no_other_session(gateway, backend):
    def echo_or_reset(peer):
        while (line := peer.read_line()) != "reset":
            peer.send_line(line)
        peer.reset()

    gw = gateway(serving("line", backend(echo_or_reset), heartbeat=PING_PONG))
    before = gw.descriptors()
    steady = [gw.connect() for _ in range(20)]
    tokens = map(str, itertools.count())
    dice = random.Random(1)
    for _ in range(30):
        doomed = [gw.connect() for _ in range(15)]
        for client in doomed:
            client.send_line(dice.choice(["reset", "PING", "doomed"]))
        expected = [next(tokens) for _ in steady]
        for client, token in zip(steady, expected):
            client.send_line(token)
            if doomed:
                dice.choice([doomed[-1].reset, doomed[-1].close])()
                doomed.pop()
        assert [client.read_line() for client in steady] == expected
    wait_descriptors(gw, before + 2 * len(steady))
    assert all(map(is_echoed, steady))
    gw.stop()
    opened, closed = (sorted(e["session"] for e in gw.events(kind)) for kind in ("open", "close"))
    assert opened == closed == sorted(set(opened))
    assert len(gw.events("close", reason="shutdown")) == len(steady)


def test_redis_clients_work_through_raw(gateway, redis):
    server = redis()
    port = str(gateway(serving("raw", server)).port())

    def run(*command):
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    assert run("redis-cli", "-p", port, "ping") == "PONG\n"
    assert run("redis-cli", "-p", port, "set", "greeting", "hello") == "OK\n"
    run("redis-benchmark", "-p", port, "-t", "incr", "-n", "4000", "-c", "20", "-q")
    assert server.cli("get", "counter:__rand_int__") == "4000"
    run("redis-benchmark", "-p", port, "-t", "set,get", "-n", "800", "-P", "8", "-d", "20000", "-q")
    assert server.cli("strlen", "key:__rand_int__") == "20000"


def test_an_idle_client_of_redis_is_reaped(gateway, redis):
    server = redis()
    gw = gateway(serving("raw", server, {"idle": T}))
    client = gw.connect()
    time.sleep(SHORT)
    asked = client.age()
    client.send("PING\r\n")
    assert client.read_to_end() == b"+PONG\r\n"
    assert client.age() >= asked + T
    wait_closed(gw, client, "idle_timeout")
    wait_until(lambda: len(server.cli("client", "list").splitlines()) == 1, "Redis to see it go")


def test_a_reset_in_a_bulk_transfer_never_passes_for_a_clean_end(gateway, backend, own):
    # A file comes in small pages, so one splice of it takes several writes in the kernel.
    source = own(os.fdopen(os.memfd_create("source"), "wb", buffering=0))
    source.write(bytes(1 << 20))
    descriptor = source.fileno()

    def pour(peer):
        while True:
            os.sendfile(peer.sock.fileno(), descriptor, 0, 1 << 20)

    gw = gateway({"listeners": [{"protocol": "raw", "upstream": backend(pour).address}]})
    rounds, buffer = 300, bytearray(1 << 20)
    for number in range(rounds):
        client = gw.connect()
        client.send("go")
        left = (1 << 20) + number * 5003
        while left > 0:
            left -= client.sock.recv_into(buffer) or pytest.fail("the stream ended")
        client.reset()
    assert {close["reason"] for close in gw.wait_events(rounds, "close")} == {"client_reset"}
