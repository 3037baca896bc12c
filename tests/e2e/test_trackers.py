"""The tracker presets. Each test runs all seven side by side, as listeners of one gateway."""

import base64
import contextlib
import json
import time

import pytest
from harness import free_port, run_cli
from harness.scenes import SHORT, Repeating, T, seconds
from harness.trackers import DEVICES, jt808, jt808_response

NAMED = {"trust_client": True}
BY_PRESET = {device.preset: device for device in DEVICES}
# These have frames, and leave their heartbeats in the stream.
FRAMED = [device for device in DEVICES if device.preset != "dtu"]


def listener(device, upstream=None, timeouts=None, heartbeat=None, **keys):
    timeouts = {key: seconds(value) for key, value in (timeouts or {}).items()}
    return {
        "name": device.preset,
        "preset": device.preset,
        **({"upstream": upstream.address} if upstream else {"messages": "event"}),
        "timeouts": {"heartbeat": "10m", **timeouts},
        "heartbeat": {**device.heartbeat, **(heartbeat or {})},
        "identity": {**NAMED, "namespace": device.preset + "/"},
        **keys,
    }


def accept_session(upstream):
    """The next connection that sends anything, which a probe does not."""
    while not (peer := upstream.accept()).stays_quiet(30) and not peer.received:
        pass
    return peer


def passes(sender, receiver, data):
    sender.send(data)
    return receiver.read(len(data)) == data


def payload(event):
    return event["text"].encode() if "text" in event else base64.b64decode(event["base64"])


def send(gw, device, data):
    body = {"to": {"listener": device.preset}, "base64": base64.b64encode(data).decode()}
    return gw.admin("POST", "/send", body)


class Link:
    """A device that has logged in, and the backend's end of its session."""

    def __init__(self, gw, device, upstream):
        self.device, self.upstream = device, upstream
        self.client = gw.connect(device.preset)
        self.client.send(device.first)
        self.server = accept_session(upstream)
        assert self.server.read(len(device.first)) == device.first
        assert passes(self.server, self.client, device.welcome)

    def close(self):
        self.client.close()
        self.server.close()


@pytest.fixture
def relay(gateway, backend):
    """relay(devices, **keys) returns a gateway, and a Link for each device."""
    with contextlib.ExitStack() as stack:

        def start(devices=DEVICES, launch=gateway, **keys):
            pairs = [(device, backend(None, port=free_port())) for device in devices]
            gw = launch({"listeners": [listener(*pair, **keys) for pair in pairs]})
            return gw, [stack.enter_context(contextlib.closing(Link(gw, *pair))) for pair in pairs]

        yield start


@pytest.mark.parametrize(
    "preset, missing", [("queclink", "timeouts.heartbeat"), ("dtu", "heartbeat.ping")]
)
def test_a_preset_asks_for_what_it_cannot_know(tmp_path, preset, missing):
    path = tmp_path / "a.yaml"
    path.write_text(f"listeners: [{{listen: 127.0.0.1:0, preset: {preset}, upstream: a:1}}]")
    done = run_cli("check", "-c", path)
    assert done.returncode != 0 and f"{missing}: missing" in done.stderr


def test_a_preset_and_an_upstream_are_a_whole_listener(gateway, backend, own):
    upstream = backend()
    devices = [device for device in FRAMED if device.preset != "queclink"]
    gw = gateway(
        {
            "listeners": [
                {"name": d.preset, "preset": d.preset, "upstream": upstream.address}
                for d in devices
            ]
        }
    )
    for device in devices:
        client = own(gw.connect(device.preset))
        assert passes(client, client, device.command + device.beat)
    assert not any(event.get("identity") for event in gw.wait_events(len(devices), "open"))


def test_bytes_pass_unchanged_whatever_they_are(relay):
    gw, links = relay(FRAMED)
    junk = bytes(range(256)) * 2 + b"\r\n"
    for link in links:
        d = link.device
        up = d.beat + d.report[:9] + d.report + junk + d.beat[:-1] + d.report + d.beat + d.report
        assert passes(link.client, link.server, up)
        down = d.answer + b"plain text\r\n" + d.receipt + d.command + junk + d.command
        assert passes(link.server, link.client, down)
        gw.wait_event("open", identity=f"{d.preset}/{d.name}")
    assert not gw.events("close")


def test_a_live_device_is_kept_and_a_dead_one_is_reaped(relay):
    gw, links = relay()
    with Repeating(lambda: [link.client.send(link.device.beat) for link in links]):
        for event in gw.wait_events(len(links), "open"):
            change = {"timeouts": {"heartbeat": seconds(T)}}
            assert gw.admin("PATCH", f"/sessions/{event['session']}", change).status == 200
        time.sleep(T + SHORT)
        assert not gw.events("close")
    for link in links:
        link.client.read_to_end()
        link.close()
    gw.wait_events(len(links), "close", reason="heartbeat_timeout")


def test_heartbeats_and_their_answers_are_not_data(relay):
    gw, links = relay(timeouts={"idle": T})

    def beat():
        for link in links:
            with contextlib.suppress(OSError):
                link.client.send(link.device.beat)
                link.server.send(link.device.answer)

    with Repeating(beat):
        gw.wait_events(len(links), "close", reason="idle_timeout")


def test_the_gateway_answers_heartbeats(relay):
    _, links = relay(heartbeat={"forward": False})
    for link in links:
        d = link.device
        link.client.send(d.beat + d.report)
        assert link.client.read(len(d.answer)) == d.answer
        assert link.server.read(len(d.report)) == d.report
        assert passes(link.server, link.client, d.command)


def test_a_heartbeat_feeds_the_backends_timer_and_is_answered_once(relay):
    _, links = relay(FRAMED, heartbeat={"forward": False, "upstream_interval": "1s"})
    time.sleep(1.1)
    for link in links:
        assert passes(link.client, link.server, link.device.beat)
        assert passes(link.server, link.client, link.device.answer + link.device.command)


def test_as_the_server(gateway, own):
    gw = gateway({"listeners": [listener(device) for device in DEVICES]})
    for d in DEVICES:
        client = own(gw.connect(d.preset))
        for count, (frame, answer) in enumerate([(d.first, d.welcome), (d.report, d.receipt)], 1):
            client.send(frame)
            assert client.read(len(answer)) == answer
            events = gw.wait_events(count, "message", identity=f"{d.preset}/{d.name}")
        assert [payload(event) for event in events] == [d.first, d.report]
        client.send(d.beat)
        answer = jt808_response(3, 2, 0x0002) if d.preset == "jt808" else d.answer
        assert client.read(len(answer)) == answer
        assert send(gw, d, d.command).status == 200
        assert client.read(len(d.command)) == d.command
    assert len(gw.events("message")) == 2 * len(DEVICES)


def test_a_hook_gets_the_login_and_a_report_is_still_an_event(gateway, backend, own):
    def admit(peer):
        head = peer.read_until(b"\r\n\r\n").lower()
        asked.append(json.loads(peer.read(int(head.split(b"content-length:")[1].split()[0]))))
        peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    asked = []
    auth = {"url": f"http://{backend(admit).address}/"}
    devices = [BY_PRESET[preset] for preset in ["gt06", "tk103", "h02"]]
    gw = gateway({"listeners": [listener(d, auth=auth, identity={}) for d in devices]})
    for d in devices:
        client = own(gw.connect(d.preset))
        client.send(d.first + d.report)
        assert client.read(len(d.welcome)) == d.welcome
        expected = [d.first, d.report] if d.preset == "h02" else [d.report]
        events = gw.wait_events(len(expected), "message", identity=d.name)
        assert [payload(event) for event in events] == expected
    assert [request["identity"] for request in asked] == [d.name for d in devices]


def test_a_message_and_the_goodbye_wait_for_the_end_of_a_frame(gateway, backend, own):
    pairs = [(device, backend(None)) for device in DEVICES]
    listeners = [listener(d, it, goodbye={"hex": d.command.hex()}) for d, it in pairs]
    gw = gateway({"listeners": listeners})
    for d, upstream in pairs:
        link = own(Link(gw, d, upstream))
        session = gw.wait_event("open", listener=d.preset)["session"]
        # A modem's packets have no end to wait for.
        cut = len(d.command) - (d.preset != "dtu")
        assert passes(link.server, link.client, d.command[:cut])
        assert send(gw, d, d.command).status == 200
        link.server.send(d.command[cut:])
        assert link.client.read(2 * len(d.command) - cut) == d.command[cut:] + d.command
        gw.admin("DELETE", f"/sessions/{session}")
        assert link.client.read_to_end() == d.command
        link.close()


def test_a_device_stays_through_a_restart_of_its_backend(relay, backend):
    gw, links = relay(reconnect=True)
    for link in links:
        assert passes(link.client, link.server, link.device.report)
        assert passes(link.server, link.client, link.device.receipt or link.device.command)
        link.upstream.close()
    gw.wait_metric("idlegate_held_sessions", len(links))
    restarted = []
    for link in links:
        d = link.device
        link.client.send(d.beat + d.report)
        assert link.client.read(len(d.answer)) == d.answer
        restarted.append(backend(None, port=link.upstream.port))
    for link, upstream in zip(links, restarted):
        d, server = link.device, accept_session(upstream)
        if d.replayed:
            assert server.read(len(d.first)) == d.first
            # Only the answer to the login is swallowed, although it does not come first.
            server.send(d.command + d.welcome if d.welcome else b"")
            assert not d.welcome or link.client.read(len(d.command)) == d.command
        assert server.read(len(d.report)) == d.report
        assert passes(server, link.client, d.command)
    gw.wait_events(len(links), "reconnect")
    assert not gw.events("close")


def test_jt808_replays_the_authentication_that_followed_a_registration(gateway, backend, own):
    d = BY_PRESET["jt808"]
    old = backend(None, port=free_port())
    gw = gateway({"listeners": [listener(d, old, reconnect=True)]})
    stale = d._replace(first=jt808(0x0102, 0, b"old"), welcome=jt808_response(0, 0, 0x0102, 1))
    link = own(Link(gw, stale, old))
    registration = jt808(0x0100, 0, b"maker"), jt808(0x8100, 0, b"\0\0\0code")
    for request, answer in [registration, (d.first, d.welcome)]:
        assert passes(link.client, link.server, request)
        assert passes(link.server, link.client, answer)
    old.close()
    gw.wait_metric("idlegate_held_sessions")
    server = accept_session(backend(None, port=old.port))
    assert server.read(len(d.first)) == d.first
    server.send(d.welcome + d.command)
    assert link.client.read(len(d.command)) == d.command
    assert passes(link.client, server, d.report)


def test_a_takeover_in_the_middle_of_frames(relay, succession):
    _, links = relay(FRAMED, launch=succession.next, heartbeat={"forward": False})
    for link in links:
        assert passes(link.client, link.server, link.device.report[:21])
        assert passes(link.server, link.client, link.device.command[:-3])
    gw = succession.replace()
    for link in links:
        d = link.device
        link.client.send(d.report[21:] + d.beat + d.report)
        rest = d.report[21:] + d.report
        assert link.server.read(len(rest)) == rest
        link.server.send(d.command[-3:])
        assert link.client.read(3 + len(d.answer)) == d.command[-3:] + d.answer
    assert not gw.events("close")


def test_gt06_frames_with_wrong_lengths_are_each_an_event(gateway, own):
    d = BY_PRESET["gt06"]
    gw = gateway({"listeners": [listener(d)]})
    client = own(gw.connect())
    short, long = (b"xx" + bytes([size]) + b"\x69 networks\r\n" for size in [0, 200])
    client.send(d.first + short + long)
    assert client.read(len(d.welcome)) == d.welcome
    client.send(d.beat)
    assert client.read(len(d.answer)) == d.answer
    assert [payload(event) for event in gw.wait_events(3, "message")] == [d.first, short, long]


def test_a_modems_heartbeat_never_reaches_the_backend(relay):
    _, [link] = relay([BY_PRESET["dtu"]])
    for packet, kept in [(b"alive1", b"1"), (b"2alivealive", b"2"), (b"3alive3", b"3alive3")]:
        link.client.send(packet)
        assert link.server.read(len(kept)) == kept
    assert passes(link.client, link.server, b"aliv")
