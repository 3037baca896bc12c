"""Identities from every source, and presence on one node."""

import ssl
import time

import pytest
from harness import Crowd, mqtt, wait_until, websocket
from harness.presence import (
    assert_complete,
    named_listener,
    online,
    sign_in,
    transitions,
    wait_online,
)

IMEI = "356307042441013"
CLAIMED = {"trust_client": True}
FIRST_FRAME = {"from": "first_frame", **CLAIMED}
TIMEOUTS = {"timeouts": {"heartbeat": "5m"}}


@pytest.mark.parametrize(
    "listener, frame",
    [
        (
            {"protocol": "line", "identity": {**FIRST_FRAME, "prefix": "LOGIN "}},
            f"LOGIN {IMEI}\r\n".encode(),
        ),
        (
            {
                "protocol": "line",
                "line": {"delimiter": "#"},
                "identity": {**FIRST_FRAME, "separator": ",", "field": 2},
            },
            f"*HQ,{IMEI},V1,120000#".encode(),
        ),
        (
            {
                "protocol": "length",
                "length": {"offset": 2, "size": 1, "adjust": 2},
                "identity": {**FIRST_FRAME, "offset": 4, "size": 8, "encoding": "bcd"},
            },
            bytes.fromhex(f"78780d01 0{IMEI} 0001 8cdd 0d0a"),
        ),
    ],
    ids=["prefix", "field", "bcd"],
)
def test_a_first_frame_names_the_client_and_is_still_relayed(gateway, backend, listener, frame):
    g = gateway(
        {"listeners": [{**listener, **TIMEOUTS, "upstream": backend().address, "heartbeat": "off"}]}
    )
    with g.connect() as client:
        for byte in frame:
            client.send(bytes([byte]))
        assert client.read(len(frame)) == frame
        wait_online(g, [IMEI])
    g.wait_event("close")
    g.wait_event("offline")
    assert [event["type"] for event in g.events(identity=IMEI)][:2] == ["open", "online"]


@pytest.mark.parametrize(
    "source, path, headers",
    [("query", "/?x=1&who=ann%20b", {}), ("header", "/", {"WHO": "ann b"})],
)
def test_a_websocket_client_names_itself(gateway, source, path, headers):
    identity = {"from": source, "name": "who", "namespace": "web/", **CLAIMED}
    g = gateway(
        {"listeners": [{"protocol": "websocket", "messages": "echo", "identity": identity}]}
    )
    with g.connect() as client:
        assert " 101 " in websocket.upgrade(client, path, headers)
        assert g.wait_event("online")["identity"] == "web/ann b"
        assert g.admin("GET", "/presence/web%2Fann%20b").json["identity"] == "web/ann b"


def test_an_upstream_vouches_in_its_101_and_one_that_it_refuses_replaces_nobody(gateway, backend):
    upstream = backend(None)
    identity = {"from": "response_header", "name": "X-User", "duplicates": "replace"}
    listener = {"protocol": "websocket", "upstream": upstream.address, "identity": identity}
    g = gateway({"listeners": [listener]})
    with g.connect() as real, g.connect() as impostor:
        real.send(websocket.request())
        websocket.accept(upstream.accept(), {"X-User": "ann"})
        assert b"ann" not in real.read_until(b"\r\n\r\n")
        impostor.send(websocket.request(headers={"X-User": "ann"}))
        upstream.accept().send("HTTP/1.1 403 No\r\nX-User: ann\r\nContent-Length: 0\r\n\r\n")
        assert b" 403 " in impostor.read_to_end()
        assert real.stays_quiet(0.2)
        assert [event["type"] for event in g.events(identity="ann")] == ["open", "online"]


def test_a_broker_vouches_for_a_client_id_and_one_that_it_refuses_replaces_nobody(gateway, backend):
    broker = backend(None)
    identity = {"from": "client_id", "duplicates": "replace"}
    g = gateway(
        {"listeners": [{"protocol": "mqtt", "upstream": broker.address, "identity": identity}]}
    )
    with g.connect() as real, g.connect() as impostor:
        for client, code in (real, 0), (impostor, 5):
            client.send(mqtt.connect("meter"))
            peer = broker.accept()
            mqtt.read_packet(peer)
            peer.send(mqtt.connack(code))
            assert mqtt.read_packet(client) == mqtt.connack(code)
        assert real.stays_quiet(0.2)
        assert [event["type"] for event in g.events(identity="meter")] == ["open", "online"]


def test_a_certificate_names_the_client(gateway, certs):
    tls = {**certs.server._asdict(), "client_ca": certs.ca}
    listener = {**named_listener(), "tls": tls, "identity": {"from": "certificate"}}
    g = gateway({"listeners": [listener]})
    with pytest.raises((ssl.SSLError, EOFError, OSError)):
        with g.connect(tls=certs.client_context()) as nameless:
            nameless.read_line()
    with g.connect(tls=certs.client_context(certs.issue("meter-7"))):
        wait_online(g, ["meter-7"])
        assert len(g.wait_events(1, "open")) == 1


def test_an_identity_has_1_to_256_bytes(gateway):
    g = gateway({"listeners": [named_listener()]})
    with sign_in(g, "x" * 256), sign_in(g, ""), g.connect() as too_long:
        too_long.send_line("ID " + "y" * 257)
        assert too_long.read_to_end() == b""
        opens = g.wait_events(2, "open")
        assert sorted(len(event.get("identity", "")) for event in opens) == [0, 256]
        assert online(g) == ["x" * 256]


def test_duplicates_are_allowed_and_commands_reach_them_all(gateway):
    g = gateway({"listeners": [named_listener()]})
    with sign_in(g, "ann") as phone, sign_in(g, "ann") as laptop, sign_in(g, "bob") as bob:
        g.wait_events(3, "open")
        record = g.admin("GET", "/presence/ann").json
        assert len(record["sessions"]) == 2
        assert record["since"] == g.wait_event("online", identity="ann")["time"]
        assert g.admin("POST", "/presence/ann/send", "hello").json == {"sessions": 2}
        assert phone.read_line() == laptop.read_line() == "hello"
        assert g.admin("DELETE", "/presence/ann").json == {"sessions": 2}
        assert g.wait_event("offline", identity="ann")["reason"] == "kicked"
        assert g.admin("GET", "/presence/ann").status == 404
        assert transitions(g.events(), "ann") == ["online", "offline"]
        assert bob.stays_quiet(0.05)


@pytest.mark.threaded
def test_refuse_admits_exactly_one_of_many_at_once(gateway, own):
    g = gateway({"listeners": [named_listener(duplicates="refuse")]})
    crowd = own(Crowd())
    crowd.join(g.address(), 50, lambda _: "ID ann\n")
    wait_until(lambda: all(member.ended or member.received for member in crowd.members))
    (admitted,) = [member for member in crowd.members if member.received]
    admitted.sock.shutdown(1)
    g.wait_event("offline")
    sign_in(g, "ann").close()


@pytest.mark.threaded
@pytest.mark.parametrize("duplicates", ["replace", "allow"])
def test_the_reconnect_race_ends_online_1000_times(gateway, duplicates):
    g = gateway({"listeners": [named_listener(duplicates=duplicates)]})
    old = sign_in(g, "meter")
    for _ in range(1000):
        new = sign_in(g, "meter")
        if duplicates == "replace":
            old.read_to_end()
            assert online(g) == ["meter"]
        old.close()
        old = new
    g.wait_events(1000, "close")
    old.send_line("still here")
    assert old.read_line() == "still here"
    assert online(g) == ["meter"]
    assert transitions(g.events(), "meter")[-1] == "online"
    if duplicates == "replace":
        assert transitions(g.events(), "meter") == ["online"]
        assert len(g.events("close", reason="replaced")) == 1000
    assert_complete(g.events())
    old.close()


def test_a_grace_hides_a_reconnect_and_delays_offline(gateway):
    listeners = [
        {**named_listener(offline_grace=grace), "name": grace} for grace in ("1h", "500ms")
    ]
    g = gateway({"listeners": listeners})
    sign_in(g, "ann", "1h").close()
    g.wait_event("close")
    assert g.admin("GET", "/presence/ann").json["sessions"] == []
    with sign_in(g, "ann", "500ms"):
        left = time.monotonic()
    g.wait_event("offline")
    assert time.monotonic() - left >= 0.5
    assert transitions(g.events(), "ann") == ["online", "offline"]

    sign_in(g, "bob", "1h").close()
    assert g.stop() == 0
    assert transitions(g.events(), "bob") == ["online", "offline"]


def test_a_client_that_finishes_sending_is_offline_while_its_reply_is_due(gateway, backend):
    upstream = backend(None)
    listener = {**named_listener(), "upstream": upstream.address, "heartbeat": "off"}
    del listener["messages"]
    g = gateway({"listeners": [listener]})
    with g.connect() as client:
        client.send_line("ID ann")
        client.half_close()
        g.wait_event("offline", identity="ann")
        assert not g.events("close")
        upstream.accept().send_line("late")
        assert client.read_line() == "late"
