"""MQTT and STOMP inside WebSocket messages, whose boundaries need not be the protocol's."""

import pytest
from harness import mqtt
from harness import websocket as ws
from harness.hooks import Answer, Hook

STOMP_CONNECT = b"CONNECT\naccept-version:1.2\nlogin:ada\npasscode:pw\nheart-beat:100,0\n\n\0"


def carrying(preset, upstream, **keys):
    return {"listeners": [{"preset": preset, "upstream": upstream, **keys}]}


def upgraded(g, own, offer="mqtt"):
    client = own(g.connect())
    head = ws.upgrade(client, "/ws?a=1", {"Sec-WebSocket-Protocol": f"token, {offer}"})
    assert f"Sec-WebSocket-Protocol: {offer}\r\n" in head
    return client


def bytewise(data, **options):
    return b"".join(ws.frame(ws.BINARY, bytes([byte]), **options) for byte in data)


def carried(peer, size):
    data = b""
    while len(data) < size:
        data += ws.read_frame(peer)[1]
    return data


def test_a_connect_in_many_messages_is_judged_before_any_upstream_is_dialled(gateway, backend, own):
    hook = own(Hook(lambda it: Answer(200 if it.json["password"] == "right" else 403)))
    up = backend(None)
    identity = {"send_header": "X-Device"}
    g = gateway(carrying("mqtt-ws", up.address, auth={"url": hook.url}, identity=identity))
    client = upgraded(g, own)
    client.send(bytewise(mqtt.connect("a", login=("ada", "wrong"))))
    assert ws.read_frame(client) == (ws.BINARY, mqtt.connack(5))
    assert ws.read_frame(client)[0] == ws.CLOSE
    asked = hook.requests[0].json
    assert (asked["client_id"], asked["path"], asked["headers"]["host"]) == (
        "a",
        "/ws?a=1",
        "localhost",
    )
    assert up.peers == []

    client, sent = upgraded(g, own), bytewise(mqtt.connect("b", login=("ada", "right")))
    client.send(sent)
    peer = up.accept()
    request = peer.read_until(b"\r\n\r\n").decode()
    assert "X-Device: b\r\n" in request and peer.stays_quiet(0.05)
    peer.send(ws.response(request))
    assert peer.read(len(sent)) == sent
    answer = bytewise(mqtt.connack(), mask=None)
    peer.send(answer)
    assert client.read(len(answer)) == answer
    assert g.wait_event("online")["identity"] == "b"


def test_pings_are_answered_only_where_they_are_whole_messages(gateway, backend, own):
    up = backend(None)
    g = gateway(carrying("mqtt-ws", up.address, heartbeat={"upstream_interval": "10m"}))
    client, publish = upgraded(g, own), mqtt.publish("t", mqtt.PINGREQ)
    client.send(ws.frame(ws.BINARY, mqtt.connect("a", 60) + publish[:-2]))
    peer = up.accept()
    ws.accept(peer)
    assert ws.read_frame(peer)[1] == mqtt.connect("a", 600) + publish[:-2]
    peer.send(ws.frame(ws.BINARY, mqtt.connack(), mask=None))
    assert ws.read_frame(client)[1] == mqtt.connack()

    # The first is the end of a payload.
    client.send(ws.frame(ws.BINARY, mqtt.PINGREQ) * 2 + ws.frame(ws.BINARY, mqtt.PINGREQ + publish))
    assert ws.read_frame(client)[1] == mqtt.PINGRESP
    assert [ws.read_frame(peer)[1] for _ in range(2)] == [mqtt.PINGREQ, mqtt.PINGREQ + publish]
    peer.send(ws.frame(ws.BINARY, mqtt.PINGRESP, mask=None))
    assert ws.read_frame(client)[1] == mqtt.PINGRESP


def test_a_broker_that_is_down_or_refuses_gives_a_connack(gateway, backend, own):
    sick, well = backend(None), backend(None)
    g = gateway(carrying("mqtt-ws", [sick.address, well.address]))
    client = upgraded(g, own)
    client.send(ws.frame(ws.BINARY, mqtt.connect("a")))
    for up, status in [(sick, b"503 Down"), (well, b"403 No")]:
        peer = up.accept()
        peer.read_until(b"\r\n\r\n")
        peer.send(b"HTTP/1.1 " + status + b"\r\nContent-Length: 0\r\n\r\n")
    assert ws.read_frame(client) == (ws.BINARY, mqtt.connack(5))

    sick.close(), well.close()
    client = upgraded(g, own)
    client.send(ws.frame(ws.BINARY, mqtt.connect("a")))
    assert ws.read_frame(client) == (ws.BINARY, mqtt.connack(3))
    assert g.events("open") == []


def test_each_step_of_the_opening_survives_a_takeover(succession, backend, own):
    up = backend(None)
    client = upgraded(succession.next(carrying("mqtt-ws", up.address)), own)
    connect, challenge = mqtt.connect("a", level=5), mqtt.packet(15, b"\x18\x00")
    client.send(ws.frame(ws.BINARY, connect[:5]))
    succession.replace()
    client.send(ws.frame(ws.BINARY, connect[5:]))
    peer = up.accept()
    request = peer.read_until(b"\r\n\r\n").decode()
    succession.replace()
    peer.send(ws.response(request))
    assert carried(peer, len(connect)) == connect
    peer.send(ws.frame(ws.BINARY, challenge, mask=None))
    assert ws.read_frame(client)[1] == challenge
    reply = ws.frame(ws.BINARY, challenge)
    client.send(reply[:7])
    assert peer.read(7) == reply[:7]
    succession.replace()
    client.send(reply[7:])
    assert peer.read(len(reply) - 7) == reply[7:]
    peer.send(ws.frame(ws.BINARY, mqtt.connack(level=5), mask=None))
    assert ws.read_frame(client)[1] == mqtt.connack(level=5)
    session = succession.wait_events(1, "open")[0]["session"]
    succession.current.admin("DELETE", f"/sessions/{session}")
    assert ws.read_frame(client) == (ws.BINARY, b"\xe0\x01\x98")
    assert ws.read_frame(client) == (ws.CLOSE, b"\x03\xf0kicked")


@pytest.mark.parametrize("bare", [True, False])
def test_stomp_takes_its_name_and_its_deadline_from_the_opening(gateway, backend, own, bare):
    up = backend(None)
    goodbye = "ERROR\nmessage:{reason}\n\n\0"
    g = gateway(carrying("stomp", up.address, identity={"trust_client": True}, goodbye=goodbye))
    client = own(g.connect()) if bare else upgraded(g, own, "v12.stomp")

    def wrap(data, **options):
        return data if bare else ws.frame(ws.TEXT, data, **options)

    client.send(wrap(STOMP_CONNECT))
    peer = up.accept()
    if not bare:
        ws.accept(peer)
    assert peer.read(len(wrap(STOMP_CONNECT))) == wrap(STOMP_CONNECT)
    answer = wrap(b"CONNECTED\nheart-beat:0,300\n\n\0\n", mask=None)
    peer.send(answer)
    assert client.read(len(answer)) == answer
    assert client.read_to_end().startswith(
        wrap(b"ERROR\nmessage:heartbeat_timeout\n\n\0", mask=None)
    )
    assert client.age() >= 0.6
    assert g.wait_event("close")["identity"] == "ada"
