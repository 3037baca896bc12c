"""The log and the event say which rule was broken, or what the gateway was waiting for."""

import pytest

from harness import mqtt
from harness import websocket as ws
from harness.scenes import SHORT, serving

NAMED = {"from": "first_frame", "trust_client": True}


def assert_cause(gw, reason, words):
    closed = gw.wait_event("close")
    assert closed["reason"] == reason and words in closed["cause"]
    gw.wait_log(f"{reason}: .*{words}")


@pytest.mark.parametrize(
    "frames, rule",
    [
        (ws.frame(ws.TEXT, "a", mask=None), "not masked"),
        (ws.frame(3), "reserved opcode"),
        (ws.frame(ws.PING, fin=False), "control frame is fragmented"),
        (ws.frame(ws.PING, "x" * 126), "over 125 bytes"),
        (ws.frame(ws.CONTINUATION), "continues no message"),
        (ws.frame(ws.TEXT, fin=False) + ws.frame(ws.TEXT), "inside a fragmented one"),
        (ws.frame(ws.TEXT, b"\xff"), "not UTF-8"),
        (ws.frame(ws.CLOSE, b"\x00\x01"), "status code"),
        (ws.frame(ws.BINARY, "x" * 2000), "limits.max_message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_websocket_rule_is_named(gateway, frames, rule):
    gw = gateway(serving("websocket", limits={"max_message": "1KiB"}))
    client = gw.connect()
    ws.upgrade(client)
    client.send(frames)
    assert_cause(gw, "protocol_error", rule)


@pytest.mark.parametrize("by", ["client", "broker"])
def test_a_broken_mqtt_rule_is_named_with_the_side_that_broke_it(gateway, backend, by):
    broker = backend(None)
    gw = gateway(serving("mqtt", broker))
    client = gw.connect()
    client.send(mqtt.connect("a"))
    server = broker.accept()
    server.send(mqtt.connack())
    mqtt.read_packet(client)
    (client if by == "client" else server).send(b"\x00\x00")
    assert_cause(gw, "protocol_error", "packet type 0")
    assert ("from the upstream" in gw.events("close")[0]["cause"]) == (by == "broker")


def test_an_impossible_length_is_named(gateway):
    gw = gateway(serving("length", timeouts={"heartbeat": "1m"}, length={"size": 1, "adjust": -2}))
    gw.connect().send(b"\x01")
    assert_cause(gw, "protocol_error", "length field")


def test_a_client_that_never_ends_a_frame_is_told_from_a_silent_one(gateway):
    gw = gateway(serving("line", timeouts={"heartbeat": 3 * SHORT}, line={"delimiter": "#"}))
    with gw.connect() as wrong:
        wrong.send("hello\n")
        assert_cause(gw, "heartbeat_timeout", "line.delimiter")
    with gw.connect() as silent:
        silent.send("hello#")
        assert "cause" not in gw.wait_event("close", address=silent.address)


@pytest.mark.parametrize(
    "protocol, keys, sent, awaited",
    [
        ("line", {"identity": NAMED}, b"ann\r", "the LF that ends a line, after 4 bytes"),
        ("websocket", {}, b"GET / HTTP/1.1\r\n", "ends the upgrade request"),
        ("raw", {"proxy_protocol": {"accept_from": "127.0.0.1"}}, b"PROXY", "the PROXY header"),
        ("raw", {"tls": True}, b"\x16\x03", "the TLS handshake"),
    ],
    ids=["first-frame", "upgrade", "proxy", "tls"],
)
def test_a_handshake_timeout_says_what_was_awaited(gateway, certs, protocol, keys, sent, awaited):
    if "tls" in keys:
        keys = {"tls": certs.server._asdict()}
    gw = gateway(serving(protocol, timeouts={"handshake": 3 * SHORT}, **keys))
    with gw.connect() as client:
        client.send(sent)
        gw.wait_log(f"handshake_timeout: waiting for .*{awaited}")
