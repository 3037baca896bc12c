"""Time in which the gateway could not hear, or could not ask, is not the client's silence."""

import signal
import subprocess
import time
from datetime import datetime

import pytest

from harness import ROOT, Crowd
from harness.scenes import (
    SHORT,
    Repeating,
    T,
    is_echoed,
    numbered_lines,
    read_slowly,
    send_until_blocked,
    serving,
    wait_closed,
    wait_descriptors,
)

PINGED = {"interval": f"{T / 3}s"}


def freeze(gateway, seconds):
    gateway.signal(signal.SIGSTOP)
    time.sleep(seconds)
    gateway.signal(signal.SIGCONT)


def answer_pings(member, data):
    member.send(b"PONG\n" * data.count(b"PING"))


@pytest.mark.heavy
def test_after_a_stall_of_the_gateway_only_the_silent_clients_go(gateway, own):
    gw = gateway(serving("line", timeouts={"heartbeat": T}))
    beating, silent = own(Crowd()), own(Crowd())
    with Repeating(lambda: [member.send("PING\n") for member in beating.members], T / 5):
        beating.join(gw.address(), 2000, lambda _: "PING\n")
        silent.join(gw.address(), 10, lambda _: "PING\n")
        gw.wait_events(2010, "open")
        freeze(gw, 3 * T)
        silent.wait_ended()
        time.sleep(T)
        assert len(beating.alive()) == 2000
        assert [event["reason"] for event in gw.events("close")] == ["heartbeat_timeout"] * 10


def test_a_ping_that_a_stall_held_back_is_sent_and_given_its_time(gateway, own):
    gw = gateway(serving("line", timeouts={"heartbeat": T}, heartbeat=PINGED))
    answering = own(Crowd(answer_pings))
    answering.join(gw.address(), 50, lambda _: "hello\n")
    gw.wait_events(50, "open")
    silent = gw.connect()
    assert is_echoed(silent)
    freeze(gw, 2 * T)
    assert b"PING" in silent.read_to_end()
    time.sleep(SHORT)
    assert len(answering.alive()) == 50


def test_an_uploader_stays_and_loses_nothing_while_the_upstream_does_not_read(gateway, backend):
    upstream = backend(None, receive_buffer=65536)
    timeouts = {"heartbeat": T, "idle": T, "client_idle": T}
    gw = gateway(serving("line", upstream, timeouts, heartbeat=PINGED))
    client = gw.connect()
    sent = send_until_blocked(client, numbered_lines(1_000_000))
    time.sleep(3 * T)
    client.half_close()
    server = upstream.accept()
    assert server.read_to_end() == sent
    assert server.ending == "eof"
    server.close()
    wait_closed(gw, client, "client_closed")


def test_a_slow_reader_stays_and_one_that_never_reads_goes(gateway, backend):
    download = numbered_lines(10_000_000)
    upstream = backend(lambda peer: (peer.send(download), peer.read_to_end()))
    timeouts = {"heartbeat": T, "write": 2 * T, "linger": SHORT}
    gw = gateway(serving("line", upstream, timeouts, dial="accept", heartbeat=PINGED))
    before = gw.descriptors()
    slow, stuck = gw.connect(receive_buffer=65536), gw.connect(receive_buffer=65536)

    # At this pace a ping waits longer than T behind what the kernel has queued.
    received, rest = bytearray(), b""
    for data in read_slowly(slow, 2_000_000):
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"PING"):
                slow.send_line("PONG")
            else:
                received += line + b"\n"
        if len(received) >= len(download):
            break
    assert received == download
    assert gw.events("close", address=slow.address) == []
    with Repeating(lambda: slow.send_line("PING")):
        # Its host still answers, with a closed window, and only time tells that from slowness.
        wait_closed(gw, stuck, "write_timeout", not_before=2 * T)
        wait_descriptors(gw, before + 2)


def test_a_ping_that_waits_behind_an_unfinished_frame_has_not_been_asked(gateway, backend):
    upstream = backend(None)
    gw = gateway(serving("line", upstream, {"heartbeat": T}, dial="accept", heartbeat=PINGED))
    client = gw.connect()
    server = upstream.accept()
    server.send("first half, ")
    time.sleep(2 * T)
    asked = client.age()
    server.send("second half\n")
    assert client.read_to_end().replace(b"PING\r\n", b"") == b"first half, second half\n"
    assert client.received.endswith(b"PING\r\n")
    assert client.age() >= asked + T * 2 / 3
    wait_closed(gw, client, "heartbeat_timeout")


def test_write_timeout_bounds_the_wait_behind_an_unfinished_frame(gateway, backend):
    upstream = backend(None)
    timeouts = {"heartbeat": T, "write": 1.5 * T}
    gw = gateway(serving("line", upstream, timeouts, dial="accept", heartbeat=PINGED))
    client = gw.connect()
    upstream.accept().send("never finished")
    assert client.read_to_end().endswith(b"never finished")
    assert client.age() >= 1.5 * T


# The sanitizers do not run under a preloaded library.
@pytest.mark.heavy
def test_a_jump_of_the_wall_clock_moves_no_deadline(gateway, tmp_path):
    library, offset = tmp_path / "wall_clock.so", tmp_path / "offset"
    source = ROOT / "tests" / "e2e" / "harness" / "wall_clock.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    env = {"LD_PRELOAD": str(library), "WALL_CLOCK_OFFSET": str(offset)}
    gw = gateway(serving("line", timeouts={"heartbeat": T}), env=env)
    for direction in 1, -1:
        client = gw.connect()
        assert is_echoed(client)
        opened = gw.wait_event("open", address=client.address)
        (tmp_path / "next").symlink_to(str(86_400 * direction))
        (tmp_path / "next").replace(offset)
        closed = wait_closed(gw, client, "heartbeat_timeout", not_before=T)
        seen = datetime.fromisoformat(closed["time"]) - datetime.fromisoformat(opened["time"])
        assert seen.total_seconds() * direction > 86_000
        assert closed["duration_ms"] < 86_000_000
