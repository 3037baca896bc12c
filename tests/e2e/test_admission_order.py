"""Nothing that others can notice happens for a client until all that could refuse it has passed."""

import threading

import pytest

from harness import mqtt, wait_until
from harness import websocket as ws
from harness.hooks import Answer, Hook
from harness.presence import relaying_named, sign_in, transitions
from harness.scenes import is_echoed

NOT_AUTHORIZED = 5


def mqtt_to(upstream, duplicates, **keys):
    identity = {"from": "client_id", "duplicates": duplicates}
    return {"listeners": [{"protocol": "mqtt", "upstream": upstream, "identity": identity, **keys}]}


def websocket_to(upstream, duplicates):
    identity = {"from": "query", "name": "id", "trust_client": True, "duplicates": duplicates}
    return {"listeners": [{"protocol": "websocket", "upstream": upstream, "identity": identity}]}


def connect_as(gw, client_id, **options):
    client = gw.connect()
    client.send(mqtt.connect(client_id, **options))
    return client


def broker_answers(client):
    client.send(mqtt.PINGREQ)
    return client.read(2) == mqtt.PINGRESP


def test_a_refused_duplicate_never_reaches_the_broker(gateway, mosquitto):
    gw = gateway(mqtt_to(mosquitto().address, "refuse"))
    first = connect_as(gw, "meter")
    assert mqtt.read_packet(first) == mqtt.connack()
    assert connect_as(gw, "meter").read_to_end() == mqtt.connack(NOT_AUTHORIZED)
    assert broker_answers(first)
    gw.wait_event("online")
    assert transitions(gw.events(), "meter") == ["online"]


def test_a_duplicate_on_another_node_never_reaches_the_broker(gateway, mosquitto, redis):
    config = {**mqtt_to(mosquitto().address, "refuse"), "events": {"redis": {"url": redis().url}}}
    nodes = [gateway(config), gateway(config)]
    for node in nodes:
        node.wait_metric("idlegate_sink_up", sink="redis")
    first = connect_as(nodes[0], "meter")
    assert mqtt.read_packet(first) == mqtt.connack()
    nodes[0].wait_event("online")
    assert connect_as(nodes[1], "meter").read_to_end() == mqtt.connack(NOT_AUTHORIZED)
    assert broker_answers(first)


def test_a_refused_duplicate_sends_no_upgrade_request(gateway, backend):
    upstream = backend(None)
    gw = gateway(websocket_to(upstream.address, "refuse"))
    first = gw.connect()
    first.send(ws.request("/?id=ann"))
    ws.accept(upstream.accept())
    gw.wait_event("online")
    assert ws.upgrade(gw.connect(), "/?id=ann").startswith("HTTP/1.1 403")
    assert len(upstream.peers) == 1


def test_a_client_that_the_broker_rejects_keeps_nobody_out(gateway, backend):
    broker = backend(None)
    gw = gateway(mqtt_to(broker.address, "refuse"))
    impostor = connect_as(gw, "meter", login=("meter", "wrong"))
    asked = broker.accept()
    rightful = connect_as(gw, "meter")
    assert rightful.stays_quiet(0.2)
    asked.send(mqtt.connack(NOT_AUTHORIZED))
    assert impostor.read_to_end() == mqtt.connack(NOT_AUTHORIZED)
    broker.accept().send(mqtt.connack())
    assert mqtt.read_packet(rightful) == mqtt.connack()


@pytest.mark.parametrize("duplicates", ["replace", "allow"])
def test_a_client_that_reaches_no_upstream_replaces_nobody_and_is_never_online(
    gateway, backend, duplicates
):
    upstream = backend()
    gw = gateway(relaying_named(upstream, duplicates=duplicates))
    first = sign_in(gw, "ann")
    upstream.stop_listening()
    for name in "ann", "bob":
        late = gw.connect()
        late.send_line(f"ID {name}")
        closed = gw.wait_event("close", address=late.address)
        assert (closed["identity"], closed["reason"]) == (name, "upstream_unreachable")
    assert is_echoed(first)
    assert transitions(gw.events(), "ann") == ["online"]
    assert transitions(gw.events(), "bob") == []


def test_a_client_that_reaches_no_upstream_leaves_its_identity_free(gateway, backend):
    down = backend()
    gw = gateway(relaying_named(down, duplicates="refuse"))
    down.stop_listening()
    with gw.connect() as early:
        early.send_line("ID ann")
        gw.wait_event("close", reason="upstream_unreachable")
    backend(port=down.port)
    with sign_in(gw, "ann"):
        gw.wait_event("online")
        assert transitions(gw.events(), "ann") == ["online"]


def test_a_slow_upgrade_does_not_replace_the_attempt_that_followed_it(gateway, backend):
    upstream = backend(None)
    gw = gateway(websocket_to(upstream.address, "replace"))
    earlier, later = gw.connect(), gw.connect()
    earlier.send(ws.request("/?id=ann"))
    slow = upstream.accept()
    later.send(ws.request("/?id=ann"))
    ws.accept(upstream.accept())
    gw.wait_event("online")
    ws.accept(slow)
    assert gw.wait_event("close", reason="replaced")["address"] == earlier.address


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_client_that_gave_up_on_the_hook_does_not_displace_its_next_attempt(
    gateway, mosquitto, own, leave
):
    slow = threading.Event()

    def answer(request):
        if request is hook.requests[0]:
            slow.wait()
        return Answer()

    hook = own(Hook(answer))
    auth = {"url": hook.url, "timeout": "5m"}
    gw = gateway(mqtt_to(mosquitto().address, "replace", auth=auth))
    abandoned = connect_as(gw, "meter")
    wait_until(lambda: hook.requests, "the first call")
    getattr(abandoned, leave)()
    try:
        gw.wait_metric("idlegate_failed_handshakes_total")
        second = connect_as(gw, "meter")
        assert mqtt.read_packet(second) == mqtt.connack()
    finally:
        slow.set()
    gw.wait_metric("idlegate_auth_total", 2)
    assert second.stays_quiet(0.3)
    assert broker_answers(second)


@pytest.mark.parametrize("duplicates", ["replace", "refuse"])
@pytest.mark.parametrize("published", [b"", mqtt.publish("t", b"x")], ids=["greeted", "published"])
def test_an_attempt_given_up_on_a_slow_broker_gives_way_to_the_next(
    gateway, backend, duplicates, published
):
    broker = backend(None)
    gw = gateway(mqtt_to(broker.address, duplicates))
    abandoned = connect_as(gw, "meter")
    late = broker.accept()
    abandoned.send(published)
    abandoned.close()
    assert late.read_to_end().endswith(published)
    retry = connect_as(gw, "meter")
    served = broker.accept()
    served.send(mqtt.connack())
    assert mqtt.read_packet(retry) == mqtt.connack()
    gw.wait_event("online")
    late.send(mqtt.connack())
    late.close()
    assert retry.stays_quiet(0.5)
    assert transitions(gw.events(), "meter") == ["online"]


def test_a_takeover_keeps_the_order_in_which_names_were_given(succession, backend, own):
    slow = threading.Event()

    def answer(request):
        if b"older" in request.body:
            slow.wait()
        return Answer()

    hook = own(Hook(answer))
    config = websocket_to(
        backend(lambda peer: (ws.accept(peer), peer.read_to_end())).address, "replace"
    )
    config["listeners"][0]["auth"] = {"url": hook.url, "timeout": "5m"}
    gw = succession.next(config)
    older, newer = own(gw.connect()), own(gw.connect())
    try:
        older.send(ws.request("/older?id=ann"))
        wait_until(lambda: hook.requests, "the first call")
        assert ws.upgrade(newer, "/?id=ann").startswith("HTTP/1.1 101")
        succession.replace()
    finally:
        slow.set()
    (close,) = succession.wait_events(1, "close")
    assert (close["address"], close["reason"]) == (older.address, "replaced")
