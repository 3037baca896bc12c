"""The general keys under the presets: regexes, rules, bytes between frames and whole frames."""

import datetime
import json
import time

from harness import run_cli
from harness import websocket as ws

RULES = [
    {"match": "regex", "from": "client", "ping": r"HB (\d+)", "pong": "OK $1"},
    {"from": "upstream", "ping": "THERE?", "pong": "HERE"},
]


def ruled(up, timeouts=None, **heartbeat):
    timeouts = {"heartbeat": "1m", **(timeouts or {})}
    listener = {"protocol": "line", "upstream": up.address, "timeouts": timeouts, "goodbye": "BYE"}
    return {"listeners": [{**listener, "heartbeat": {"rules": RULES, **heartbeat}}]}


def connected(g, up, own):
    client = own(g.connect())
    client.send_line("hello")
    peer = up.accept()
    assert peer.read_line() == "hello"
    return client, peer


def test_watched_heartbeats_pass_unchanged_and_are_data_in_neither_direction(gateway, backend, own):
    up = backend(None)
    g = gateway(ruled(up, {"idle": "1s"}, forward=True, between_frames={"hex": "FF"}))
    client, peer = connected(g, up, own)
    peer.send(b"OK 0\nTHERE?\n")
    assert client.read(12) == b"OK 0\nTHERE?\n"
    client.send(b"HB 1\n\xffHERE\n")
    assert peer.read(11) == b"HB 1\n\xffHERE\n"
    while not g.events("close"):
        assert client.age() < 30
        for side, beats in [(client, b"HB 1\n\xffHERE\n"), (peer, b"OK 1\nTHERE?\n")]:
            try:
                side.send(beats)
            except OSError:
                pass
        time.sleep(0.05)
    assert g.events("close")[0]["reason"] == "idle_timeout"


def test_answered_heartbeats_feed_the_backend_at_its_interval(succession, backend, own):
    up = backend(None)
    client, peer = connected(succession.next(ruled(up, upstream_interval="1h")), up, own)
    client.send(b"HB 1\nHB x\nOK 1\n")
    assert client.read_line() == "OK 1"
    assert peer.read(10) == b"HB x\nOK 1\n"

    # The upstream's ping is all that makes some clients speak, so they get it too.
    peer.send_line("THERE?")
    assert (peer.read_line(), client.read_line()) == ("HERE", "THERE?")
    client.send_line("HERE")

    succession.replace(ruled(up, upstream_interval="100ms"))
    assert peer.stays_quiet(0.2)
    client.send_line("HB 2")
    assert peer.read_line() == "HB 2"
    peer.send_line("OK 2 from the backend")
    assert client.read_line() == "OK 2 from the backend"


def test_a_message_goes_between_the_upstreams_frames_although_heartbeats_are_forwarded(
    gateway, backend, own
):
    up = backend(None)
    g = gateway(ruled(up, forward=True))
    client, peer = connected(g, up, own)
    peer.send(b"half")
    assert client.read(4) == b"half"
    session = g.wait_event("open")["session"]
    assert run_cli("send", session, "-m", "ours", "--admin", g.admin_address).returncode == 0
    peer.send(b" a line\n")
    assert client.read(13) == b" a line\nours\n"


def test_whole_frames_with_a_magic_and_a_varint(gateway, own):
    length = {"magic": {"hex": "CA FE"}, "size": "varint"}
    listener = {"protocol": "length", "messages": "event", "length": length, "whole_frames": True}
    g = gateway({"listeners": [{**listener, "timeouts": {"heartbeat": "1m"}}]})
    client = own(g.connect())
    client.send(b"\xca\xfe\x01a")
    event = g.wait_event("message")
    assert event["base64"] == "yv4BYQ=="
    path = f"/sessions/{event['session']}/send"
    assert g.admin("POST", path, b"\xca\xfe\x02a").status >= 400
    frame = b"\xca\xfe\xac\x02" + bytes(300)
    assert g.admin("POST", path, frame).status < 300
    assert client.read(len(frame)) == frame
    client.send(b"\xca\xff")
    assert g.wait_event("close")["reason"] == "protocol_error"


def test_the_time_in_an_answer_is_the_present(gateway, own):
    g = gateway({"listeners": [{"preset": "ocpp", "messages": "event"}]})
    client = own(g.connect())
    ws.upgrade(client, "/ocpp/a")
    before = time.time()
    client.send(ws.frame(ws.TEXT, '[ 2, "a \\" b",\n"Heartbeat", { } ]'))
    kind, call, result = json.loads(ws.read_frame(client)[1])
    assert (kind, call) == (3, 'a " b')
    told = datetime.datetime.fromisoformat(result["currentTime"]).timestamp()
    assert before - 0.001 <= told <= time.time()


def test_a_negotiated_deadline_applies_at_once_and_survives_a_takeover(succession, backend, own):
    up = backend(None)
    g = succession.next({"listeners": [{"preset": "ocpp", "upstream": up.address}]})
    boot = '[3,"1",{"status":"Accepted","currentTime":"2027-01-01T00:00:00Z","interval":1}]'
    change = '[2,"2","ChangeConfiguration",{"key":"HeartbeatInterval","value":"600"}]'
    clients = []
    for messages in ([boot], [boot, change], [boot]):
        clients.append(own(g.connect()))
        clients[-1].send(ws.request("/ocpp/a"))
        peer = up.accept()
        ws.accept(peer)
        peer.send(b"".join(ws.frame(ws.TEXT, text, mask=None) for text in messages))
        clients[-1].read_until(messages[-1].encode())
    session = g.wait_event("open", address=clients[0].address)["session"]
    assert g.admin("POST", f"/sessions/{session}/send", change.encode()).status < 300
    clients[0].read_until(change.encode())
    succession.replace()
    *changed, booted = clients
    assert ws.read_frame(booted) == (ws.CLOSE, b"\x03\xe9heartbeat_timeout")
    assert booted.age() >= 2.5
    assert all(client.stays_quiet(0.1) for client in changed)


def test_the_gateways_own_pings_stay_out_of_forwarded_heartbeats(gateway, backend, own):
    up = backend(None)
    listener = {"preset": "graphql-ws", "upstream": up.address, "heartbeat": {"interval": "50ms"}}
    client = own(gateway({"listeners": [listener]}).connect())
    client.send(ws.request())
    peer = up.accept()
    ws.accept(peer)
    client.read_until(b"\r\n\r\n")
    opcode, payload = ws.read_frame(client)
    assert opcode == ws.PING
    client.send(ws.frame(ws.PONG, payload) + ws.frame(ws.PONG, "for the backend"))
    assert ws.read_frame(peer) == (ws.PONG, b"for the backend")


def test_presets_are_listed_and_printed():
    listed = [line.split()[0] for line in run_cli("presets").stdout.splitlines()]
    assert {"ocpp", "socket.io", "jt808", "mqtt-ws"} <= set(listed)
    assert "protocol: websocket" in run_cli("presets", "ocpp").stdout
    unknown = run_cli("presets", "gopher")
    assert unknown.returncode == 1 and "idlegate presets" in unknown.stderr


def test_a_goodbye_that_is_not_whole_frames_is_refused(tmp_path):
    listener = "{listen: 127.0.0.1:1, preset: nats, upstream: 127.0.0.1:2, goodbye: -ERR}"
    (tmp_path / "gw.yaml").write_text(f"listeners: [{listener}]")
    done = run_cli("check", "-c", "gw.yaml", cwd=tmp_path)
    assert done.returncode == 1 and "goodbye: cannot be sent" in done.stderr
