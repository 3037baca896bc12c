"""The auth hook."""

import threading

import pytest
from harness import PATIENCE, Crowd, free_port, mqtt, record, wait_until, websocket
from harness.hooks import Answer, Hook
from harness.presence import named_listener, online, sign_in, wait_online
from harness.scenes import PING_PONG


def guarded(url, timeout="30s", **identity):
    listener = named_listener(**identity)
    del listener["identity"]["trust_client"]
    return {**listener, "name": "devices", "auth": {"url": url, "timeout": timeout}}


def test_no_byte_reaches_the_upstream_before_the_hook_admits(gateway, backend, own):
    release = threading.Event()
    hook = own(Hook(lambda _: release.wait(PATIENCE) and Answer(204)))
    upstream = backend(record)
    listener = {
        **guarded(hook.url),
        "upstream": upstream.address,
        "dial": "accept",
        "heartbeat": PING_PONG,
    }
    del listener["messages"]
    g = gateway({"listeners": [listener]})
    with g.connect() as client:
        client.send("ID ann\nmore\n")
        asked = wait_until(lambda: hook.requests)[0].json
        assert asked["listener"] == "devices" and asked["address"] == client.address
        assert asked["identity"] == "ann" and asked["frame"].startswith("ID ann")
        assert client.stays_quiet(0.3)
        assert not upstream.peers and online(g) == []
        release.set()
        wait_until(lambda: upstream.received == b"ID ann\nmore\n")
        assert g.wait_event("open", identity="ann")["session"] == asked["session"]


def test_the_hook_sets_identity_and_timeouts_and_credentials_stay_secret(gateway, own):
    hook = own(Hook(lambda _: Answer(body={"identity": "ann", "timeouts": {"idle": "300ms"}})))
    listener = {
        "protocol": "websocket",
        "messages": "event",
        "identity": {"from": "auth", "namespace": "web:"},
        "auth": {"url": hook.url + "?key=hunter2"},
    }
    g = gateway({"listeners": [listener], "log": {"level": "trace"}})
    with g.connect() as client:
        assert " 101 " in websocket.upgrade(client, "/?t=hunter2", {"Cookie": "id=hunter2"})
        assert g.wait_event("close", identity="web:ann")["reason"] == "idle_timeout"
        assert client.age() >= 0.3
    asked = hook.requests[0].json
    assert (asked["path"], asked["headers"]["cookie"]) == ("/?t=hunter2", "id=hunter2")

    hook.answer = lambda _: Answer(500, b"hunter2")
    with g.connect() as client:
        assert " 503 " in websocket.upgrade(client, "/?t=hunter2")
    assert g.stop() == 0
    assert g.logged("status 500")
    assert "hunter2" not in g.log + str(g.events())


@pytest.mark.parametrize(
    "protocol, login, data",
    [
        ("line", b"ID ann hunter2\n", b"reading\n"),
        ("length", b"\0\0\0\x0eID ann hunter2", b"\0\0\0\x07reading"),
        ("raw", b"ID ann hunter2", b"\nreading"),
    ],
)
def test_a_login_frame_is_not_published_as_a_message(gateway, own, protocol, login, data):
    hook = own(Hook(lambda _: Answer(body={"identity": "ann"})))
    g = gateway({"listeners": [{**guarded(hook.url, messages="event"), "protocol": protocol}]})
    with g.connect() as client:
        client.send(login + data)
    assert g.wait_event("close")["bytes_in"] == len(login + data)
    assert "hunter2" in hook.requests[0].json["frame"]
    assert "".join(event["text"] for event in g.events("message")).strip() == "reading"
    assert "hunter2" not in g.log + str(g.events())


def test_the_hook_sees_an_mqtt_login(gateway, mosquitto, own):
    hook = own(Hook(lambda request: Answer(200 if request.json["password"] == "right" else 401)))
    listener = {"protocol": "mqtt", "upstream": mosquitto().address, "auth": {"url": hook.url}}
    g = gateway({"listeners": [listener]})
    for password, code in ("right", 0), ("wrong", 5):
        with g.connect() as client:
            client.send(mqtt.connect("meter", login=("ann", password)))
            assert mqtt.read_packet(client) == mqtt.connack(code)
    assert hook.requests[0].json["username"] == "ann"


@pytest.mark.parametrize(
    "answer, outcome",
    [
        (Answer(403), "denied"),
        (Answer(302, headers={"Location": "/hook"}), "error"),
        (Answer(200, {"timeouts": {"idle": "soon"}}), "error"),
        (Answer(200, {"identity": "ann", "padding": "x" * 70000}), "error"),
    ],
    ids=["refusal", "redirect", "bad timeout", "too long"],
)
def test_a_denied_client_replaces_nobody(gateway, own, answer, outcome):
    hook = own(Hook())
    g = gateway({"listeners": [guarded(hook.url, duplicates="replace")]})
    with sign_in(g, "ann") as real, g.connect() as impostor:
        hook.answer = lambda _: answer
        impostor.send_line("ID ann")
        assert impostor.read_to_end() == b""
        assert g.metric("idlegate_auth_total", outcome=outcome) == 1
        assert real.stays_quiet(0.1)
        assert len(g.wait_events(1, "open")) == 1


def test_a_hook_that_is_silent_or_absent_denies(gateway, backend):
    listeners = [
        {**guarded(f"http://{backend(record).address}/", "400ms"), "name": "silent"},
        {**guarded(f"http://127.0.0.1:{free_port()}/"), "name": "absent"},
    ]
    g = gateway({"listeners": listeners})
    for name, least_age, outcome in ("silent", 0.4, "timeout"), ("absent", 0, "error"):
        with g.connect(name) as client:
            client.send_line("ID ann")
            assert client.read_to_end() == b"" and client.age() >= least_age
        assert g.metric("idlegate_auth_total", outcome=outcome) == 1
    assert not g.events("open")


def test_a_slow_answer_does_not_let_an_abandoned_connection_replace_its_successor(gateway, own):
    release = threading.Event()
    hook = own(Hook())
    hook.answer = (
        lambda request: (request != hook.requests[0] or release.wait(PATIENCE)) and Answer()
    )
    g = gateway({"listeners": [guarded(hook.url, duplicates="replace")]})
    with g.connect() as abandoned:
        abandoned.send_line("ID ann")
        wait_until(lambda: hook.requests)
        with sign_in(g, "ann") as successor:
            release.set()
            assert g.wait_event("close", reason="replaced")["address"] == abandoned.address
            assert successor.stays_quiet(0.1)


@pytest.mark.threaded
def test_more_clients_than_may_be_asked_about_at_once_wait_their_turn(gateway, own):
    release = threading.Event()
    hook = own(Hook(lambda _: release.wait(PATIENCE) and Answer()))
    g = gateway({"listeners": [guarded(hook.url, "2m")]})
    own(Crowd()).join(g.address(), 300, lambda index: f"ID {index}\n")
    wait_until(lambda: g.metric("idlegate_auth_pending") == 300 and len(hook.requests) == 256)
    release.set()
    wait_online(g, [str(index) for index in range(300)])


@pytest.mark.own_network
def test_a_hung_name_lookup_of_a_hook_or_redis_blocks_nothing(network, gateway):
    network().dns_hangs = True
    config = {
        "listeners": [guarded("http://auth.test/", "300ms")],
        "events": {"webhook": {"url": "http://hook.test/"}, "redis": {"url": "redis://redis.test"}},
        "drain": "500ms",
    }
    # Each lookup takes minutes, far beyond any patience of this test.
    g = gateway(config, env={"RES_OPTIONS": "timeout:30 attempts:5"})
    for _ in range(2):
        with g.connect() as client:
            client.send_line("ID ann")
            assert client.read_to_end() == b""
    assert g.metric("idlegate_auth_total", outcome="timeout") == 2
    assert g.stop() == 0
