"""A session goes on from whatever stage a takeover finds it at, also one of release 0.1."""

import threading
import time

import pytest
from harness import mqtt, wait_until, websocket
from harness.hooks import Answer, Hook
from harness.presence import named_listener, sign_in
from harness.scenes import PING_PONG

PATIENT = {"heartbeat": "5m", "handshake": "5m", "linger": "5m"}


@pytest.fixture(params=["0.1", "this release"])
def start(request, succession, released):
    def first_gateway(listener):
        options = {"binary": released} if request.param == "0.1" else {}
        return succession.next({"listeners": [{**listener, "timeouts": PATIENT}]}, **options)

    return first_gateway


def test_before_and_inside_a_proxy_header_and_a_greeting(succession, start, own):
    old = start({**named_listener(), "proxy_protocol": {"accept_from": ["127.0.0.1/32"]}})
    stream = b"PROXY TCP4 192.0.2.7 127.0.0.1 5 6\r\nID meter\n"
    clients = {cut: own(old.connect()) for cut in (0, 14, 36, 40)}
    for cut, client in clients.items():
        client.send(stream[:cut])
    old.let_rest()

    succession.replace()
    for cut, client in clients.items():
        client.send(stream[cut:])
        assert client.read_line() == "ID meter"
    succession.wait_events(4, "open", address="192.0.2.7:5", identity="meter")
    succession.finish()


def test_while_the_auth_hook_is_asked(succession, start, own):
    may_answer = threading.Event()
    hook = own(Hook(lambda _: Answer(200 if may_answer.wait(60) else 500)))
    old = start({**named_listener(duplicates="refuse"), "auth": {"url": hook.url, "timeout": "1m"}})
    client = own(old.connect())
    client.send("ID meter\nearly\n")
    wait_until(lambda: hook.requests, "the question")

    succession.replace()
    may_answer.set()
    assert [client.read_line(), client.read_line()] == ["ID meter", "early"]
    assert hook.requests[1].json == hook.requests[0].json
    succession.wait_events(1, "online", identity="meter")
    succession.finish()


def test_inside_the_answer_of_a_broker(succession, start, backend, own):
    broker = backend(None)
    named = {"from": "client_id", "duplicates": "refuse"}
    old = start({"protocol": "mqtt", "upstream": broker.address, "identity": named})
    client = own(old.connect())
    client.send(mqtt.connect("meter"))
    served = broker.accept()
    assert mqtt.read_packet(served) == mqtt.connect("meter")
    served.send(mqtt.connack()[:2])
    old.let_rest()

    succession.replace()
    served.send(mqtt.connack()[2:])
    assert mqtt.read_packet(client) == mqtt.connack()
    client.send(mqtt.publish("t", "news"))
    assert mqtt.read_packet(served) == mqtt.publish("t", "news")
    succession.wait_events(1, "online", identity="meter")
    succession.finish()


def test_a_client_that_publishes_with_its_connect_and_leaves(succession, start, backend, own):
    broker = backend(None)
    old = start({"protocol": "mqtt", "upstream": broker.address, "identity": {"from": "client_id"}})
    client = own(old.connect())
    client.send(mqtt.connect("meter") + mqtt.publish("t", "reading"))
    served = broker.accept()
    old.let_rest()

    succession.replace()
    client.half_close()
    assert served.read_to_end() == mqtt.connect("meter") + mqtt.publish("t", "reading")
    served.send(mqtt.connack())
    succession.wait_events(1, "online", identity="meter")
    succession.finish()


def test_inside_the_refusal_of_an_upstream(succession, start, backend, own):
    upstream = backend(None)
    old = start({"protocol": "websocket", "upstream": upstream.address})
    client = own(old.connect())
    client.send(websocket.request())
    served = upstream.accept()
    served.read_until(b"\r\n\r\n")
    served.send("HTTP/1.1 403 No\r\nContent-Length: 9\r\n\r\nnot ")
    client.read_until(b"not ")

    succession.replace()
    served.send("today")
    assert client.read_to_end() == b"today" and not succession.events("open")


def test_while_a_pong_and_a_farewell_wait_for_the_end_of_a_frame(succession, start, backend, own):
    upstream = backend(None)
    listener = {"protocol": "line", "upstream": upstream.address, "heartbeat": PING_PONG}
    old = start({**listener, "goodbye": "BYE {reason}"})
    pairs = []
    for _ in range(2):
        client = own(old.connect())
        client.send_line("hello")
        pairs.append((client, upstream.accept()))
        pairs[-1][1].send("half a ")
        client.read_until(b"half a ")
    (pinging, _), (kicked, _) = pairs
    pinging.send_line("PING")
    session = old.wait_event("open", address=kicked.address)["session"]
    assert old.admin("DELETE", f"/sessions/{session}").status < 300
    old.wait_event("close", reason="kicked")
    old.let_rest()

    succession.replace()
    for _, served in pairs:
        served.send("frame\n")
    assert [pinging.read_line(), pinging.read_line()] == ["frame", "PONG"]
    assert kicked.read_to_end() == b"frame\nBYE kicked\n"
    succession.finish()


def test_with_an_override_and_an_ordered_close(succession, start, own):
    old = start(named_listener())
    kept, doomed = own(sign_in(old, "kept")), own(sign_in(old, "doomed"))
    opened = [old.wait_event("open", identity=name) for name in ("kept", "doomed")]
    paths = [f"/sessions/{event['session']}" for event in opened]
    assert old.admin("PATCH", paths[0], {"timeouts": {"idle": "1m"}}).status == 200
    ordered = time.monotonic()
    assert old.admin("DELETE", paths[1] + "?after=1s").status < 300

    new = succession.replace()
    assert new.admin("GET", paths[0]).json["deadline"]["reason"] == "idle_timeout"
    doomed.read_to_end()
    assert time.monotonic() - ordered >= 1
    succession.wait_events(1, "close", identity="doomed", reason="kicked")
    kept.send_line("PING")
    assert kept.read_line() == "PONG"
    succession.finish()
