"""A new process takes the listeners, the sessions and the events, and no client notices."""

import json
import os
import random
import re
import signal
import socket
import stat
import threading
import time
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, connect, free_port, websocket, wait_until
from harness.scenes import PING_PONG

pytestmark = pytest.mark.threaded

LINE = {"name": "main", "protocol": "line", "timeouts": {"heartbeat": "5m"}}
ECHO = {**LINE, "messages": "echo"}
NAMED = {"identity": {"from": "first_frame", "trust_client": True}}


def joined(g, own, text="hello", listener=0):
    client = own(g.connect(listener))
    client.send_line(text)
    assert client.read_line() == text
    return client


def test_with_nobody_at_the_socket_it_starts_afresh(succession, gateway):
    first = succession.next({"listeners": [ECHO]})
    assert stat.S_IMODE(succession.path.stat().st_mode) == 0o600

    rival = gateway({"handoff": succession.path, "listeners": [ECHO]}, wait=False)
    assert rival.wait() == 1 and rival.logged("a gateway is running at .*--takeover")

    first.kill()
    second = succession.next()
    assert second.wait_event("start")["boot"] != first.wait_event("start")["boot"]
    assert second.stop() == 0 and not succession.path.exists()


def test_a_file_at_the_handoff_path_is_left_alone(succession):
    succession.path.write_text("precious")
    g = succession.launch({"listeners": [ECHO]})
    assert g.wait() == 1 and g.logged("is not a socket")
    assert succession.path.read_text() == "precious"


def test_takeover_needs_the_handoff_setting(gateway):
    g = gateway({"listeners": [ECHO]}, arguments=["--takeover"], wait=False)
    assert g.wait() == 1 and g.logged("needs the `handoff` setting")


def test_a_session_keeps_its_identity_counts_overrides_and_ordered_close(succession, own):
    old = succession.next({"node": "first", "listeners": [{**ECHO, **NAMED}]})
    kept, doomed = joined(old, own, "kept"), joined(old, own, "doomed")
    opened = [old.wait_event("open", identity=name) for name in ("kept", "doomed")]
    paths = [f"/sessions/{event['session']}" for event in opened]
    assert old.admin("PATCH", paths[0], {"timeouts": {"idle": "1m"}}).status == 200
    ordered = time.monotonic()
    assert old.admin("DELETE", paths[1] + "?after=2s").status < 300
    before, addresses = old.admin("GET", paths[0]).json, (old.address(), old.admin_address)

    new = succession.replace({"workers": 3})
    assert (new.address(), new.admin_address) == addresses
    after = new.admin("GET", paths[0]).json
    for field in "id", "identity", "address", "bytes_in", "bytes_out":
        assert after[field] == before[field]
    assert after["deadline"]["reason"] == "idle_timeout"
    assert after["deadline"]["in_ms"] < before["deadline"]["in_ms"]
    assert new.admin("GET", "/presence/kept").status == 200

    doomed.read_to_end()
    assert time.monotonic() - ordered >= 2
    succession.wait_events(1, "close", identity="doomed", reason="kicked")
    kept.send_line("PING")
    assert kept.read_line() == "PONG"
    joined(new, own, "late")
    succession.finish()
    assert sorted(e["identity"] for e in succession.events("online")) == ["doomed", "kept", "late"]


def test_frames_and_handshakes_that_are_half_done_carry_on(succession, backend, own):
    upstream = backend(None)
    old = succession.next(
        {
            "listeners": [
                {**LINE, "upstream": upstream.address, "heartbeat": PING_PONG},
                {"name": "web", "protocol": "websocket", "messages": "echo"},
                {**ECHO, "name": "proxied", "proxy_protocol": {"accept_from": ["127.0.0.1/32"]}},
            ]
        }
    )
    line = own(old.connect("main"))
    line.send("first\n")
    served = upstream.accept()
    served.send("the upstream is in mid-")
    assert line.read(23) == b"the upstream is in mid-"
    upgraded = own(old.connect("web"))
    websocket.upgrade(upgraded)
    halves = [
        (line, b"PING\nPI", b"NG\n"),
        (upgraded, *split(websocket.frame(websocket.TEXT, "in two parts"), 9)),
        (own(old.connect("web")), *split(websocket.request(), 40)),
        (own(old.connect("proxied")), b"PROXY TCP4 192.0.2.", b"7 127.0.0.1 5 6\r\nhello\n"),
    ]
    for client, start, _ in halves:
        client.send(start)
    assert line.stays_quiet(0.2)

    succession.replace({"workers": 1})
    for client, _, rest in halves:
        client.send(rest)
    served.send("frame\n")
    assert [line.read_line() for _ in range(3)] == ["frame", "PONG", "PONG"]
    assert websocket.read_frame(upgraded) == (websocket.TEXT, b"in two parts")
    assert halves[2][0].read_line().startswith("HTTP/1.1 101")
    assert halves[3][0].read_line() == "hello"
    succession.wait_events(1, "open", address="192.0.2.7:5")
    line.half_close()
    assert served.read_to_end() == b"first\n"
    succession.finish()


def split(data, at):
    return data[:at], data[at:]


def test_waiting_bytes_and_a_half_close_arrive_whole(succession, backend, own):
    data = random.Random(1).randbytes(24 << 20)
    upstream = backend(lambda peer: peer.send(peer.read_to_end() + data))
    old = succession.next({"listeners": [{"protocol": "raw", "upstream": upstream.address}]})
    client = own(old.connect(receive_buffer=1 << 16))
    client.send("question")
    client.half_close()
    for _ in range(3):
        wait_until(lambda: succession.current.metric("idlegate_buffered_bytes"))
        succession.replace()
        client.read(1 << 20)
    client.read_to_end()
    assert client.ending == "eof" and client.received == b"question" + data
    succession.wait_events(1, "close", reason="client_closed", bytes_out=len(data) + 8)


def test_sessions_take_the_new_timeouts_and_keep_their_framing(succession, own):
    old = succession.next({"listeners": [ECHO, {**ECHO, "name": "dropped"}]})
    client, dropped = joined(old, own), joined(old, own, listener="dropped")
    changed = {**ECHO, "line": {"delimiter": "#"}, "timeouts": {"heartbeat": "4s"}}
    new = succession.replace({"listeners": [changed]})

    client.send_line("PING")
    last_heard = time.monotonic()
    assert client.read_line() == "PONG"
    late = own(new.connect())
    late.send("PING#")
    assert late.read(5) == b"PONG#"
    assert dropped.read_to_end() == b""
    with pytest.raises(ConnectionRefusedError):
        connect(old.address("dropped"))
    client.read_to_end()
    assert time.monotonic() - last_heard >= 4 - 0.01
    succession.wait_events(1, "close", address=client.address, reason="heartbeat_timeout")
    succession.finish()


def read_http_body(peer):
    head = peer.read_until(b"\r\n\r\n").decode()
    return peer.read(int(re.search(r"(?i)content-length: (\d+)", head)[1]))


def answer_http(peer, status=200):
    peer.send(f"HTTP/1.1 {status} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


def test_a_client_that_waits_for_the_auth_hook_is_asked_about_again(succession, backend, own):
    hook = backend(None)
    auth = {"url": f"http://{hook.address}/", "timeout": "1m"}
    old = succession.next({"listeners": [{**ECHO, **NAMED, "auth": auth}]})
    client = own(old.connect())
    client.send_line("meter-7")
    first_question = read_http_body(hook.accept())

    succession.replace()
    asked = hook.accept()
    assert read_http_body(asked) == first_question
    answer_http(asked)
    assert client.read_line() == "meter-7"
    succession.finish()


def test_undelivered_events_and_the_history_carry_over(succession, backend, own):
    delivered, healthy = [], threading.Event()

    def webhook(peer):
        body, accepting = json.loads(read_http_body(peer)), healthy.is_set()
        delivered.extend(body if accepting else [])
        answer_http(peer, 200 if accepting else 503)

    events = {"webhook": {"url": f"http://{backend(webhook).address}/"}, "stdout": {"types": "all"}}
    listener = {**LINE, "messages": "event"}
    old = succession.next({"events": events, "state": "off", "listeners": [listener]})
    client = own(old.connect())
    client.send("one\ntwo\n")
    old.wait_events(2, "message")

    new = succession.replace()
    client.send("three\n")
    healthy.set()
    wait_until(lambda: len(delivered) >= 5, "the webhook's events")
    assert delivered == succession.wait_events(5)
    stream = own(connect(new.admin_address))
    stream.send("GET /events HTTP/1.0\r\nHost: localhost\r\nLast-Event-ID: 2\r\n\r\n")
    assert re.findall(rb'"text":"(\w+)"', stream.read_until(b'"three"')) == [
        b"one",
        b"two",
        b"three",
    ]


def test_callers_that_come_together_take_over_one_after_the_other(succession, own):
    client = joined(succession.next({"listeners": [ECHO]}), own)
    rivals = [succession.launch() for _ in range(3)]
    wait_until(lambda: [rival.process.poll() for rival in rivals].count(0) == 2, "two to exit")
    assert succession.current.wait() == 0
    client.send_line("PING")
    assert client.read_line() == "PONG"


def test_sigusr2_runs_what_is_now_installed_and_names_it_to_systemd(gateway, own, tmp_path):
    manager = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"\0idlegate-{os.getpid()}-{free_port()}")
    manager.settimeout(PATIENCE)
    installed = tmp_path / "idlegate"
    installed.symlink_to(BINARY)
    g = gateway(
        {"handoff": "handoff", "listeners": [ECHO]},
        binary=installed,
        env={"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()},
    )
    client = joined(g, own)

    installed.unlink()
    g.signal(signal.SIGUSR2)
    g.wait_log("cannot start .*No such file")

    # systemd supervises only its own children, so the new process must be left to it.
    installed.write_text("#!/bin/sh\necho new: $$ >&2; exec sleep 60\n")
    installed.chmod(0o755)
    g.signal(signal.SIGUSR2)
    g.wait_log("started .* to take over")
    script = int(g.wait_log("new: ").split()[-1])
    assert f"PPid:\t{g.pid}\n" not in Path(f"/proc/{script}/status").read_text()
    os.kill(script, signal.SIGKILL)

    installed.unlink()
    installed.symlink_to(BINARY)
    g.signal(signal.SIGUSR2)
    assert g.process.wait(PATIENCE) == 0
    g.pid = int(g.wait_log("a takeover by process").split()[-2])
    heard = [manager.recv(99) for _ in range(3)]
    assert sorted(heard) == [f"MAINPID={g.pid}\nREADY=1".encode(), b"READY=1", b"READY=1"]
    client.send_line("PING")
    assert client.read_line() == "PONG"
    g.signal(signal.SIGTERM)
    g.wait_event("close", reason="shutdown")
    g.wait_log("stopped", 2)


def test_pid_1_refuses_sigusr2_and_is_replaced_from_a_second_container(succession, own):
    old = succession.next({"listeners": [ECHO]}, as_pid_1=True)
    client = joined(old, own)
    old.signal(signal.SIGUSR2)
    assert "second container" in old.wait_log("PID 1")

    succession.replace(as_pid_1=True)
    client.send_line("PING")
    assert client.read_line() == "PONG"
    succession.finish()
