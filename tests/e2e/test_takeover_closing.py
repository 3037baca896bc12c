"""The old process closes what cannot move, the new one reports it, and the old one exits."""

import contextlib
import http.client
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE
from harness.succession import relay_up_to

pytestmark = pytest.mark.threaded

EITHER_RELEASE = pytest.mark.parametrize("release", ["this release", "0.1"])


@pytest.fixture
def start(succession, certs, request):
    def first_gateway(release="this release", messages="echo", **more):
        listener = {
            "protocol": "line",
            "messages": messages,
            "timeouts": {"heartbeat": "5m", "handshake": "5m"},
            "identity": {"from": "first_frame", "trust_client": True, "duplicates": "refuse"},
            "tls": certs.server._asdict(),
        }
        options = {"binary": request.getfixturevalue("released")} if release == "0.1" else {}
        return succession.next({"listeners": [listener], **more}, **options)

    return first_gateway


@pytest.fixture
def join(succession, certs, own):
    def joined(name):
        client = own(succession.current.connect(tls=certs.cbc_client_context()))
        client.send_line(name)
        succession.wait_events(1, "open", address=client.address)
        return client

    return joined


@pytest.fixture
def take_over_by_relay(succession, own):
    """What the old process says after the commit stays in the relay."""

    def take_over():
        new, relay, commit = relay_up_to("commit", succession, own)
        relay.give(relay.new, *commit)
        new.wait_ready()
        succession.all.append(new)
        return new, relay

    return take_over


@EITHER_RELEASE
def test_sessions_close_evenly_and_are_reported_once(succession, start, join, release):
    old = start(release, drain="2s", workers=1)
    clients = [join(f"c{i}") for i in range(20)]
    began = time.monotonic()
    new = succession.next()
    for count, client in enumerate(clients):
        client.read_to_end()
        assert time.monotonic() - began >= count * 0.09
    assert old.wait() == 0
    new.wait_events(20, "offline", reason="shutdown")
    assert new.admin("GET", "/presence").json["identities"] == []
    succession.finish()
    assert len(new.events("close", reason="shutdown")) == 20 and not new.logged("lost an old")


def test_the_processes_that_0_1_kept_running_close_their_sessions_and_exit(
    succession, start, join, certs, own, released
):
    oldest = start("0.1")
    join("a")
    old = succession.next(binary=released)
    join("b")
    nameless = own(old.connect(tls=certs.client_context()))
    new = succession.next()
    assert (oldest.wait(), old.wait(), nameless.read_to_end()) == (0, 0, b"")
    new.wait_events(2, "offline", reason="shutdown")
    succession.finish()
    assert not new.logged("lost an old")


@EITHER_RELEASE
def test_messages_are_published_up_to_the_close(succession, start, join, release):
    old = start(release, "event", workers=1)
    for i in range(11):
        join(f"idle{i}")
    client = join("0")

    def send_until_closed():
        """Returns the last number that the gateway has acknowledged with a pong."""
        number = 0
        with contextlib.suppress(OSError, EOFError):
            while number < 100_000:
                client.send(f"{number + 1}\nPING\n")
                client.read_until(b"PONG")
                number += 1
                time.sleep(0.002)
        return number

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send_until_closed)
        new = succession.next()
    assert old.wait() == 0
    succession.finish()
    texts = [event["text"] for event in succession.events("message", identity="0")]
    assert texts == [str(i) for i in range(len(texts))] and len(texts) > sender.result()
    assert new.events("message", identity="0")


def test_a_client_that_is_back_before_its_close_is_reported_is_no_duplicate(
    succession, start, join, certs, own, take_over_by_relay
):
    old = start()
    first = join("a")
    new, relay = take_over_by_relay()
    first.read_to_end()
    second = own(new.connect(tls=certs.cbc_client_context()))
    second.send_line("a")
    assert second.stays_quiet(0.2)
    assert old.wait() == 0
    with contextlib.suppress(ConnectionResetError):
        while said := relay.old.recv(1 << 16):
            relay.new.sendall(said)
    assert second.read_line() == "a"
    new.wait_event("online", identity="a")
    relay.close()
    assert new.admin("GET", "/presence/a").status == 200
    succession.finish()


@pytest.mark.parametrize("fate", ["dies", "hangs"])
def test_the_sessions_of_a_lost_old_process_are_reported(
    succession, start, join, take_over_by_relay, fate
):
    start(drain="100ms")
    join("a")
    new, relay = take_over_by_relay()
    if fate == "dies":
        relay.close()
    new.wait_event("offline", identity="a", reason="shutdown")
    succession.finish()


def test_the_next_takeover_waits_for_the_old_process_to_exit(succession, start, join):
    oldest = start()
    for i in range(12):
        join(f"c{i}")
    succession.next()
    succession.replace()
    assert oldest.wait() == 0
    succession.finish()
    assert len(succession.all[1].events("close", reason="shutdown")) == 12


def test_the_old_process_does_not_outlive_a_new_one_that_dies(succession, start, join):
    old = start()
    clients = [join(f"c{i}") for i in range(12)]
    succession.next().kill()
    assert old.wait() == 0
    assert all(client.read_to_end() == b"c%d\n" % i for i, client in enumerate(clients))


def test_a_release_that_could_not_report_a_close_declines_and_nothing_closes(
    succession, start, join, own
):
    old = start()
    client = join("a")
    new, relay, (state, descriptors) = relay_up_to("state", succession, own)
    relay.give(relay.new, state.replace(b"upstream_stalled", b"of_later_release"), descriptors)
    assert new.wait() == 1 and new.logged("close reason of_later_release is unknown")
    relay.close()
    old.wait_log("is off")
    client.send_line("PING")
    assert client.read_until(b"PONG") and not old.events("close")


def test_a_handshake_that_stalls_is_waited_for_and_then_closed(succession, start, certs, own):
    old = start()
    outgoing = ssl.MemoryBIO()
    tls = certs.client_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost")
    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    client = own(old.connect())
    client.send(outgoing.read())
    assert client.read_some()
    began = time.monotonic()
    succession.next()
    client.read_to_end()
    assert time.monotonic() - began >= 0.3
    assert old.wait() == 0
    succession.finish()


def test_an_admin_request_in_the_pause_is_not_told_that_a_session_is_gone(succession, own):
    listener = {"protocol": "line", "messages": "echo", "timeouts": {"heartbeat": "5m"}}
    old = succession.next({"listeners": [listener]})
    own(old.connect()).send_line("hello")
    path = f"/sessions/{old.wait_event('open')['session']}"
    admin = own(http.client.HTTPConnection(old.admin_address, timeout=PATIENCE))
    admin.request("GET", path)
    assert admin.getresponse().read()
    new, relay, holding = relay_up_to("holding", succession, own)
    admin.request("DELETE", path)
    relay.give(relay.old, *holding)
    relay.give(relay.new, *relay.take(relay.old))
    with pytest.raises(ConnectionError):
        admin.getresponse()
    new.wait_ready()
    assert new.admin("GET", path).status == 200
