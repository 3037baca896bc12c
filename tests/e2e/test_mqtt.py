"""MQTT in front of Mosquitto, with its own clients, and packet by packet."""

import subprocess
import time

import pytest
from harness import PATIENCE, free_port, mqtt, wait_until


def relay_to(address, **more):
    return {"listeners": [{"protocol": "mqtt", "upstream": address, **more}]}


def connected(gw, client_id, keep_alive=60, **options):
    client = gw.connect()
    client.send(mqtt.connect(client_id, keep_alive, **options))
    connack = mqtt.read_packet(client)
    assert (connack[0] >> 4, connack[3]) == (mqtt.CONNACK, 0)
    return client


def watching(gw, topic):
    watcher = connected(gw, "watcher")
    watcher.send(mqtt.subscribe(topic))
    assert mqtt.read_packet(watcher)[0] >> 4 == mqtt.SUBACK
    return watcher


@pytest.mark.parametrize("version", ["31", "311", "5"])
@pytest.mark.parametrize("heartbeat", [{}, {"upstream_interval": "1m"}], ids=["forward", "answer"])
def test_mosquitto_clients_publish_at_each_qos(gateway, mosquitto, version, heartbeat):
    broker = mosquitto()
    gw = gateway(relay_to(broker.address, heartbeat=heartbeat))
    common = ["-h", "127.0.0.1", "-p", str(gw.port()), "-V", version, "-t", "a/b"]
    command = ["mosquitto_sub", *common, "-q", "2", "-C", "3", "-F", "%q %l", "-W", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        wait_until(lambda: "SUBACK" in broker.log_path.read_text(), "the subscription")
        for qos, size in enumerate([1, 300, 1_000_000]):
            publish = ["mosquitto_pub", *common, "-q", str(qos), "-s"]
            subprocess.run(publish, input=b"x" * size, check=True, timeout=PATIENCE)
        assert sorted(subscriber.stdout.read().splitlines()) == ["0 1", "1 300", "2 1000000"]
    assert [event["reason"] for event in gw.wait_events(4, "close")] == ["client_closed"] * 4


@pytest.mark.parametrize("level, farewell", [(4, b""), (5, b"\xe0\x01\x8d")])
def test_a_silent_client_is_reaped_and_its_will_published(gateway, mosquitto, level, farewell):
    # The broker is given a long keep-alive, so that only the gateway can notice the silence.
    gw = gateway(relay_to(mosquitto().address, heartbeat={"upstream_interval": "10m"}))
    watcher = watching(gw, "wills")
    with connected(gw, "polite", level=level, will=("wills", "polite")) as polite:
        polite.send(mqtt.DISCONNECT)
    silent = connected(gw, "silent", 1, level=level, will=("wills", "silent"))
    assert silent.read_to_end() == farewell
    assert silent.age() >= 1.5
    assert mqtt.read_packet(watcher) == mqtt.publish("wills", "silent")
    silent.close()
    gw.wait_event("close", reason="heartbeat_timeout")


def test_pings_reach_the_broker_by_default(gateway, mosquitto):
    broker = mosquitto()
    client = connected(gateway(relay_to(broker.address)), "a")
    client.send(mqtt.PINGREQ * 2)
    assert client.read(4) == mqtt.PINGRESP * 2
    wait_until(lambda: broker.log_path.read_text().count("PINGREQ") == 2, "both pings")


def test_upstream_interval_takes_the_pings_off_the_broker(gateway, backend):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, heartbeat={"upstream_interval": "10m"}))
    client = gw.connect()
    client.send(mqtt.connect("a", 20, level=5) + mqtt.PINGREQ)
    broker = upstream.accept()
    assert mqtt.read_packet(broker) == mqtt.connect("a", 600, level=5)
    assert client.stays_quiet(0.2)
    overridden = time.monotonic()
    broker.send(mqtt.connack(level=5, properties=b"\x13\x00\x01"))
    assert mqtt.read_packet(client) == mqtt.connack(level=5)
    assert mqtt.read_packet(client) == mqtt.PINGRESP
    for _ in range(2):
        assert mqtt.read_packet(broker) == mqtt.PINGREQ
        broker.send(mqtt.PINGRESP)
    assert time.monotonic() - overridden >= 1
    broker.send(mqtt.publish("t", "m", level=5))
    assert mqtt.read_packet(client) == mqtt.publish("t", "m", level=5)


@pytest.mark.parametrize(
    "keep_alive, properties, deadline", [(600, b"\x13\x00\x01", 1.5), (0, b"", 0.7)]
)
def test_the_keep_alive_in_force_sets_the_deadline(
    gateway, backend, keep_alive, properties, deadline
):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, timeouts={"heartbeat": "700ms"}))
    client = gw.connect()
    client.send(mqtt.connect("a", keep_alive, level=5))
    broker = upstream.accept()
    connack = mqtt.connack(level=5, properties=properties)
    broker.send(connack)
    assert client.read_to_end() == connack + b"\xe0\x01\x8d"
    assert client.age() >= deadline
    assert broker.read_to_end() == mqtt.connect("a", keep_alive, level=5)


def test_auth_packets_pass_both_ways_before_the_connack(gateway, backend):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, identity={"from": "client_id"}))
    client = gw.connect()
    client.send(mqtt.connect("", level=5))
    broker = upstream.accept()
    mqtt.read_packet(broker)
    auth = mqtt.packet(15, b"\x18\x04\x15\x00\x01x")
    for sender, receiver in [(broker, client), (client, broker)] * 2:
        sender.send(auth)
        assert mqtt.read_packet(receiver) == auth
    assert not gw.events("open")
    broker.send(mqtt.connack(level=5, properties=b"\x12\x00\x05given"))
    assert gw.wait_event("open")["identity"] == "given"


def test_a_client_that_the_broker_refuses_replaces_nobody(gateway, backend):
    def only_ann(peer):
        peer.send(mqtt.connack(0 if b"ann" in mqtt.read_packet(peer) else 5))
        while mqtt.read_packet(peer):
            peer.send(mqtt.PINGRESP)

    identity = {"from": "client_id", "duplicates": "replace"}
    gw = gateway(relay_to(backend(only_ann).address, identity=identity))
    real = connected(gw, "meter", login=("ann", "secret"))
    impostor = gw.connect()
    impostor.send(mqtt.connect("meter"))
    assert impostor.read_to_end() == mqtt.connack(5)
    real.send(mqtt.PINGREQ)
    assert real.read(2) == mqtt.PINGRESP
    assert len(gw.wait_events(1, "open", identity="meter")) == 1


@pytest.mark.parametrize("level, code", [(4, 3), (5, 0x88)])
def test_an_unreachable_broker_is_server_unavailable(gateway, level, code):
    client = gateway(relay_to(f"127.0.0.1:{free_port()}")).connect()
    client.send(mqtt.connect("a", level=level))
    assert client.read_to_end() == mqtt.connack(code, level=level)


def test_a_malformed_packet_closes_only_its_connection(gateway, mosquitto):
    gw = gateway(relay_to(mosquitto().address))
    watcher = watching(gw, "t")
    with gw.connect() as stranger:
        stranger.send(b"\x10\xff\xff\xff\x7f")
        assert stranger.read_to_end() == b""
    with connected(gw, "a", level=5, will=("t", "will")) as client:
        client.send(mqtt.publish("t", "before", level=5) + b"\x30\xff\xff\xff\xff")
        assert client.read_to_end() == b"\xe0\x01\x81"
    assert mqtt.read_packet(watcher) == mqtt.publish("t", "before")
    assert mqtt.read_packet(watcher) == mqtt.publish("t", "will")
    assert gw.wait_event("close")["reason"] == "protocol_error"


def test_what_a_client_sends_with_its_connect_and_its_fin_arrives(gateway, mosquitto):
    gw = gateway(relay_to(mosquitto().address))
    watcher = watching(gw, "t")
    client = gw.connect()
    client.send(mqtt.connect("hasty") + mqtt.publish("t", "reading") + mqtt.DISCONNECT)
    client.half_close()
    assert mqtt.read_packet(watcher) == mqtt.publish("t", "reading")
    assert client.read_to_end() == mqtt.connack()
