"""9,000 real clients: the right verdict for each, and the memory that an idle one takes."""

import time

import pytest

from harness import Crowd, CrowdBackend, wait_until
from harness.scenes import PING_PONG, Repeating, serving, wait_descriptors

pytestmark = pytest.mark.heavy

CLIENTS = 9000


def send_to_all(members, data):
    for member in members:
        member.send(data)


def addresses_of(members):
    return {"%s:%d" % member.sock.getsockname() for member in members}


def test_9000_relayed_clients_each_get_the_right_verdict_and_none_early(gateway, own):
    heartbeat, idle = 6, 12
    upstream, crowd = own(CrowdBackend()), own(Crowd())
    gw = gateway(
        serving("line", upstream, {"heartbeat": heartbeat, "idle": idle}, heartbeat=PING_PONG)
    )
    before = gw.descriptors()

    with Repeating(lambda: send_to_all(crowd.members[:], "PING\n"), heartbeat / 4):
        crowd.join(gw.address(), CLIENTS, lambda number: f"client {number}\n")
        wait_until(lambda: all(b"client" in member.received for member in crowd.members), "echoes")
    assert gw.descriptors() >= 2 * CLIENTS
    talking, silent, beating = crowd.members[:200], crowd.members[200::2], crowd.members[201::2]
    expected = {"heartbeat_timeout": addresses_of(silent), "idle_timeout": addresses_of(beating)}

    def go_on():
        send_to_all(talking, "data\n")
        send_to_all(beating, "PING\n")

    with Repeating(go_on, heartbeat / 4):
        crowd.wait_ended(silent + beating)
        gw.wait_events(CLIENTS - len(talking), "close")
        assert crowd.alive() == talking
    assert min(member.ended - member.last_sent for member in silent) >= heartbeat
    assert min(member.ended - member.started for member in beating) >= idle
    for reason, addresses in expected.items():
        assert {event["address"] for event in gw.events("close", reason=reason)} == addresses
    for number, member in enumerate(crowd.members):
        own_data = member.received.replace(b"PONG\n", b"").replace(b"data\n", b"")
        assert own_data == b"client %d\n" % number
    assert len(upstream.members) == CLIENTS
    assert not any(
        b"PING" in peer.received or b"PONG" in peer.received for peer in upstream.members
    )
    wait_descriptors(gw, before + 2 * len(talking))


def test_live_clients_are_answered_while_9000_fall_silent_together(gateway, own):
    heartbeat = 4
    gw = gateway(serving("line", timeouts={"heartbeat": heartbeat}))
    crowd = own(Crowd())
    with Repeating(lambda: send_to_all(crowd.members[:], "PONG\n"), heartbeat / 4):
        crowd.join(gw.address(), CLIENTS)
    send_to_all(crowd.members, "PONG\n")
    live = [gw.connect() for _ in range(8)]

    def answered_until_all_are_gone():
        for client in live:
            client.send_line("PING")
            assert client.read_line() == "PONG"
        return not crowd.alive()

    wait_until(answered_until_all_are_gone)
    assert min(member.ended - member.last_sent for member in crowd.members) >= heartbeat
    assert len(gw.wait_events(CLIENTS, "close", reason="heartbeat_timeout")) == CLIENTS


@pytest.mark.parametrize("relayed, most", [(False, 256), (True, 320)])
def test_the_memory_of_an_idle_session(gateway, own, relayed, most):
    upstream = own(CrowdBackend()) if relayed else None
    gw = gateway({**serving("line", upstream, heartbeat=PING_PONG), "events": {"history": 0}})
    crowd = own(Crowd())

    def grow_to(count):
        while len(crowd.members) < count:
            joined = crowd.join(gw.address(), 250, lambda _: "hello\n")
            wait_until(lambda: all(member.received for member in joined), "the echoes")
        gw.wait_events(count, "open")

    # The first few hundred also touch what any number of sessions needs once. What a burst of
    # arrivals leaves free goes back a few tenths of a second after it.
    grow_to(500)
    time.sleep(1)
    base = gw.rss()
    grow_to(CLIENTS)
    wait_until(lambda: (gw.rss() - base) / (CLIENTS - 500) <= most, f"{most} bytes a session")


def test_memory_does_not_depend_on_the_descriptor_limit(gateway):
    few, many = (gateway(serving("line"), descriptors=limit) for limit in (100, 2 * CLIENTS))
    # Less than a pointer for each descriptor.
    assert many.rss("Anonymous") - few.rss("Anonymous") < 8 * 2 * CLIENTS * 0.9
