"""What an upstream and an auth hook get of a client's upgrade request, and who judges it."""

import pytest
from harness import websocket as ws
from harness.hooks import Hook
from harness.scenes import serving

NAMES = """X-Forwarded-For X-Real-IP Forwarded X-Forwarded-Proto X-Forwarded-Host X-Forwarded-Port
X-Forwarded-Ssl X-Original-Forwarded-For X-Client-IP True-Client-IP CF-Connecting-IP X-Scheme
Front-End-Https X-Envoy-External-Address""".split()
RESPELT = [name.replace("-", mark) for name in NAMES for mark in "_." if "-" in name]
FORGED = dict.fromkeys([*NAMES, *map(str.swapcase, NAMES), *RESPELT], "forged")
ORDINARY = {"host", "upgrade", "connection", "sec-websocket-key", "sec-websocket-version"}


@pytest.fixture
def told(gateway, backend, own):
    """told(headers, connect, **keys): the added headers that the upstream and the hook both get."""

    def run(headers, connect=None, **keys):
        upstream, hook = backend(None), own(Hook())
        gw = gateway(serving("websocket", upstream, auth={"url": hook.url}, **keys))
        own(gw.connect(**connect or {})).send(ws.request("/", headers))
        lines = ws.accept(upstream.accept()).split("\r\n")[1:-2]
        fields = [(name.lower(), value) for name, value in (each.split(": ") for each in lines)]
        assert sorted(fields) == sorted(hook.requests[0].json["headers"].items())
        return {name: value for name, value in fields if name not in ORDINARY}

    return run


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_client_has_no_say_in_its_address_or_scheme(told, certs, scheme):
    keys = {"websocket": {"forwarded_from": "127.0.0.2"}}
    if scheme == "https":
        keys |= {"tls": certs.server._asdict(), "connect": {"tls": certs.client_context()}}
    assert told({**FORGED, "X_Device": "7"}, **keys) == {
        "x_device": "7",
        "x-forwarded-for": "127.0.0.1",
        "x-real-ip": "127.0.0.1",
        "x-forwarded-proto": scheme,
        "forwarded": f"for=127.0.0.1;proto={scheme}",
    }


def test_an_ipv6_address_is_quoted_in_forwarded(told):
    assert told({}, listen="[::1]:0")["forwarded"] == 'for="[::1]";proto=http'


def test_a_listed_load_balancer_is_believed_but_not_for_other_spellings(told):
    vouched = {
        "x-forwarded-for": "203.0.113.7",
        "x-real-ip": "203.0.113.8",
        "x-forwarded-proto": "https",
        "x-forwarded-host": "app.test",
        "forwarded": "for=203.0.113.7",
    }
    sent = {**vouched, **dict.fromkeys(RESPELT, "forged")}
    assert told(sent, websocket={"forwarded_from": "127.0.0.1"}) == vouched


@pytest.mark.parametrize(
    "usual, odd",
    [
        (b"Connection: Upgrade\r\n", b""),
        (b"c2l4dGVlbiBieXRlIGtleQ==", b"ZWlnaHRieXQ="),
        (b"Version: 13", b"Version: 8"),
        (b"Sec-WebSocket-Version: 13\r\n", b""),
        (b"HTTP/1.1", b"HTTP/1.0"),
        (b"Host: localhost\r\n", b""),
        (b"Host: localhost\r\n", b"Host: localhost\r\nHost: localhost:80\r\n"),
    ],
    ids=["no-connection", "short-key", "version-8", "no-version", "1.0", "no-host", "two-hosts"],
)
def test_the_upstream_decides_on_an_odd_upgrade(gateway, backend, usual, odd):
    def echo_one_message(peer):
        ws.accept(peer)
        peer.send(ws.frame(*ws.read_frame(peer), mask=None))

    upstream = backend(echo_one_message)
    gw = gateway(serving("websocket", upstream))
    request = ws.request("/", {"Origin": "http://localhost"}).replace(usual, odd)
    with gw.connect() as client:
        client.send(request)
        assert client.read_until(b"\r\n\r\n").startswith(b"HTTP/1.1 101 ")
        client.send(ws.frame(ws.TEXT, "hello"))
        assert ws.read_frame(client) == (ws.TEXT, b"hello")
    assert upstream.received.startswith(request[:-2])


def test_no_second_request_follows_one_that_the_upstream_took_as_plain_http(gateway, backend):
    upstream = backend(None)
    with gateway(serving("websocket", upstream)).connect() as client:
        plain = ws.request().replace(b"Connection: Upgrade", b"Connection: keep-alive")
        client.send(plain + b"GET /private HTTP/1.1\r\nHost: a\r\n\r\n")
        server = upstream.accept()
        server.read_until(b"\r\n\r\n")
        answer = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
        server.send(answer)
        assert client.read_to_end() == answer
        assert server.read_to_end() == b""
