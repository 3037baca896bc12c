"""The gateway answers a WebSocket client's pings, and must not hide a frozen backend by that."""

import threading
import time

import pytest

from harness import wait_until
from harness import websocket as ws
from harness.scenes import T, Repeating, serving


class Server:
    """A backend's script that answers pings, except on the path /mute or while it is frozen."""

    def __init__(self):
        self.running = threading.Event()
        self.running.set()
        self.pings = []

    def __call__(self, peer):
        mute = " /mute " in ws.accept(peer)
        while True:
            opcode, payload = ws.read_frame(peer)
            if opcode == ws.PING:
                self.pings.append(mute)
                if self.running.is_set() and not mute:
                    peer.send(ws.frame(ws.PONG, payload, mask=None))


def pinging(gw, own, paths):
    clients = [own(gw.connect()) for _ in paths]
    for client, path in zip(clients, paths):
        assert ws.upgrade(client, path).startswith("HTTP/1.1 101")
    for client in clients:
        own(Repeating(lambda client=client: client.send(ws.frame(ws.PING)), 0.2))
    return clients


@pytest.mark.threaded
@pytest.mark.parametrize("takeover", [False, True])
def test_every_client_of_a_frozen_backend_is_told(succession, backend, own, takeover):
    server = Server()
    gw = succession.next(serving("websocket", backend(server), {"upstream": 2 * T}))
    pinging(gw, own, ["/"] * 20)
    gw.wait_metric("idlegate_heartbeats_total", 200, direction="in")
    server.running.clear()
    frozen = time.monotonic()
    if takeover:
        succession.replace()
    closes = succession.wait_events(20, "close")
    assert {event["reason"] for event in closes} == {"upstream_stalled"}
    assert time.monotonic() - frozen >= T


def test_the_probes_do_not_grow_with_the_sessions(gateway, backend, own):
    server = Server()
    gw = gateway(serving("websocket", backend(server)))
    pinging(gw, own, ["/mute"] * 60)
    gw.wait_metric("idlegate_heartbeats_total", 600, direction="in")
    started, before = time.monotonic(), len(server.pings)
    wait_until(lambda: len(server.pings) >= before + 2, "probes")
    assert len(server.pings) - before <= time.monotonic() - started + 2


@pytest.mark.parametrize("paths", [["/mute"] * 3, ["/", "/mute", "/mute"]], ids=["all", "some"])
def test_a_handler_that_never_answers_a_ping_is_not_closed_for_that(gateway, backend, own, paths):
    server = Server()
    gw = gateway(serving("websocket", backend(server), {"upstream": T}))
    pinging(gw, own, paths)
    wait_until(lambda: any(server.pings), "a probe that goes unanswered")
    time.sleep(2 * T)
    assert not gw.events("close")
