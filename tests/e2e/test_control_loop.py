"""The control loop goes on, whatever a library waits for and however full epoll is."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, connect, wait_until
from harness.hooks import Hook, hooked_listener, is_admitted
from harness.presence import named_listener, sign_in


@contextlib.contextmanager
def slow_to_read(fifo, content):
    """Waits until the gateway opens the FIFO, and holds the content back until the block ends."""

    def opened():
        with contextlib.suppress(OSError):
            return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_until(opened, "the gateway to open the file"), "w") as writer:
        try:
            yield
        finally:
            writer.write(content)


def test_reading_a_hooks_authorities_holds_nothing_up(gateway, certs, own, tmp_path):
    hook, fifo = own(Hook(tls=certs.server_context())), tmp_path / "authorities"
    os.mkfifo(fifo)
    g = gateway({"listeners": [hooked_listener(hook.url)]}, env={"SSL_CERT_FILE": str(fifo)})
    with g.connect() as client:
        client.send_line("hello")
        with slow_to_read(fifo, Path(certs.ca).read_text()):
            assert g.admin("GET", "/healthz").status == 200
        assert client.read_line() == "hello"


@pytest.mark.threaded
def test_a_reload_that_waits_for_a_key_holds_nothing_up(gateway, certs, tmp_path):
    g = gateway({"listeners": [named_listener()]})
    os.mkfifo(fifo := tmp_path / "key")
    secure = {
        **named_listener(),
        "name": "tls",
        "tls": {"certificate": certs.server.certificate, "key": fifo},
    }
    g.write_config({"listeners": [named_listener(), secure]})
    g.signal(signal.SIGHUP)
    with slow_to_read(fifo, Path(certs.server.key).read_text()), sign_in(g, "ann"):
        g.wait_event("online", identity="ann")
    g.wait_log("reloaded")


def test_a_takeover_during_a_slow_reload_calls_the_reload_off(succession, certs, own):
    secure = {**named_listener(), "name": "tls", "tls": certs.server._asdict()}
    old = succession.next({"listeners": [secure], "drain": "1m"})
    # Closing these keeps the old process running for a few seconds.
    for i in range(30):
        own(old.connect(tls=certs.cbc_client_context())).send_line(f"ID c{i}")
    old.wait_events(30, "open")
    text = old.config_path.read_text()
    old.config_path.unlink()
    os.mkfifo(old.config_path)
    old.signal(signal.SIGHUP)
    with slow_to_read(old.config_path, text):
        succession.next()
    old.wait_log("a new process has taken over")
    old.wait_log("reload failed")
    assert old.wait() == 0


@pytest.mark.own_network
def test_a_reload_that_waits_for_a_name_holds_up_neither_probes_nor_a_stop(network, gateway):
    dns = network()
    dns.dns_hangs = True
    g = gateway({"listeners": [named_listener()]}, env={"RES_OPTIONS": "timeout:30 attempts:5"})
    g.write_config({"listeners": [{**named_listener(), "listen": "gateway.test:7000"}]})
    g.signal(signal.SIGHUP)
    wait_until(lambda: dns.unanswered)
    assert g.admin("GET", "/healthz").status == 200
    assert g.stop() == 0


@pytest.fixture
def full_epoll(tmp_path):
    """An environment for a gateway, and the file whose existence fills its epoll."""
    library, switch = tmp_path / "full_epoll.so", tmp_path / "full"
    source = ROOT / "tests/e2e/harness/full_epoll.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library), "FULL_EPOLL": str(switch)}, switch


def test_hooks_work_while_epoll_is_full(gateway, own, full_epoll):
    env, switch = full_epoll
    auth, webhook = own(Hook()), own(Hook())
    events = {"webhook": {"url": webhook.url}}
    g = gateway({"listeners": [hooked_listener(auth.url)], "events": events}, env=env)
    assert is_admitted(g)
    switch.touch()
    assert is_admitted(g)
    wait_until(lambda: len(webhook.events("close")) == 2)


def test_redis_reconnects_while_epoll_is_full(gateway, redis, full_epoll):
    env, switch = full_epoll
    server = redis()
    g = gateway(
        {"listeners": [named_listener()], "events": {"redis": {"url": server.url}}}, env=env
    )
    g.wait_log("sharing events")
    switch.touch()
    server.cli("CLIENT", "KILL", "TYPE", "pubsub")
    g.wait_log("sharing events", 2)


def test_a_gateway_whose_epoll_is_full_can_be_taken_over(succession, full_epoll):
    env, switch = full_epoll
    old = succession.next({"listeners": [named_listener()]}, env=env)
    with sign_in(old, "ann") as client:
        switch.touch()
        succession.replace()
        client.send_line("still here")
        assert client.read_line() == "still here"


def test_an_event_stream_opens_while_epoll_is_full(gateway, own, full_epoll):
    env, switch = full_epoll
    g = gateway({"listeners": [named_listener()]}, env=env)
    caller = own(connect(g.admin_address))
    caller.send("HEAD /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    caller.read_until(b"\r\n\r\n")
    switch.touch()
    caller.send("GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    caller.read_until(b"text/event-stream")
    with sign_in(g, "ann"):
        caller.read_until(b'"online"')
