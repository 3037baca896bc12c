"""Senders of messages, a webhook that goes down, and ways to fill the event log between them."""

import contextlib
import time

from .hooks import Answer, Hook
from .presence import named_listener
from .scenes import PING_PONG
from .waiting import PATIENCE, wait_until

KIB, MIB = 1 << 10, 1 << 20


class Receiver(Hook):
    """A webhook that answers 503 unless it is `up`. `taken` has keep(event) of all it accepted."""

    def __init__(self, up=True, delay=0, keep=lambda event: event):
        super().__init__(self._answer)
        self.up = up
        self.taken = []
        self._delay = delay
        self._keep = keep

    def texts(self, **fields):
        """The text of each message with these fields, less the repeats."""
        wanted = {**fields, "type": "message"}.items()
        return [event["text"] for event in distinct(self.taken) if wanted <= event.items()]

    def wait_event(self, type, **fields):
        wanted = {**fields, "type": type}.items()

        def find():
            return next((event for event in self.taken if wanted <= event.items()), None)

        return wait_until(find, f"the webhook to get {type} {fields}")

    def _answer(self, request):
        # The bodies of a large backlog are not worth their memory.
        self.requests.clear()
        self.accepted.clear()
        if not self.up:
            return Answer(503)
        time.sleep(self._delay)
        self.taken += map(self._keep, request.json)
        return Answer()


def distinct(events):
    """The events less their repeats, which must not differ from the first."""
    first = {}
    for event in list(events):
        key = event["boot"], event.get("seq"), event.get("from"), event.get("to")
        assert first.setdefault(key, event) == event or event["type"] == "gap"
    return list(first.values())


def publishing(hook, state="off", **events):
    """Listeners 0 and 1 publish messages to the hook, and the clients of 1 give their names."""
    plain = {
        "protocol": "line",
        "messages": "event",
        "heartbeat": PING_PONG,
        "timeouts": {"heartbeat": "10m"},
    }
    named = {**named_listener("event", duplicates="refuse"), "name": "named"}
    return {
        "listeners": [plain, named],
        "state": state,
        "events": {"webhook": {"url": hook.url}, **events},
    }


def numbered(count, size=20, first=0):
    return [f"{number} ".ljust(size, "m") for number in range(first, first + count)]


def send_lines(client, lines):
    client.send("".join(f"{line}\n" for line in lines))


def publish(client, lines):
    """Returns once the gateway has read them, which its answer to a ping behind them proves."""
    send_lines(client, [*lines, "PING"])
    assert client.read_line() == "PONG"


def push(clients, data, quiet=0.5):
    """Sends `data` on each, until it is all sent or nothing is taken for `quiet` seconds."""
    rests = {client.sock: memoryview(data) for client in clients}
    for sock in rests:
        sock.setblocking(False)
    progressed = time.monotonic()
    while rests and time.monotonic() < progressed + quiet:
        for sock, rest in list(rests.items()):
            try:
                rests[sock] = rest = rest[sock.send(rest[:MIB]) :]  # noqa: E203
                progressed = time.monotonic()
            except BlockingIOError:
                continue
            except ConnectionError:
                rest = b""
            if not rest:
                del rests[sock]
        time.sleep(0.001)
    for client in clients:
        client.sock.settimeout(PATIENCE)


def is_full(gateway):
    return gateway.admin("GET", "/readyz").status == 503


def fill_log(gateway, listener=0):
    """Sends numbered lines until the log takes no more. Returns the client and the whole lines."""
    client, sent, rest = gateway.connect(listener), [], b""
    client.sock.settimeout(0.05)
    deadline = time.monotonic() + PATIENCE
    while True:
        assert len(sent) < 10_000 and time.monotonic() < deadline, "the log never filled"
        if not rest:
            sent += numbered(1, 20_000, len(sent))
            rest = f"{sent[-1]}\n".encode()
        with contextlib.suppress(TimeoutError):
            rest = rest[client.sock.send(rest) :]  # noqa: E203
            continue
        # Senders also pause for a moment while the log is being written.
        gateway.let_rest()
        if gateway.metric("idlegate_messages_paused"):
            client.sock.settimeout(PATIENCE)
            return client, sent[:-1]


def wait_delivered(gateway, sink="webhook", timeout=PATIENCE):
    def waiting():
        return gateway.metric("idlegate_sink_queued_events", sink=sink)

    wait_until(lambda: not waiting(), f"{sink} to catch up", timeout)
