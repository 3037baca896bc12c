"""9,000 sessions of every protocol go through takeovers, with traffic."""

import contextlib
import hashlib
import random
import re
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Crowd, CrowdBackend, connect, mqtt, wait_until, websocket
from harness.messages import Receiver, distinct, wait_delivered
from harness.presence import named_listener
from harness.scenes import PING_PONG

SILENCE = 2.0


def same(frame):
    return frame, frame


# For each protocol: what a client sends for a payload, and what comes back through the echo.
FRAMES = {
    "raw": same,
    "line": lambda payload: same(payload + b"\n"),
    "length": lambda payload: same(struct.pack("!I", len(payload)) + payload),
    "mqtt": lambda payload: same(mqtt.publish("t", payload)),
    "websocket": lambda payload: (
        websocket.frame(websocket.BINARY, payload),
        websocket.frame(websocket.BINARY, payload, mask=None),
    ),
}
GREETINGS = {"mqtt": mqtt.connect("client", 600), "websocket": websocket.request()}
ANSWERS = {"mqtt": mqtt.connack(), "websocket": websocket.response(websocket.request().decode())}


def echo_upstream(protocol):
    def on_data(member, data):
        if protocol in GREETINGS and not hasattr(member, "greeted"):
            member.greeted = member.send(ANSWERS[protocol])
            member.received.clear()
        elif protocol != "websocket":
            member.send(data)
        else:
            waiting = member.received
            while len(waiting) >= 2 and len(waiting) >= (end := 6 + (waiting[1] & 127)):
                payload = websocket.masked(bytes(waiting[6:end]), bytes(waiting[2:6]))
                member.send(FRAMES[protocol](payload)[1])
                del waiting[:end]

    return CrowdBackend(on_data)


class Talker:
    """Sends random frames in pieces that end anywhere, and sums what must come back."""

    def __init__(self, member, protocol):
        self.member = member
        self._frames = FRAMES[protocol]
        self._unsent = b""
        self.expected = hashlib.sha256(ANSWERS.get(protocol, b""))

    def talk(self, dice):
        sent, echoed = self._frames(dice.randbytes(dice.randint(1, 60)).hex().encode())
        self.expected.update(echoed)
        waiting = self._unsent + sent
        cut = dice.randint(1, len(waiting))
        assert self.member.send(waiting[:cut])
        self._unsent = waiting[cut:]

    def finish(self):
        assert self.member.send(self._unsent)

    def has_all(self):
        return hashlib.sha256(self.member.received).digest() == self.expected.digest()


def keep_talking(talkers, stop):
    dice = random.Random(8)
    while not stop.wait(0.01):
        for talker in dice.sample(talkers, 200):
            talker.talk(dice)


def keep_arriving(address, stop):
    count = 0
    while not stop.wait(0.003):
        with connect(address) as client:
            client.send_line(f"visitor {count}")
            assert client.read_line() == f"visitor {count}"
        count += 1
    return count


@pytest.mark.heavy
def test_9000_relayed_sessions_go_through_20_takeovers(succession, own):
    listeners = [
        {"name": name, "protocol": name, "upstream": own(echo_upstream(name)).address}
        | ({} if name == "raw" else {"timeouts": {"heartbeat": "10m"}})
        | ({"heartbeat": PING_PONG} if name == "line" else {})
        for name in FRAMES
    ]
    local = {"protocol": "line", "messages": "echo", "timeouts": {"heartbeat": f"{SILENCE}s"}}
    first = succession.next({"listeners": [*listeners, {**local, "name": "silent"}]})
    crowd, silent = own(Crowd()), own(Crowd())
    talkers = [
        Talker(member, name)
        for name in FRAMES
        for member in crowd.join(first.address(name), 1800, lambda _: GREETINGS.get(name, b""))
    ]
    first.wait_events(9000, "open")
    wait_until(lambda: all(talker.has_all() for talker in talkers), "the greetings' answers")

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        talking = pool.submit(keep_talking, talkers, stop)
        arriving = pool.submit(keep_arriving, first.address("line"), stop)
        try:
            for turn in range(20):
                silent.join(first.address("silent"), 1, lambda _: "once\n")
                succession.replace({"workers": 1 + turn % 3})
                stop.wait(0.3)
        finally:
            stop.set()
        talking.result()
        visitors = arriving.result()

    for talker in talkers:
        talker.finish()
    wait_until(lambda: all(talker.has_all() for talker in talkers), "every byte")
    assert len(crowd.alive()) == 9000 and visitors > 20

    # Had a takeover restarted the clocks, the first would have lived through all 20.
    silent.wait_ended()
    silences = [member.ended - member.last_sent for member in silent.members]
    assert SILENCE <= min(silences) and max(silences) < 3 * SILENCE
    succession.finish()
    assert len(succession.events("close", reason="heartbeat_timeout")) == 20
    assert len(succession.events("close", reason="shutdown")) >= 9000
    assert len(succession.events("open")) == 9000 + 20 + visitors
    print("pauses in ms:", *re.findall(r"pause of (\d+)", "".join(g.log for g in succession.all)))
    print("silences:", silences)


def relayed_pairs(g, listener, upstream, count, own):
    """Clients, each with the upstream's end of its session. Neither end reads by itself."""
    pairs = []
    for _ in range(count):
        client = own(g.connect(listener))
        client.send("?")
        end = own(upstream.accept())
        assert end.read(1) == b"?"
        pairs.append((client, end))
    return pairs


def send_until_buffered(g, ends):
    """Sends on each until the gateway holds bytes for its client. Returns what each has sent."""
    dice, sent = random.Random(1), []
    for end in ends:
        before, stream = g.metric("idlegate_buffered_bytes"), bytearray()

        def gateway_holds_more():
            with contextlib.suppress(BlockingIOError):
                for _ in range(256):
                    block = dice.randbytes(1 << 16)
                    stream.extend(block[: end.sock.send(block)])
            return g.metric("idlegate_buffered_bytes") > before

        end.sock.setblocking(False)
        wait_until(gateway_holds_more, "output to wait in the gateway")
        sent.append(bytes(stream))
    return sent


@pytest.mark.heavy
def test_9000_mixed_sessions_are_taken_over_from_0_1(succession, backend, own, released, tmp_path):
    hook, upstream = own(Receiver(up=False)), backend(None)
    patient = {"timeouts": {"heartbeat": "10m"}}
    talking_on = [
        {"name": f"{name}-{role}", "protocol": name}
        | ({"upstream": own(echo_upstream(name)).address} if role == "relayed" else {})
        | ({"messages": "echo"} if role == "served" else {})
        | ({} if name == "raw" else patient)
        | ({"heartbeat": PING_PONG} if name == "line" else {})
        for role, names in [("relayed", FRAMES), ("served", ["line", "length", "websocket"])]
        for name in names
    ]
    publishing = {**named_listener("event"), **patient, "name": "publishing"}
    piped = {"name": "piped", "protocol": "raw", "upstream": upstream.address}
    config = {
        "listeners": [*talking_on, publishing, piped],
        "events": {"webhook": {"url": hook.url}},
    }
    old = succession.next(config, binary=released)

    stalled = relayed_pairs(old, "piped", upstream, 4, own)
    unread = send_until_buffered(old, [end for _, end in stalled])
    half_closed = relayed_pairs(old, "piped", upstream, 196, own)
    # In half of them the client finishes first, and in the others the upstream.
    half_closed = [pair[:: 1 if index % 2 else -1] for index, pair in enumerate(half_closed)]
    for finished, waiting in half_closed:
        finished.half_close()
        assert waiting.read_to_end() == b""
    publishers = own(Crowd()).join(old.address("publishing"), 800, lambda n: f"ID {n}\nbefore\nacr")
    crowd, talkers = own(Crowd()), []
    for listener in talking_on:
        name, address = listener["protocol"], old.address(listener["name"])
        members = crowd.join(address, 1000, lambda _: GREETINGS.get(name, b""))
        talkers += [Talker(member, name) for member in members]
    old.wait_events(9000, "open")
    old.wait_events(800, "message", text="before")
    wait_until(lambda: all(talker.has_all() for talker in talkers), "the greetings' answers")
    dice = random.Random(2)
    for talker in talkers:
        talker.talk(dice)

    events = {**config["events"], "stdout": {"types": "all"}}
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        talking = pool.submit(keep_talking, talkers, stop)
        try:
            new = succession.replace({"state": tmp_path / "state", "events": events})
        finally:
            stop.set()
        talking.result()
    assert old.logged("handed 9000 connections over") and not succession.events("close")

    for talker in talkers:
        talker.talk(dice)
        talker.finish()
    wait_until(lambda: all(talker.has_all() for talker in talkers), "every byte")
    assert len(crowd.alive()) == 8000
    for (client, _), stream in zip(stalled, unread):
        assert client.read(len(stream)) == stream
    for finished, waiting in half_closed:
        waiting.send("the reply")
        waiting.half_close()
        assert finished.read_to_end() == b"the reply"
    for reason in "client_closed", "upstream_closed":
        assert len(new.wait_events(98, "close", reason=reason)) == 98

    assert all(publisher.send("oss\n") for publisher in publishers)
    new.wait_events(800, "message", text="across")
    hook.up = True
    wait_delivered(new)
    succession.finish()
    assert distinct(hook.taken) == succession.events()
    assert len(succession.events("online")) == len(succession.events("offline")) == 800
    assert len(succession.events("close", reason="shutdown")) == 9000 - 196
