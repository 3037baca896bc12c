"""Crowds of clients go through deploys and crashes of real backend processes."""

import collections
import os
import random
import time

import pytest
from harness import Crowd, CrowdBackend, run_cli, wait_until, websocket
from harness.deploys import holding, resume, start_echo_process, wait_state
from harness.scenes import Repeating
from test_protocol_memory import growth_per_session, quiet_gateway

pytestmark = pytest.mark.heavy

CLIENTS = int(os.environ.get("IDLEGATE_DEPLOY_CLIENTS", 200))
PROTOCOLS = ["line", "websocket"]


class Talkers:
    """Clients that each send "CLIENT NUMBER", with rising numbers."""

    def __init__(self, gw, protocol, own, tls=None):
        self._websocket = protocol == "websocket"
        self._dice = random.Random(5)
        self.clients = []
        self.sent = [0] * CLIENTS
        for index in range(CLIENTS):
            self.clients.append(
                client := own(gw.connect(tls=tls, source=f"127.0.0.{1 + index // 250}"))
            )
            if self._websocket:
                assert " 101 " in websocket.upgrade(client, f"/?id={index}")
            self.say(index)
            assert self.hear(client) == f"{index} 0"

    def say(self, index):
        text = f"{index} {self.sent[index]}"
        self.sent[index] += 1
        self.clients[index].send(
            websocket.frame(websocket.TEXT, text) if self._websocket else text + "\n"
        )

    def say_some(self):
        for index in self._dice.sample(range(CLIENTS), 20):
            self.say(index)

    def hear(self, client):
        return websocket.read_frame(client)[1].decode() if self._websocket else client.read_line()

    def ping_all(self):
        for client in self.clients:
            client.send(websocket.frame(websocket.PING, "PONG") if self._websocket else "PING\n")
        assert all(self.hear(client) == "PONG" for client in self.clients)

    def check_journal(self, path):
        wait_until(lambda: path.read_text().count("\n") >= sum(self.sent), "every frame", 120)
        arrived = collections.defaultdict(list)
        for line in path.read_text().splitlines():
            index, number = map(int, line.split())
            arrived[index].append(number)
        assert [
            index for index, count in enumerate(self.sent) if arrived[index] != list(range(count))
        ] == []


def naming(protocol):
    source = {"from": "query", "name": "id"} if protocol == "websocket" else {"from": "first_frame"}
    return {"identity": {**source, "trust_client": True}}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ten_rolling_deploys_lose_no_client_and_no_frame(
    gateway, certs, own, tmp_path, protocol, secure
):
    backends = [own(start_echo_process(protocol, tmp_path)) for _ in range(2)]
    tls = {"tls": certs.server._asdict()} if secure else {}
    gw = gateway(holding(protocol, backends, **naming(protocol), **tls))
    talkers = Talkers(gw, protocol, own, certs.client_context() if secure else None)
    with Repeating(talkers.say_some, 0.02):
        for backend in backends * 10:
            drained = run_cli(
                "drain", "--upstream", backend.address, "--over", "0s", "--admin", gw.admin_address
            )
            assert drained.returncode == 0, drained.stderr
            backend.close()
            backend.start()
            resume(gw, backend)
            wait_state(gw, backend, "up")
    talkers.check_journal(tmp_path / "journal")
    assert not gw.events("close") and not gw.events("offline")
    assert len(gw.events("reconnect", clean=True)) == len(gw.events("reconnect")) >= 19 * CLIENTS


@pytest.mark.timeout(300)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_clients_outlast_ten_seconds_without_a_backend(gateway, own, tmp_path, protocol):
    backend, rate = own(start_echo_process(protocol, tmp_path)), max(CLIENTS // 9, 100)
    gw = gateway(holding(protocol, backend, reconnect={"rate": f"{rate}/s"}, **naming(protocol)))
    talkers = Talkers(gw, protocol, own)
    backend.close()
    until = time.monotonic() + 10
    gw.wait_metric("idlegate_held_sessions", CLIENTS)
    while time.monotonic() < until:
        talkers.say_some()
        talkers.ping_all()
        time.sleep(0.5)

    started = time.monotonic()
    backend.start()
    while (back := gw.metric("idlegate_reconnects_total")) < CLIENTS:
        assert back <= rate * (time.monotonic() - started) + 1
        assert time.monotonic() < started + 60
        time.sleep(0.05)
    talkers.check_journal(tmp_path / "journal")
    assert not gw.events("close") and not gw.events("offline")


def test_an_idle_session_takes_at_most_128_bytes_more(gateway, own):
    def growth(reconnect):
        upstream = own(CrowdBackend(lambda member, _: member.send(b"welcome\n")))
        gw = quiet_gateway(gateway, holding("line", upstream, reconnect=reconnect)["listeners"][0])
        crowd = own(Crowd())

        def join(count):
            joined = crowd.join(gw.address(), count, lambda _: b"login\n")
            wait_until(lambda: all(member.received for member in joined), "the answers")
            for member in joined:
                member.send(b"a frame that is kept until it is acknowledged\n")
            wait_until(lambda: all(m.received.count(b"\n") == 2 for m in joined), "the replies")

        return growth_per_session(gw, join, 200, 20)

    assert growth({"replay": 1, "swallow": 1}) <= growth(False) + 128
