"""What can be a client's name."""

import pytest
from harness.presence import online
from harness.scenes import PING_PONG, is_echoed, serving

FIRST_FRAME = {"from": "first_frame", "trust_client": True}


@pytest.mark.parametrize(
    "place, unexpected",
    [
        ({"offset": 3, "size": 8}, b"AT+CSQ\r\nID:meter-07"),
        ({"offset": 3, "size": 8}, b"\x78\x78\x0d\x01\xff\x86\x52\x05\x03\x03\x30\x01"),
        ({"prefix": "ID:"}, b"ID:\x1b[2Jmeter\n"),
        ({"separator": ":", "field": 2}, b"ID:met\x00er:"),
    ],
    ids=["shifted", "binary", "prefix", "field"],
)
def test_an_unexpected_first_frame_is_relayed_and_names_nobody(gateway, backend, place, unexpected):
    gw = gateway(serving("raw", backend(), identity={**FIRST_FRAME, **place}))
    with gw.connect() as odd, gw.connect() as usual:
        odd.send(unexpected)
        assert odd.read(len(unexpected)) == unexpected
        assert is_echoed(usual, "ID:zähler7")
        gw.wait_event("online", identity="zähler7")
        assert "identity" not in gw.wait_event("open", address=odd.address)
        assert online(gw) == ["zähler7"]


def test_a_ping_that_comes_first_is_not_the_name(gateway):
    gw = gateway(serving("line", heartbeat=PING_PONG, identity=FIRST_FRAME))
    with gw.connect() as client:
        client.send_line("PING")
        assert client.read_line() == "PONG"
        assert is_echoed(client, "meter 7")
        assert gw.wait_event("online")["identity"] == "meter 7"


@pytest.mark.parametrize("ending", [b"\0", b"\r\n"])
def test_the_end_of_a_string_is_not_part_of_the_name(gateway, ending):
    gw = gateway(serving("length", timeouts={"heartbeat": "10m"}, identity=FIRST_FRAME))
    with gw.connect() as client:
        client.send((3 + len(ending)).to_bytes(4, "big") + b"ann" + ending)
        assert gw.wait_event("online")["identity"] == "ann"
