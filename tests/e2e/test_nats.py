"""A real NATS server behind `line`, whose commands and payloads may look like heartbeats."""

import pytest
import yaml
from harness import Service, free_port, run_cli
from harness.scenes import serving


@pytest.fixture
def nats(own, tmp_path):
    port = free_port()
    return own(Service(["nats-server", "--addr", "127.0.0.1", "--port", port], port, tmp_path))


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
