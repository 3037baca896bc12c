"""The configurations in the docs on protocols, run as they are but for addresses and deadlines."""

import re
import shutil
import struct
import subprocess

import pytest
import yaml
from harness import PATIENCE, ROOT
from harness.trackers import IMEI, gt06

# Examples of an earlier release, which users have copied.
EARLIER = {
    "gt06": """
        protocol: length
        length: {offset: 2, size: 1, adjust: 2}
        heartbeat: {match: prefix, ping: {hex: "78 78 ?? 13"}, forward: true}
        timeouts: {heartbeat: 10m}
        identity: {from: first_frame, offset: 4, size: 8, encoding: bcd, trust_client: true}""",
    "gt06-mixed": """
        protocol: raw
        dial: first_byte
        timeouts: {heartbeat: 10m}
        identity: {from: first_frame, offset: 4, size: 8, encoding: bcd, trust_client: true}""",
    "h02": """
        protocol: line
        line: {delimiter: "#"}
        heartbeat: {match: pattern, ping: "*HQ,*,HTBT*", forward: true}
        timeouts: {heartbeat: 10m}
        identity: {from: first_frame, separator: ",", field: 2, trust_client: true}""",
}


@pytest.fixture
def example(gateway):
    def start(name, upstream):
        if name in EARLIER:
            config = {"listeners": [yaml.safe_load(EARLIER[name])]}
        else:
            config = yaml.safe_load((ROOT / "docs" / "examples" / f"{name}.yaml").read_text())
        listener = config["listeners"][0]
        listener.update(listen="127.0.0.1:0", upstream=upstream.address)
        listener["timeouts"]["heartbeat"] = "3s"
        if "interval" in listener.get("heartbeat", {}):
            listener["heartbeat"]["interval"] = "1s"
        if listener["protocol"] != "raw":
            listener["timeouts"]["idle"] = "10m"
        return gateway(config)

    return start


def test_each_configuration_of_the_manual_starts(gateway, backend, certs, tmp_path):
    for name, path in zip(["ca.pem", "server.pem", "server.key"], [certs.ca, *certs.server]):
        shutil.copy(path, tmp_path / name)
    manual = (ROOT / "docs" / "protocols.md").read_text()
    blocks = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    listeners = [each for block in blocks for each in yaml.safe_load(block)["listeners"]]
    upstream = backend()
    for number, listener in enumerate(listeners):
        listener.update(name=f"example{number}", listen="127.0.0.1:0")
        if "upstream" in listener:
            listener["upstream"] = upstream.address
    assert {each["protocol"] for each in listeners} == {
        "raw",
        "line",
        "length",
        "websocket",
        "mqtt",
    }
    assert len(gateway({"listeners": listeners}).logged(r"listening on .*example")) == len(
        listeners
    )


def test_modbus(example, backend):
    def registers_hold_their_address(peer):
        while True:
            transaction, _, _, unit, function, first, count = struct.unpack(
                "!3H2B2H", peer.read(12)
            )
            values = struct.pack(f"!{count}H", *range(first, first + count))
            reply = bytes([unit, function, len(values)]) + values
            peer.send(struct.pack("!3H", transaction, 0, len(reply)) + reply)

    gw = example("modbus", backend(registers_hold_their_address))
    poll = ["mbpoll", "-1", "-0", "-r", "100", "-c", "3", "-o", "10", "-p", str(gw.port())]
    output = subprocess.check_output([*poll, "127.0.0.1"], text=True, timeout=PATIENCE)
    assert "[100]:100[101]:101[102]:102" in "".join(output.split())
    stalled = gw.connect()
    stalled.send(bytes.fromhex("0001 0000 0006 01 03 0007 0001"))
    assert stalled.read_to_end() == bytes.fromhex("0001 0000 0005 01 03 02 0007")
    stalled.close()
    gw.wait_event("close", reason="heartbeat_timeout")


def test_netty(example, backend):
    upstream = backend(None)
    client = example("netty", upstream).connect()
    call = bytes.fromhex("cafe 00000003 10 abcd")
    client.send(call + bytes.fromhex("cafe 00000003 01 0107") + call)
    assert client.read(9) == bytes.fromhex("cafe 00000003 02 0107")
    assert client.read(9) == bytes.fromhex("cafe 00000003 01 0000")
    client.send(bytes.fromhex("cafe 00000003 02 0000"))
    assert upstream.accept().read_to_end() == call * 2


GT06_LOGIN = gt06(0x01, 1, bytes.fromhex("0" + IMEI))
GT06_BEAT = gt06(0x13, 1, bytes.fromhex("4006040001"))
H02_POSITION = f"*HQ,{IMEI},V1,145452,A,2240.5518,N,11358.3238,E,0.00,0,100815,FFFFFBFF#".encode()


@pytest.mark.parametrize(
    "name, first, beat, reply",
    [
        ("h02", H02_POSITION, f"*HQ,{IMEI},HTBT,96#".encode(), b"no delimiter"),
        ("gt06", GT06_LOGIN, GT06_BEAT, gt06(0x13, 1)),
        ("gt06-mixed", GT06_LOGIN, b"yy\x01\x31" + bytes(305) + b"\r\n", gt06(0x13, 1)),
    ],
    ids=["h02", "gt06", "gt06-mixed"],
)
def test_a_tracker_is_named_relayed_and_reaped(example, backend, name, first, beat, reply):
    upstream = backend(None)
    gw = example(name, upstream)
    tracker = gw.connect()
    tracker.send(first + beat)
    server = upstream.accept()
    assert server.read(len(first + beat)) == first + beat
    server.send(reply)
    assert tracker.read_to_end() == reply
    assert tracker.age() >= 3
    tracker.close()
    assert gw.wait_event("close", identity=IMEI)["reason"] == "heartbeat_timeout"


@pytest.mark.parametrize(
    "name, first, beat",
    [("h02", H02_POSITION, f"*HQ,{IMEI},HTBT#".encode()), ("gt06", GT06_LOGIN, GT06_BEAT)],
    ids=["h02", "gt06"],
)
def test_a_trackers_heartbeat_is_not_data(example, backend, name, first, beat):
    gw = example(name, backend(lambda peer: peer.read_to_end()))
    tracker = gw.connect()
    tracker.send(first)
    session = gw.wait_event("open")["session"]
    assert gw.admin("PATCH", f"/sessions/{session}", {"timeouts": {"idle": "1s"}}).status == 200
    while tracker.stays_quiet(0.1):
        assert tracker.age() < PATIENCE
        tracker.send(beat)
    tracker.close()
    assert gw.wait_event("close")["reason"] == "idle_timeout"
