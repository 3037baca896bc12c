"""`websocket.http: relay`: one plain request on each connection, under the listener's rules."""

import random
import signal
import threading
import time

import pytest
from harness import wait_until
from harness import websocket as ws
from harness.hooks import Answer, Hook

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nok"
SECOND = b"GET /second HTTP/1.1\r\nHost: a\r\n\r\n"


def relaying(upstream, **keys):
    listener = {"protocol": "websocket", "upstream": upstream, "websocket": {"http": "relay"}}
    return {"listeners": [{**listener, **keys}]}


def head(start="GET /page HTTP/1.1", *fields):
    return "\r\n".join([start, "Host: a", *fields, "", ""]).encode()


def answer_and_record(peer):
    peer.read_until(b"\r\n\r\n")
    peer.send(OK)
    peer.read_to_end()


def ask(g, request):
    with g.connect() as client:
        client.send(request)
        return client.read_to_end()


def status(response):
    return int(response.split()[1])


def test_a_request_is_relayed_and_counted_and_is_no_session(gateway, backend):
    up = backend(answer_and_record)
    g = gateway(relaying(up.address, reconnect=True))
    fields = ["Connection: keep-alive, Upgrade", "Upgrade: h2c", "X-Real-IP: 192.0.2.1"]
    response = ask(g, head("GET /page?a=1 HTTP/1.1", *fields))
    assert response == b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
    seen = up.received.decode().split("\r\n")
    assert seen[0] == "GET /page?a=1 HTTP/1.1"
    assert {"Connection: close", "X-Real-IP: 127.0.0.1"} <= set(seen)
    assert not any(word in up.received for word in (b"h2c", b"keep-alive", b"192.0.2.1"))
    assert g.metric("idlegate_http_requests_total") == 1
    assert g.metric("idlegate_failed_handshakes_total") == 0
    assert g.stop() == 0
    assert g.events("open") == g.events("close") == []


def test_it_is_off_by_default_and_may_be_kept_to_some_paths(gateway, backend):
    up = backend(answer_and_record)
    plain = {"protocol": "websocket", "upstream": up.address}
    assert status(ask(gateway({"listeners": [plain]}), head())) == 426
    g = gateway({"listeners": [{"preset": "socket.io", "upstream": up.address}]})
    for path in ["/admin", "/socket.io/../admin", "/socket.io/%2e%2e/admin", "//socket.io/a"]:
        assert status(ask(g, head(f"GET {path} HTTP/1.1"))) == 426
    assert up.peers == []
    assert status(ask(g, head("GET /socket.io/?EIO=4&t=a%2Fb HTTP/1.1"))) == 200


@pytest.mark.parametrize(
    "fields, body",
    [
        ([], b""),
        (["Content-Length: 5"], b"hello"),
        (["Transfer-Encoding: Chunked"], b"5\r\nhello\r\nA\r\n0\r\n\r\nGET /\r\n0\r\n\r\n"),
    ],
)
@pytest.mark.parametrize("bytewise", [False, True])
def test_no_second_request_slips_through(gateway, backend, own, fields, body, bytewise):
    up = backend(None)
    g = gateway(relaying(up.address))
    client, stream = own(g.connect()), head("POST /page HTTP/1.1", *fields) + body + SECOND
    for part in [stream[at:][:1] for at in range(len(stream))] if bytewise else [stream]:
        client.send(part)
    peer = up.accept()
    peer.read_until(b"\r\n\r\n")
    assert peer.read(len(body)) == body
    peer.send(OK)
    assert client.read_to_end().endswith(b"ok")
    assert peer.read_to_end() == b""


@pytest.mark.parametrize(
    "request_head",
    [
        head("POST / HTTP/1.1", "Content-Length: 1", "Content-Length: 2"),
        head("POST / HTTP/1.1", "Content-Length: 1, 1"),
        head("POST / HTTP/1.1", "Content-Length: +1"),
        head("POST / HTTP/1.1", "Content-Length: 1", "Transfer-Encoding: chunked"),
        head("POST / HTTP/1.1", "Transfer-Encoding: chunked", "Content-Length: 0"),
        head("POST / HTTP/1.1", "Transfer-Encoding: gzip, chunked"),
        head("POST / HTTP/1.1", "Transfer-Encoding: chunked", "Transfer-Encoding: chunked"),
        head("POST / HTTP/1.1", "Transfer-Encoding: identity"),
        head("POST / HTTP/1.1", "Transfer-Encoding:"),
        head("POST / HTTP/1.1", "Transfer-Encoding : chunked"),
        head("POST / HTTP/1.1", "A: b", " Transfer-Encoding: chunked"),
        head("POST / HTTP/1.1", "A: b\nTransfer-Encoding: chunked"),
        head("POST / HTTP/1.0", "Transfer-Encoding: chunked"),
        head("GET / HTTP/1.1", "Host: b"),
        b"GET / HTTP/1.1\r\nHost: a/admin?\r\n\r\n",
        head("GET http://b/ HTTP/1.1"),
        head("CONNECT b:80 HTTP/1.1"),
    ],
    ids=lambda it: repr(it[:-4].replace(b"\r\nHost: a", b"")),
)
def test_a_request_that_could_be_read_two_ways_reaches_no_upstream(gateway, backend, request_head):
    up = backend(answer_and_record)
    g = gateway(relaying(up.address))
    assert status(ask(g, request_head + b"0\r\n\r\n" + SECOND)) in (400, 501)
    assert up.peers == []


def test_a_malformed_chunk_goes_no_further(gateway, backend, own):
    up = backend(None)
    g = gateway(relaying(up.address))
    for chunk in [
        b"1;a\n\r\n",
        b"1\na",
        b"0x1\r\n",
        b"0\r\nA: b\r\n",
        b"1" * 17 + b"\r\n",
        b"\r\n",
    ]:
        client = own(g.connect())
        client.send(head("POST / HTTP/1.1", "Transfer-Encoding: chunked") + b"1\r\na\r\n")
        peer = up.accept()
        peer.read_until(b"1\r\na\r\n")
        client.send(chunk + SECOND)
        assert status(client.read_to_end()) == 400
        assert peer.read_to_end() == b""


def test_large_bodies_are_streamed_both_ways_past_a_takeover(succession, backend, own):
    up, body = backend(None), random.Random(1).randbytes(8 << 20)
    client = own(succession.next(relaying(up.address)).connect())
    client.send(head("PUT / HTTP/1.1", f"Content-Length: {len(body)}", "Expect: 100-continue"))
    peer = up.accept()
    peer.read_until(b"\r\n\r\n")
    peer.send(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert status(client.read_until(b"\r\n\r\n")) == 100
    for sender, receiver, start, end in [
        (client, peer, b"", SECOND),
        (peer, client, b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", b""),
    ]:
        sending = threading.Thread(target=sender.send, args=(start + body + end,))
        sending.start()
        assert receiver.read(len(start) + 1000) == start + body[:1000]
        succession.replace()
        assert receiver.read(len(body) - 1000) == body[1000:]
        sending.join()
    peer.half_close()
    assert (client.read_to_end(), client.ending, peer.read_to_end()) == (b"", "eof", b"")
    succession.finish()


def test_a_body_goes_on_while_its_response_comes_and_a_client_may_finish_first(
    gateway, backend, own
):
    up = backend(None)
    g = gateway(relaying(up.address, auth={"url": own(Hook()).url}))
    client = own(g.connect())
    client.send(head("POST / HTTP/1.1", "Content-Length: 5"))
    peer = up.accept()
    peer.read_until(b"\r\n\r\n")
    peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")
    client.read_until(b"\r\n\r\n")
    client.send(b"hello" + SECOND)
    peer.send(peer.read(5))
    assert (client.read_to_end(), peer.read_to_end()) == (b"hello", b"")

    client = own(g.connect())
    client.send(head("HEAD / HTTP/1.1"))
    client.half_close()
    up.accept().send(OK.removesuffix(b"ok"))
    assert status(client.read_to_end()) == 200 and client.ending == "eof"


def test_a_request_may_finish_during_a_shutdown(gateway, backend, own):
    up = backend(None)
    g = gateway({**relaying(up.address), "drain": "1m"})
    client, session = own(g.connect()), own(g.connect())
    client.send(head())
    peer = up.accept()
    session.send(ws.request())
    ws.accept(up.accept())
    g.wait_event("open")
    g.signal(signal.SIGTERM)
    g.wait_event("close", reason="shutdown")
    peer.send(OK)
    assert client.read_to_end().endswith(b"ok")
    assert g.wait() == 0


def test_an_early_refusal_reaches_a_client_that_is_still_uploading(gateway, backend, own):
    auth = {"url": own(Hook(lambda _: Answer(401))).url}
    g = gateway(relaying(backend(None).address, auth=auth))
    client = own(g.connect())
    client.send(head("POST / HTTP/1.1", "Content-Length: 1000"))
    g.wait_metric("idlegate_failed_handshakes_total", reason="denied")
    for _ in range(10):
        time.sleep(0.05)
        client.send(bytes(100))
    assert status(client.read_to_end()) == 401 and client.ending == "eof"


def test_a_long_poll_has_a_timeout_of_its_own_and_blames_no_backend(gateway, backend, own):
    up = backend(None)
    g = gateway(relaying(up.address, timeouts={"upstream": "50ms", "request": "600ms"}))
    client = own(g.connect())
    client.send(head())
    assert status(client.read_to_end()) == 504 and client.age() >= 0.6
    up.accept()
    for answer, expected in [(b"HTTP/1.1 500 No\r\n\r\n", 500), (b"", 502), (b"junk\r\n\r\n", 502)]:
        client = own(g.connect())
        client.send(head("POST / HTTP/1.1"))
        with up.accept() as peer:
            peer.read_until(b"\r\n\r\n")
            peer.send(answer)
        assert status(client.read_to_end()) == expected
    assert len(up.peers) == 4
    assert [it["state"] for it in g.admin("GET", "/upstreams").json["upstreams"]] == ["up"]


def test_an_upstream_cannot_turn_a_request_into_a_tunnel(gateway, backend, own):
    up = backend(None)
    client = own(gateway(relaying(up.address)).connect())
    client.send(head())
    up.accept().send(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n")
    assert status(client.read_to_end()) == 502


def test_requests_are_under_auth_and_origins_but_claim_no_identity(gateway, backend, own):
    hook = own(Hook(lambda it: Answer(200 if "ok" in it.json["path"] else 403, {"identity": "a"})))
    up = backend(None)
    identity = {"from": "auth", "duplicates": "refuse", "send_header": "X-User"}
    websocket = {"http": "relay", "origins": ["https://a"]}
    g = gateway(
        relaying(up.address, auth={"url": hook.url}, identity=identity, websocket=websocket)
    )
    assert status(ask(g, head("DELETE /no HTTP/1.1"))) == 403
    assert hook.requests[0].json["method"] == "DELETE"
    assert status(ask(g, head("GET /ok HTTP/1.1", "Origin: https://b"))) == 403
    assert up.peers == []

    own(g.connect()).send(ws.request("/ok"))
    ws.accept(up.accept())
    g.wait_event("online")
    own(g.connect()).send(head("GET /ok HTTP/1.1"))
    assert b"\r\nX-User: a\r\n" in up.accept().read_until(b"\r\n\r\n")


def test_a_client_that_gives_up_frees_its_upstream(gateway, backend):
    up = backend(None)
    g = gateway(relaying(up.address))
    before = g.descriptors()
    with g.connect() as client:
        client.send(head())
        peer = up.accept()
        peer.read_until(b"\r\n\r\n")
    assert peer.read_to_end() == b""
    peer.close()
    wait_until(lambda: g.descriptors() <= before, "both sockets to close")
