"""At `max_buffered` each session is judged by what it does itself."""

import concurrent.futures
import contextlib
import threading
import time

import pytest

from harness import PATIENCE, wait_until
from harness.scenes import PING_PONG, Repeating, flood, serving

KIB, MIB = 1 << 10, 1 << 20
SIZES = [(256 * KIB, "4MiB"), pytest.param(16 * MIB, "256MiB", marks=pytest.mark.heavy)]


def assembling(max_buffered, upstream):
    """Listener 0 assembles messages, and 1 relays a download."""
    served = {"protocol": "line", "messages": "event", "timeouts": {"heartbeat": "10m"}}
    relayed = serving("line", upstream, {"write": "10m"}, heartbeat=PING_PONG)["listeners"][0]
    return {"listeners": [served, {"name": "relayed", **relayed}], "max_buffered": max_buffered}


@contextlib.contextmanager
def slow_download(gw):
    client = gw.connect(1, receive_buffer=4096)
    client.send_line("download")
    with Repeating(lambda: client.sock.recv(65536), 0.02):
        yield client


def send_together(clients, data, patience):
    """Each sends in step with the others, and stops where the gateway takes no more for so long."""
    together = threading.Barrier(len(clients))

    def send(client):
        client.sock.settimeout(patience)
        with contextlib.suppress(TimeoutError, ConnectionError):
            for piece in data:
                with contextlib.suppress(threading.BrokenBarrierError):
                    together.wait(1)
                client.send(piece)

    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(send, clients))


def fill(gw, size):
    hogs = [gw.connect() for _ in range(17)]
    send_together(hogs, [b"x" * (size // 4)] * 4, 1)
    # A sender is paused at its first read after the cap is reached.
    time.sleep(0.3)
    send_together(hogs, [b"x"], 0.1)
    time.sleep(0.3)
    return hogs


def is_published(gw, letter):
    text = letter * 100_000
    with gw.connect() as sender:
        sender.send_line(text)
        return gw.wait_event("message", address=sender.address)["text"] == text


@pytest.mark.parametrize("size, cap", SIZES)
def test_unfinished_messages_are_freed_when_their_senders_reset(gateway, backend, size, cap):
    gw = gateway(assembling(cap, backend(flood)))
    with slow_download(gw) as download:
        hogs = fill(gw, size)
        for hog in hogs:
            hog.reset()
        gw.wait_events(17, "close")
        wait_until(lambda: gw.metric("idlegate_buffered_bytes") < MIB, "the memory to be freed")
        assert is_published(gw, "a")
        assert not gw.events("close", address=download.address)


@pytest.mark.parametrize("size, cap", SIZES)
def test_a_slow_download_does_not_excuse_senders_that_stand_still(gateway, backend, size, cap):
    gw = gateway(assembling(cap, backend(flood)))
    with slow_download(gw):
        hogs = fill(gw, size)
        overloaded = gw.wait_event("close", reason="overloaded")
        assert overloaded["cause"] == "it stood still at max_buffered"
        assert is_published(gw, "a")
        stuck = {event["address"] for event in gw.events("close", reason="overloaded")}
        assert stuck <= {hog.address for hog in hogs}


@pytest.mark.threaded
def test_senders_that_fill_the_cap_together_all_finish_their_messages(gateway, backend):
    gw = gateway(assembling("1MiB", backend()))
    senders = [gw.connect() for _ in range(8)]
    most = 0

    def measure():
        nonlocal most
        most = max(most, gw.metric("idlegate_buffered_bytes"))

    with Repeating(measure, 0.005):
        send_together(senders, [b"x" * (64 * KIB)] * 8 + [b"\n"], PATIENCE)
        messages = gw.wait_events(8, "message")
    assert {len(event["text"]) for event in messages} == {512 * KIB}
    assert not gw.events("close")
    # The cap, one message, and a read for each worker.
    assert most <= MIB + 512 * KIB + 2 * 16 * KIB
