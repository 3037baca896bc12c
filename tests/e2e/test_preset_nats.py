"""A real NATS server, whose payloads may look like heartbeats, behind its preset and `line`."""

import json

import pytest
import yaml
from harness import run_cli
from harness.scenes import serving
from harness.services import start_nats


@pytest.fixture
def nats(own, tmp_path):
    return own(start_nats(tmp_path))


def connected(gateway, nats, **options):
    """Returns the gateway, and a client whose CONNECT has these options."""
    listener = {"preset": "nats", "upstream": nats.address, "identity": {"trust_client": True}}
    gw = gateway({"listeners": [listener]})
    client = gw.connect()
    assert client.read_line().startswith("INFO ")
    client.send(f"CONNECT {json.dumps({'verbose': False, **options})}\r\nPING\r\n")
    assert read_operation(client) == "PONG"
    return gw, client


def read_operation(client):
    """The next line, but for the ping that the server sends some 2 s after CONNECT."""
    line = client.read_line()
    return client.read_line() if line == "PING" else line


@pytest.mark.parametrize(
    "options, identity",
    [({"user": "ann", "name": "meter-7"}, "meter-7"), ({"user": "ann"}, "ann"), ({}, None)],
    ids=["name", "user", "neither"],
)
def test_a_client_is_named_by_its_name_or_else_its_user(gateway, nats, options, identity):
    gw, client = connected(gateway, nats, **options)
    with client:
        assert gw.wait_event("open").get("identity") == identity


def test_a_message_with_headers_arrives_whole_before_the_pong_that_follows_it(gateway, nats):
    _, client = connected(gateway, nats, headers=True)
    headers = "NATS/1.0\r\nKind: PING\r\n\r\n"
    message = headers + "PING\r\nPONG"
    sizes = f"{len(headers)} {len(message)}"
    with client:
        client.send(f"SUB news 1\r\nHPUB news {sizes}\r\n{message}\r\nPING\r\n")
        assert read_operation(client) == f"HMSG news 1 {sizes}"
        assert client.read(len(message) + 2).decode() == message + "\r\n"
        assert read_operation(client) == "PONG"


def test_with_heartbeat_off_a_payload_of_ping_reaches_its_subscriber(gateway, nats):
    gw = gateway(serving("line", nats, dial="accept", heartbeat="off"))
    with gw.connect() as client:
        assert client.read_line().startswith("INFO ")
        client.send('CONNECT {"verbose":false}\r\nSUB news 1\r\n')
        for payload in "PING", "PONG":
            client.send(f"PUB news 4\r\n{payload}\r\n")
            assert (client.read_line(), client.read_line()) == ("MSG news 1 4", payload)


def test_a_relayed_line_listener_must_say_whether_it_removes_heartbeats(tmp_path):
    config = serving("line", "127.0.0.1:4222", listen="127.0.0.1:7000")
    (tmp_path / "gw.yaml").write_text(yaml.safe_dump(config))
    done = run_cli("check", "-c", tmp_path / "gw.yaml")
    assert done.returncode == 1
    assert "heartbeat: off" in done.stderr
    assert "heartbeat: {ping: PING, pong: PONG}" in done.stderr
