"""TLS sessions stay in the old process, and the new one answers for them."""

import signal
import time

import pytest
from harness import wait_until

pytestmark = pytest.mark.threaded


@pytest.fixture
def start(succession, certs):
    def first_gateway(duplicates="allow", messages="echo", **more):
        plain = {
            "name": "plain",
            "protocol": "line",
            "messages": messages,
            "timeouts": {"heartbeat": "5m"},
            "identity": {"from": "first_frame", "trust_client": True, "duplicates": duplicates},
        }
        secure = {**plain, "name": "secure", "tls": certs.server._asdict()}
        return succession.next({"listeners": [secure, plain], **more})

    return first_gateway


@pytest.fixture
def join(succession, certs, own):
    def joined(name, listener="secure"):
        tls = certs.client_context() if listener == "secure" else None
        client = own(succession.current.connect(listener, tls=tls))
        client.send_line(name)
        opened = succession.wait_events(1, "open", address=client.address)
        client.path = f"/sessions/{opened[0]['session']}"
        return client

    return joined


def is_served(client):
    client.send_line("PING")
    return client.read_until(b"PONG")


def test_the_sessions_of_several_old_processes_are_listed_steered_and_reported(
    succession, start, join
):
    start()
    clients = {}
    for name in "abc":
        clients[name], clients[name.upper()] = join(name), join(name.upper(), "plain")
        new = succession.next()
    assert all(is_served(client) for client in clients.values())

    first = new.admin("GET", "/sessions?limit=3").json
    rest = new.admin("GET", f"/sessions?after={first['next']}").json
    assert [each["identity"] for each in first["sessions"] + rest["sessions"]] == list(clients)
    assert new.metric("idlegate_sessions", listener="secure") == 3

    assert new.admin("POST", "/presence/a/send", "news").status < 300
    assert clients["a"].read_until(b"news")
    assert new.admin("DELETE", clients["a"].path).status < 300
    new.wait_event("close", identity="a", reason="kicked")
    assert new.admin("PATCH", clients["b"].path, {"timeouts": {"idle": "1ms"}}).status == 200
    new.wait_event("close", identity="b", reason="idle_timeout")
    new.wait_events(2, "offline")
    assert [old.wait() for old in succession.all[:2]] == [0, 0]
    assert new.admin("GET", "/presence/c").status == 200

    succession.finish()
    assert new.events("close", identity="c", reason="shutdown")
    assert succession.all[2].wait() == 0


def test_the_sessions_that_stay_in_0_1_are_listed_steered_and_reported(
    succession, certs, join, own, released
):
    named = {"from": "first_frame", "trust_client": True, "duplicates": "refuse"}
    listener = {"name": "secure", "protocol": "line", "messages": "event", "identity": named}
    listener |= {"timeouts": {"heartbeat": "5m"}, "tls": certs.server._asdict()}
    oldest = succession.next({"listeners": [listener]}, binary=released)
    first = join("a")
    old = succession.next(binary=released)
    second, nameless = join("b"), own(old.connect(tls=certs.client_context()))
    succession.next()
    new = succession.replace()

    nameless.send_line("c")
    new.wait_event("online", identity="c")
    first.send_line("news")
    new.wait_event("message", identity="a", text="news")
    assert [each["identity"] for each in new.admin("GET", "/sessions").json["sessions"]] == [*"abc"]
    assert new.admin("POST", "/presence/b/send", "hello").status < 300
    assert second.read_until(b"hello")
    assert new.admin("PATCH", first.path, {"timeouts": {"idle": "1ms"}}).status == 200
    new.wait_event("close", identity="a", reason="idle_timeout")
    assert oldest.wait() == 0
    succession.finish()
    assert old.wait() == 0


def test_they_close_evenly_over_handoff_drain(succession, start, join):
    old = start(handoff_drain="4s", workers=1)
    for name in "abc":
        join(name)
    began = time.monotonic()
    new = succession.next()
    for count in 1, 2, 3:
        new.wait_events(count, "close", reason="shutdown")
        assert time.monotonic() - began >= count
    assert old.wait() == 0
    succession.finish()


def test_a_ticket_of_the_old_process_resumes_in_the_new(succession, start, certs, own):
    old, context = start(), certs.client_context()
    with old.connect(tls=context) as client:
        client.send_line("a")
        assert client.read_line() == "a"
        ticket = client.sock.session
    plain = succession.replace().connect()
    assert own(
        context.wrap_socket(plain.sock, False, server_hostname="localhost", session=ticket)
    ).session_reused


def test_messages_of_the_old_process_are_published_by_the_new(succession, start, join):
    start(messages="event")
    client = join("0")
    for turn in range(3):
        client.send("".join(f"{turn * 500 + i}\n" for i in range(1, 501)))
        succession.next()
    texts = [event["text"] for event in succession.wait_events(1501, "message")]
    assert texts == [str(i) for i in range(1501)]
    succession.finish()


def test_a_reconnect_replaces_a_session_in_the_old_process(succession, start, join):
    old = start("replace")
    join("a")
    new = succession.next()
    join("a")
    new.wait_event("close", reason="replaced")
    assert old.wait() == 0 and not succession.events("offline")


def test_a_handshake_left_in_the_old_process_asks_the_new_one(succession, start, join, certs, own):
    old = start("refuse")
    first, second = (own(old.connect(tls=certs.client_context())) for _ in range(2))
    new = succession.next()
    join("taken")
    first.send_line("taken")
    second.send_line("free")
    assert first.read_to_end() == b"" and second.read_line() == "free"
    new.wait_event("online", identity="free")
    succession.finish()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_presence_stays_true_when_the_old_process_is_ended(succession, start, join, number):
    old = start()
    join("a")
    new = succession.next()
    old.signal(number)
    assert old.wait() == (0 if number == signal.SIGTERM else -number)
    new.wait_event("offline", identity="a")
    succession.finish()


def test_a_stuck_old_process_holds_up_neither_a_listing_nor_a_stop(succession, start, join):
    old = start(drain="1s")
    stuck = join("a")
    join("b", "plain")
    new = succession.next()
    old.wait_log("handed")
    old.signal(signal.SIGSTOP)
    assert "b" in [each["identity"] for each in new.admin("GET", "/sessions").json["sessions"]]
    assert "did not answer" in new.admin("DELETE", stuck.path).text
    succession.finish()
    old.signal(signal.SIGCONT)
    assert old.wait() == 0


def test_the_old_process_does_not_outlive_a_new_one_that_dies(succession, start, join):
    old = start()
    client = join("a")
    succession.next().kill()
    client.read_to_end()
    assert old.wait() == 0


def test_sessions_with_a_tls_upstream_stay_too(succession, backend, certs, own):
    upstream = backend(tls=certs.server_context())
    listener = {"protocol": "raw", "upstream": upstream.address, "upstream_tls": {"ca": certs.ca}}
    old = succession.next({"listeners": [listener]})
    client = own(old.connect())
    client.send_line("before")
    assert client.read_line() == "before"
    new = succession.next()
    client.send_line("after")
    assert client.read_line() == "after"
    assert new.admin("POST", "/drain").status < 300
    wait_until(lambda: new.events("close", reason="shutdown"))
    assert old.wait() == 0
