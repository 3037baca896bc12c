"""What an idle session of each protocol adds to the gateway's resident memory."""

import pytest
from harness import Crowd, CrowdBackend, mqtt, wait_until
from harness import websocket as ws

pytestmark = pytest.mark.heavy

SWITCHED = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"


def quiet_gateway(gateway, listener):
    return gateway({"workers": 1, "events": {"history": 0}, "listeners": [listener]})


def growth_per_session(gw, join, batch, batches):
    """The first batch pays for what is loaded once, and is not counted."""
    join(batch)
    before = gw.rss()
    for _ in range(batches):
        join(batch)
    growth = (gw.rss() - before) / (batch * batches)
    print(f"{growth:.0f} bytes a session")
    return growth


@pytest.mark.parametrize(
    "protocol, greeting, answer",
    [("websocket", ws.request(), SWITCHED), ("mqtt", mqtt.connect("a", 600), mqtt.connack())],
    ids=["websocket", "mqtt"],
)
def test_a_relayed_session_takes_at_most_320_bytes(gateway, own, protocol, greeting, answer):
    upstream = own(CrowdBackend(lambda member, _: member.send(answer)))
    listener = {"protocol": protocol, "upstream": upstream.address}
    gw = quiet_gateway(gateway, {**listener, "timeouts": {"heartbeat": "10m"}})
    crowd = own(Crowd())

    def join(count):
        joined = crowd.join(gw.address(), count, lambda _: greeting)
        wait_until(lambda: all(member.received == answer for member in joined), "the answers")

    assert growth_per_session(gw, join, 200, 40) <= 320
    assert len(crowd.alive()) == 8200


@pytest.mark.parametrize(
    "mutual, both_sides, most", [(False, False, 512), (True, False, 512), (True, True, 768)]
)
def test_a_tls_session_keeps_only_its_keys(gateway, own, certs, mutual, both_sides, most):
    tls = {**certs.server._asdict(), **({"client_ca": certs.ca} if mutual else {})}
    listener = {"protocol": "line", "heartbeat": "off", "timeouts": {"heartbeat": "10m"}}
    served = {"messages": "echo"}
    if both_sides:
        upstream = quiet_gateway(gateway, {**listener, **served, "tls": certs.server._asdict()})
        served = {"upstream": upstream.address(), "upstream_tls": {"ca": certs.ca}}
    gw = quiet_gateway(gateway, {**listener, **served, "tls": tls})
    context = certs.client_context(certs.issue("meter"))

    def join(count):
        for _ in range(count):
            client = own(gw.connect(tls=context))
            client.send_line("x" * 20_000)
            assert len(client.read_line()) == 20_000
        # The gateway gives memory back once it has been calm for 200 ms.
        gw.let_rest(0.5)

    # Memory grows in chunks, each of which would add 40 bytes a session to a sample of 1,400.
    assert growth_per_session(gw, join, 1024, 4) <= most
