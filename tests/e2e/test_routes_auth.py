"""No spelling of a request reaches an upstream past the `auth` of the route that owns it."""

import contextlib
import re

import pytest
from harness import websocket
from harness.hooks import Answer, Hook
from harness.routes import ask, outcome, routed, status_of, tls_client, web

DISGUISED_PATHS = [
    "/%70rivate/x",
    "/%2570rivate/x",
    "/%u0070rivate",
    "/PRIVATE/x",
    "//private/x",
    "//x/private",
    "/\\x/private",
    "/%2fprivate",
    "/private%2Fx",
    "/private%5Cx",
    "/private;a=b/x",
    "/;/private",
    "/;a%2Fb/private",
    "/private%3Fx",
    "/private#x",
    "/private%00",
    "/private./x",
    "/private%20/x",
    "/pri%09vate",
    "/./private",
    "/public/../private",
    "/public/%2e%2E/private",
    "/public/.%252e/private",
    "/public/..;/private",
    "/public/..%2Fprivate",
    "/public\\..\\private",
    "/public/%c0%ae%c0%ae/private",
    "http://localhost/private",
    "http://secret.test/",
    "*",
    "private",
]

ODD_HOSTS = [
    "",
    "secret.test..",
    "secret.test:80:80",
    "secret.test:x",
    "secret%2Etest",
    "user@secret.test",
    "open.test, secret.test",
    "open.test secret.test",
    "secret.test/",
    "open.test\r\nHost: secret.test",
    "open.test\r\nHost : secret.test",
    "open.test\r\n secret.test",
    "open.test\nHost: secret.test",
]

SMUGGLED = b"GET /private/secret HTTP/1.1\r\nHost: localhost\r\n\r\n"


def keeps_alive(peer):
    """A backend's script: upgrades what asks for it, and answers any number of other requests."""
    while True:
        head = peer.read_until(b"\r\n\r\n").decode()
        if "Upgrade: websocket" in head and "/declined" not in head:
            peer.send(websocket.response(head))
            peer.read_to_end()
        length = re.search(r"(?i)content-length: (\d+)", head)
        peer.read(int(length[1]) if length else 0)
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


@pytest.fixture(params=["off", "relay"])
def guarded(request, gateway, backend, own):
    """guarded(**listener) gives a gateway, the one backend of all its routes, and the hook."""

    def start(**keys):
        upstream = backend(keeps_alive)
        hook = own(Hook(lambda call: Answer(200 if b"let-me-in" in call.body else 403)))
        shared = {"upstream": upstream.address, "websocket": {"http": request.param}}
        routes = [
            web("by-path", path="/private/", auth={"url": hook.url}, **shared),
            web("by-host", host="secret.test", auth={"url": hook.url}, **shared),
            web("open", **shared),
        ]
        return gateway(routed(*routes, **keys)), upstream, hook

    return start


def answer_to(g, request, **options):
    with g.connect(**options) as client:
        client.send(request)
        return status_of(client)


def spellings(path, host="localhost"):
    return websocket.request(path, {"Host": host}), f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n"


def test_each_route_has_its_own_hook(guarded):
    g, upstream, hook = guarded()
    assert outcome(g, "/private/x") == outcome(g, "/", "Secret.Test.:443") == 403
    assert not upstream.peers and len(hook.requests) == 2
    for path in "/private/x?let-me-in", "/public", "/privateer":
        assert answer_to(g, websocket.request(path)) == 101
    assert len(hook.requests) == 3


@pytest.mark.parametrize("guarded", ["relay"], indirect=True)
def test_a_plain_request_meets_the_hook_of_its_route(guarded):
    g, upstream, hook = guarded()
    for path, status in ("/private/x", 403), ("/private/x?let-me-in", 200), ("/public", 200):
        assert answer_to(g, spellings(path)[1]) == status
    assert [call.json["route"] for call in hook.requests] == ["by-path", "by-path"]
    assert len(upstream.peers) == 2
    assert g.metric("idlegate_http_requests_total", route="open") == 1


def test_a_disguised_path_or_host_is_refused(guarded):
    g, upstream, _ = guarded()
    requests = [each for path in DISGUISED_PATHS for each in spellings(path)]
    requests += [each for host in ODD_HOSTS for each in spellings("/", host)]
    requests += ["GET / HTTP/1.0\r\n\r\n", "CONNECT secret.test:80 HTTP/1.1\r\nHost: a\r\n\r\n"]
    for request in requests:
        assert answer_to(g, request) == 400, request
    assert not upstream.peers


def test_a_host_cannot_bring_a_path_where_routes_have_none(gateway, backend):
    upstream = backend(None)
    routes = [{"name": "private", "path": "/private"}, {"name": "open"}]
    g = gateway(
        {"listeners": [{"protocol": "websocket", "upstream": upstream.address, "routes": routes}]}
    )
    for host in "x/private", "":
        assert answer_to(g, websocket.request("/x", {"Host": host})) == 400
    assert not upstream.peers


def test_sni_and_host_must_lead_to_one_route(guarded, certs):
    g, upstream, _ = guarded(tls=certs.server._asdict())
    for sni, host, status in [
        ("open.test", "secret.test", 421),
        ("secret.test", "open.test", 421),
        ("secret.test", "secret.test", 403),
        (None, "secret.test", 403),
    ]:
        assert outcome(g, "/", host, tls=tls_client(certs), server_name=sni) == status
    assert not upstream.peers
    with g.connect(tls=tls_client(certs), server_name="open.test") as client:
        assert ask(client, "/", "other.test") == 101


def test_conflicting_lengths_are_refused(guarded):
    g, upstream, _ = guarded()
    for fields in [
        f"Content-Length: 0\r\nContent-Length: {len(SMUGGLED)}",
        f"Content-Length: {len(SMUGGLED) + 5}\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 0",
        "Transfer-Encoding : chunked",
        "Content-Length: +0",
    ]:
        for request in spellings("/public", f"localhost\r\n{fields}"):
            request = request if isinstance(request, bytes) else request.encode()
            assert answer_to(g, request + b"0\r\n\r\n" + SMUGGLED) == 400, request
    assert not upstream.peers


def test_no_request_follows_another_to_the_upstream(guarded):
    g, upstream, _ = guarded()
    for first in [
        websocket.request("/declined"),
        b"GET /public HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive\r\n\r\n",
        b"POST /public HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\nhi",
        b"GET /public HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
    ]:
        with g.connect() as client:
            client.send(first + SMUGGLED)
            assert client.read_to_end().count(b"HTTP/1.1 ") == 1
        with g.connect() as client, contextlib.suppress(ConnectionError):
            client.send(first)
            status_of(client)
            client.send(SMUGGLED)
            assert b"HTTP/1.1 " not in client.read_to_end()
    assert g.stop() == 0
    assert b"/private" not in upstream.received
