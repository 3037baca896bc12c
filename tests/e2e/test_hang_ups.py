"""A client that hangs up or vanishes is noticed whatever is paused, and under the right name."""

import threading

import pytest

from harness import wait_until
from harness import websocket as ws
from harness.hooks import Answer, Hook
from harness.presence import named_listener, relaying_named
from harness.scenes import T, numbered_lines, send_until_blocked, serving, wait_descriptors


def join(gw, upstream):
    client = gw.connect()
    client.send_line("ID ann")
    server = upstream.accept()
    assert server.read_line() == "ID ann"
    gw.wait_event("online")
    return client, server


def reasons(gw):
    return [gw.wait_event(kind, identity="ann")["reason"] for kind in ("offline", "close")]


@pytest.mark.parametrize("first", ["client", "upstream"])
def test_offline_and_close_name_the_side_that_finished_first(gateway, backend, first):
    upstream = backend(None)
    gw = gateway(relaying_named(upstream))
    client, server = join(gw, upstream)
    leader, follower = (client, server) if first == "client" else (server, client)
    leader.half_close()
    follower.read_to_end()
    follower.close()
    assert reasons(gw) == [f"{first}_closed"] * 2


def test_offline_and_close_agree_after_a_websocket_close_from_the_upstream(gateway, backend):
    upstream = backend(None)
    identity = {"from": "query", "name": "id", "trust_client": True}
    gw = gateway(serving("websocket", upstream, identity=identity))
    client = gw.connect()
    client.send(ws.request("/?id=ann"))
    server = upstream.accept()
    ws.accept(server)
    server.send(ws.frame(ws.CLOSE, mask=None))
    client.read_until(b"\r\n\r\n")
    assert ws.read_frame(client)[0] == ws.CLOSE
    client.send(ws.frame(ws.CLOSE))
    assert ws.read_frame(server)[0] == ws.CLOSE
    server.close()
    client.close()
    assert reasons(gw) == ["upstream_closed"] * 2


def test_a_verdict_after_the_client_has_left_is_only_the_cause(gateway, backend):
    upstream = backend(None)
    gw = gateway(relaying_named(upstream))
    client, _ = join(gw, upstream)
    client.half_close()
    session = gw.wait_event("offline")["session"]
    assert gw.admin("DELETE", f"/sessions/{session}").status == 200
    assert reasons(gw) == ["client_closed"] * 2
    assert gw.events("close")[0]["cause"] == "the rest ended as kicked"


@pytest.mark.parametrize("takeover", [False, True])
def test_a_reset_behind_back_pressure_closes_at_once_and_loses_nothing(
    succession, backend, takeover
):
    upstream = backend(None, receive_buffer=4096)
    config = relaying_named(upstream)
    config["listeners"][0]["timeouts"]["write"] = "10m"
    gw = succession.next(config)
    client, server = join(gw, upstream)
    sent = send_until_blocked(client, numbered_lines(1_000_000))
    arrived = len(sent) - client.unacknowledged()
    client.reset()
    assert reasons(gw) == ["client_reset"] * 2
    if takeover:
        succession.replace()
    got = server.read_to_end()
    assert len(got) >= arrived and sent.startswith(got)
    assert server.ending == "reset"
    succession.finish()


class Outage:
    """A gateway whose webhook is down until end(), whose log is full, and whose `client` is ann."""

    def __init__(self, gateway, own, heartbeat="5m"):
        self._over = threading.Event()
        self.hook = own(Hook(lambda _: Answer(200 if self._over.is_set() else 503)))
        named = {
            **named_listener("event", duplicates="refuse"),
            "timeouts": {"heartbeat": heartbeat},
        }
        filling = {"protocol": "line", "messages": "event", "timeouts": {"heartbeat": "5m"}}
        self.gw = gateway(
            {
                "listeners": [named, {"name": "filling", **filling}],
                "events": {"webhook": {"url": self.hook.url}, "stdout": {"types": "all"}},
                "state": "off",
            }
        )
        filler = own(self.gw.connect(1))
        for _ in range(28):
            filler.send_line(b"x" * (1 << 20))
        self.gw.wait_metric("idlegate_messages_paused")
        self.client = own(self.gw.connect())
        self.client.send_line("ID ann")
        self.gw.wait_event("online")

    def end(self):
        self._over.set()


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_sender_that_hangs_up_on_full_sinks_is_freed_with_its_last_messages(gateway, own, leave):
    outage = Outage(gateway, own)
    gw, client, before = outage.gw, outage.client, outage.gw.descriptors() - 1
    client.send_line("last words")
    getattr(client, leave)()
    assert reasons(gw) == ["client_closed" if leave == "close" else "client_reset"] * 2
    assert gw.events("message", text="last words")
    wait_descriptors(gw, before)
    outage.end()


def test_a_sender_with_much_unread_goes_offline_at_once_and_loses_nothing(gateway, own):
    outage = Outage(gateway, own)
    client, lines = outage.client, numbered_lines(40_000)
    client.send(lines)
    client.close()
    outage.gw.wait_event("offline", reason="client_closed")
    assert not outage.gw.events("close")
    outage.end()
    assert reasons(outage.gw) == ["client_closed"] * 2
    texts = [event["text"] for event in outage.gw.events("message", identity="ann")]
    assert texts == ["ID ann", *lines.decode().splitlines()]


def test_a_paused_sender_that_falls_silent_is_reaped_once_its_message_is_taken(gateway, own):
    outage = Outage(gateway, own, f"{T}s")
    outage.end()
    assert reasons(outage.gw) == ["heartbeat_timeout"] * 2
    assert outage.gw.events("message", text="ID ann")


@pytest.mark.own_network
def test_a_paused_sender_whose_host_vanishes_is_found_by_the_kernel(gateway, own, network):
    net, outage = network(), Outage(gateway, own, "4s")
    client = outage.client
    client.send_line("unread")
    wait_until(lambda: client.unacknowledged() == 0, "the line to arrive")
    net.cut_off(client.address)
    assert reasons(outage.gw) == ["client_unreachable"] * 2
    outage.end()
