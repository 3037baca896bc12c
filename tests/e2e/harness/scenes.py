"""Listeners, traffic and checks that the tests of heartbeats, timeouts and the relay share."""

import contextlib
import threading
import time

from .waiting import PATIENCE, wait_until

# A heartbeat timeout that a live client can meet on a loaded machine, beating every BEAT seconds.
T = 1.5
BEAT = 0.1
# A timeout for a connection that is meant to miss it.
SHORT = 0.5
# The `heartbeat` of a listener whose pings the gateway answers.
PING_PONG = {"ping": "PING", "pong": "PONG"}


def seconds(amount):
    return f"{amount:.3f}s" if isinstance(amount, (int, float)) else amount


def serving(protocol, upstream=None, timeouts=None, **keys):
    """A configuration with one listener, which echoes unless it has an upstream or `messages`.

    upstream: a backend, an address or a list of them. timeouts: may be numbers of seconds.
    """
    timeouts = {**({"heartbeat": "10m"} if protocol == "line" else {}), **(timeouts or {})}
    listener = {"protocol": protocol, "timeouts": {k: seconds(v) for k, v in timeouts.items()}}
    if upstream:
        pool = upstream if isinstance(upstream, list) else [upstream]
        listener["upstream"] = [getattr(each, "address", each) for each in pool]
    else:
        listener["messages"] = "echo"
    return {"listeners": [{**listener, **keys}]}


class Repeating:
    """Calls action() on a thread, with a pause after each call, until it is closed or cut off."""

    def __init__(self, action, pause=BEAT):
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(action, pause), daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _run(self, action, pause):
        with contextlib.suppress(OSError, EOFError):
            while not self._stop.is_set():
                action()
                self._stop.wait(pause)


def numbered_lines(size):
    """About `size` bytes of lines, no two alike, so that any loss or swap shows."""
    return b"".join(b"%0999d\n" % number for number in range(size // 1000))


def flood(peer):
    """A backend's script: sends lines for as long as they are taken."""
    chunk = numbered_lines(100_000)
    while True:
        peer.send(chunk)


def send_until_blocked(peer, data):
    """Sends `data` over and over until nothing more is taken. Returns all that was sent."""
    sent = bytearray()
    peer.sock.settimeout(0.3)
    with contextlib.suppress(TimeoutError):
        while len(sent) < 200_000_000:
            rest = data[len(sent) % len(data) :]  # noqa: E203
            sent += rest[: peer.sock.send(rest)]
        raise AssertionError("the gateway takes bytes without bound")
    peer.sock.settimeout(PATIENCE)
    return bytes(sent)


def read_slowly(peer, bytes_a_second):
    """Yields the pieces of the stream up to its end. A reset raises."""
    while data := peer.sock.recv(32768):
        yield data
        time.sleep(len(data) / bytes_a_second)


def is_echoed(client, line="hello"):
    """Whether a line comes back, past any heartbeats. False if the connection ends instead."""
    with contextlib.suppress(ConnectionError, EOFError):
        client.send_line(line)
        while client.read_line() != line:
            pass
        return True
    return False


def wait_closed(gateway, client, reason, not_before=0):
    """Waits for the client's `close` event, checks it and returns it."""
    event = gateway.wait_event("close", address=client.address)
    assert event["reason"] == reason
    assert event["duration_ms"] >= int(not_before * 1000)
    assert client.age() >= not_before
    return event


def wait_descriptors(gateway, count):
    wait_until(lambda: gateway.descriptors() <= count, "the sockets to be freed")
