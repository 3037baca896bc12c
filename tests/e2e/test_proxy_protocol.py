"""The PROXY header in and out, against HAProxy and by hand."""

import contextlib
import socket
import struct
import time

import pytest

from harness import connect, wait_until
from harness.scenes import PING_PONG, is_echoed, serving

TRUSTED = {"accept_from": "127.0.0.1"}


def version_2(command, family=0, body=b""):
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", 0x20 | command, family, len(body)) + body


def addresses(family, source, destination):
    packed = socket.inet_pton(family, source) + socket.inet_pton(family, destination)
    return packed + struct.pack("!HH", 1234, 80)


V4 = addresses(socket.AF_INET, "192.0.2.7", "192.0.2.1")
V6 = addresses(socket.AF_INET6, "2001:db8::7", "2001:db8::1")
HEADERS = {
    "v1": (b"PROXY TCP4 192.0.2.7 192.0.2.1 1234 80\r\n", "192.0.2.7:1234"),
    "v1-ipv6": (b"PROXY TCP6 2001:db8::7 2001:db8::1 1234 80\r\n", "[2001:db8::7]:1234"),
    "v2": (version_2(1, 0x11, V4), "192.0.2.7:1234"),
    "v2-ipv6-extended": (version_2(1, 0x21, V6 + b"\x04\0\x03pad"), "[2001:db8::7]:1234"),
}


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_a_header_from_haproxy_gives_the_clients_address(gateway, backend, haproxy, option):
    upstream = backend()
    gw = gateway(serving("line", upstream, proxy_protocol=TRUSTED, heartbeat=PING_PONG))
    front = haproxy(f"listen in\n  bind 127.0.0.1:{{port}}\n  server gw {gw.address()} {option}")
    client = connect(front.address, source="127.0.0.9")
    assert is_echoed(client)
    assert gw.wait_event("open")["address"] == client.address
    assert upstream.received == b"hello\n"


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_haproxys_health_checks_are_probes(gateway, backend, haproxy, option):
    upstream = backend()
    gw = gateway(serving("line", upstream, proxy_protocol=TRUSTED, heartbeat=PING_PONG))
    server = f"server gw {gw.address()} {option} check inter 50ms"
    haproxy(f"listen in\n  bind 127.0.0.1:{{port}}\n  timeout check 30s\n  {server}")
    gw.wait_metric("idlegate_probes_total", 3)
    assert gw.events("open") == []
    assert upstream.peers == []


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("host, family", [("127.0.0.1", "TCP4"), ("[::1]", "TCP6")])
def test_haproxy_understands_the_gateways_header(gateway, backend, haproxy, version, host, family):
    # HAProxy says what it understood, in a header of its own.
    server = f"server echo {backend().address} send-proxy"
    behind = haproxy(f"listen out\n  bind 127.0.0.1:{{port}} accept-proxy\n  {server}")
    gw = gateway(
        serving(
            "line",
            behind,
            listen=f"{host}:0",
            proxy_protocol={"send": version},
            heartbeat=PING_PONG,
        )
    )
    client = gw.connect(source="127.0.0.9" if family == "TCP4" else None)
    client.send_line("hello")
    source, port = client.sock.getsockname()[:2]
    assert client.read_line() == f"PROXY {family} {source} {host.strip('[]')} {port} {gw.port()}"
    assert client.read_line() == "hello"


@pytest.mark.parametrize("header, address", HEADERS.values(), ids=HEADERS)
def test_a_header_gives_the_same_address_however_it_is_cut(gateway, backend, header, address):
    upstream = backend()
    gw = gateway(serving("raw", upstream, proxy_protocol=TRUSTED))
    whole, dripped = gw.connect(), gw.connect()
    whole.send(header + b"hello\n")
    for byte in header + b"hello\n":
        dripped.send(bytes([byte]))
        time.sleep(0.003)
    assert whole.read_line() == dripped.read_line() == "hello"
    assert [event["address"] for event in gw.wait_events(2, "open")] == [address, address]


def test_the_address_that_came_in_a_header_goes_out_in_one(gateway, backend):
    header, _ = HEADERS["v1"]
    gw = gateway(serving("raw", backend(), proxy_protocol={**TRUSTED, "send": "v1"}))
    client = gw.connect()
    client.send(HEADERS["v2"][0] + b"hello\n")
    assert client.read_until(b"hello\n") == header + b"hello\n"


@pytest.mark.parametrize("header", [b"PROXY UNKNOWN\r\n", version_2(0)])
def test_a_header_with_no_address_leaves_the_peers_own(gateway, header):
    gw = gateway(serving("line", proxy_protocol=TRUSTED))
    client = gw.connect()
    client.send(header)
    assert is_echoed(client)
    assert gw.wait_event("open")["address"] == client.address


@pytest.mark.parametrize(
    "source, sent",
    [
        ("127.0.0.2", HEADERS["v1"][0]),
        ("127.0.0.2", b""),
        ("127.0.0.1", b""),
        ("127.0.0.1", b"PROXY TCP4 192.0.2.999 192.0.2.1 1234 80\r\n"),
        ("127.0.0.1", version_2(1, 0x11, b"short")),
    ],
)
def test_an_untrusted_peer_or_a_bad_header_is_refused(gateway, backend, source, sent):
    upstream = backend()
    gw = gateway(serving("raw", upstream, {"handshake": "10m"}, proxy_protocol=TRUSTED))
    # A refusal may be a reset that is there before connect() returns.
    with contextlib.suppress(ConnectionError):
        client = gw.connect(source=source)
        client.send(sent + b"hello\n")
        assert client.read_to_end() == b""
    gw.stop()
    assert gw.events("open") == []
    assert upstream.peers == []


def test_limits_apply_to_the_address_in_the_header(gateway):
    limits = {"per_address": 1, "deny": "192.0.2.66"}
    gw = gateway(serving("line", proxy_protocol=TRUSTED, limits=limits))

    def claiming(host):
        client = gw.connect()
        client.send(f"PROXY TCP4 192.0.2.{host} 192.0.2.1 1234 80\r\n")
        return client if is_echoed(client) else None

    clients = [claiming(host) for host in (7, 8, 7, 66)]
    assert list(map(bool, clients)) == [True, True, False, False]
    clients[0].close()
    wait_until(lambda: claiming(7), "the address to be free again")
