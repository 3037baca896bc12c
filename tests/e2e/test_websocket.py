"""WebSocket, relayed and served, frame by frame and with the `websockets` library as the peer."""

import asyncio
import os
import signal
import time

import pytest
import websockets
from harness import PATIENCE, free_port
from harness import websocket as ws

SERVED = {"protocol": "websocket", "messages": "echo"}
# With this the gateway sends the upstream no ping of its own.
UNPROBED = {"upstream": "off"}


def relay_to(address, **more):
    return {"listeners": [{"protocol": "websocket", "upstream": address, **more}]}


def close_payload(code, reason=""):
    return code.to_bytes(2, "big") + reason.encode()


def open_relayed(gw, upstream):
    client = gw.connect()
    client.send(ws.request())
    server = upstream.accept()
    ws.accept(server)
    assert client.read_until(b"\r\n\r\n").startswith(b"HTTP/1.1 101")
    return client, server


def open_served(gw):
    client = gw.connect()
    assert ws.upgrade(client).startswith("HTTP/1.1 101")
    return client


def next_but_pings(peer):
    while (frame := ws.read_frame(peer))[0] == ws.PING:
        pass
    return frame


async def exercise(socket):
    for message in ["", "héllo", b"\xff\x00", "é" * 70_000, os.urandom(1 << 20)]:
        await socket.send(message)
        assert await socket.recv() == message
    await socket.send(["frag", "mé", "nts"])
    assert await socket.recv() == "fragménts"
    await (await socket.ping(b"payload"))
    # Longer than timeouts.heartbeat: only the library's answers to the gateway's pings keep it.
    await asyncio.sleep(3.5)
    await socket.send("still here")
    assert await socket.recv() == "still here"
    await socket.close(4000, "done")
    assert socket.close_code == 4000


@pytest.mark.parametrize("compression", ["deflate", None])
def test_a_library_client_talks_to_a_library_server(gateway, compression):
    port = free_port()
    gw = gateway(relay_to(f"127.0.0.1:{port}", timeouts={"heartbeat": "3s"}))
    options = {"subprotocols": ["chat"], "max_size": None, "ping_interval": None}

    async def echo(socket):
        try:
            async for message in socket:
                await socket.send(message)
        except websockets.ConnectionClosed:
            pass

    async def run():
        async with websockets.serve(echo, "127.0.0.1", port, **options):
            url = f"ws://{gw.address()}/"
            async with websockets.connect(url, compression=compression, **options) as socket:
                assert socket.subprotocol == "chat"
                assert bool(getattr(socket, "protocol", socket).extensions) == bool(compression)
                await exercise(socket)

    asyncio.run(asyncio.wait_for(run(), 2 * PATIENCE))
    assert gw.wait_event("close")["reason"] == "client_closed"


def test_a_library_client_talks_to_the_gateway_over_tls(gateway, certs):
    listener = {**SERVED, "tls": certs.server._asdict(), "timeouts": {"heartbeat": "3s"}}
    gw = gateway({"listeners": [listener]})
    options = {"ssl": certs.client_context(), "max_size": None, "ping_interval": None}

    async def run():
        async with websockets.connect(f"wss://{gw.address()}/", **options) as socket:
            await exercise(socket)

    asyncio.run(asyncio.wait_for(run(), 2 * PATIENCE))
    assert gw.wait_event("close")["reason"] == "client_closed"


@pytest.mark.parametrize("source, seen", [("127.0.0.2", "203.0.113.7"), ("127.0.0.3", "127.0.0.3")])
def test_the_upgrade_passes_with_the_true_address(gateway, backend, source, seen):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, websocket={"forwarded_from": ["127.0.0.2/32"]}))
    client = gw.connect(source=source)
    client.send(ws.request("/a?b", {"Cookie": "c", "X-Forwarded-For": "10.0.0.1, 203.0.113.7"}))
    head = ws.accept(upstream.accept(), {"Set-Cookie": "d"})
    assert head.encode().startswith(
        ws.request("/a?b", {"Cookie": "c", "X-Forwarded-For": seen})[:-2]
    )
    assert b"\r\nSet-Cookie: d\r\n" in client.read_until(b"\r\n\r\n")
    assert gw.wait_event("open")["address"].startswith(seen)


def test_frames_may_share_a_write_with_either_head(gateway, backend):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, timeouts=UNPROBED))
    client = gw.connect()
    client.send(ws.request() + ws.frame(ws.PING, "?") + ws.frame(ws.TEXT, "early"))
    server = upstream.accept()
    server.read_until(b"\r\n\r\n")
    assert server.stays_quiet(0.2)
    head = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"
    server.send(head + ws.frame(ws.TEXT, "welcome", mask=None))
    assert client.read(len(head)) == head
    frames = {ws.read_frame(client), ws.read_frame(client)}
    assert frames == {(ws.PONG, b"?"), (ws.TEXT, b"welcome")}
    assert ws.read_frame(server) == (ws.TEXT, b"early")


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 300000\r\n\r\n" + b"x" * 300_000,
        b"Content-Length: 0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n",
        b"Connection: close\r\n\r\n\x89\x00 until the end",
    ],
    ids=["sized", "empty", "chunked", "until-close"],
)
def test_a_refusal_arrives_whole_and_nothing_slips_past_it(gateway, backend, rest):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, timeouts={"linger": "10m", "handshake": "10m"}))
    client = gw.connect()
    client.send(ws.request() + b"GET /private HTTP/1.1\r\nHost: a\r\n\r\n")
    server = upstream.accept()
    server.read_until(b"\r\n\r\n")
    refusal = b"HTTP/1.1 401 Unauthorized\r\n" + rest
    server.send(refusal)
    if b"close" in rest:
        server.half_close()
    assert client.read_to_end() == refusal
    assert client.ending == "eof"
    client.close()
    assert server.read_to_end() == b""
    assert not gw.events("open")


@pytest.mark.parametrize(
    "request_bytes, status",
    [
        (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", 426),
        (b"hello\n", 400),
        (ws.request("/", {"Cookie": "x" * 40_000})[:-4], 431),
        (ws.request("/", {"Origin": "https://other.test"}), 403),
        (b"GET /up HTTP/1.0\r\n\r\n", 200),
        (ws.request("/", {"Origin": "https://app.test"}), 502),
    ],
    ids=["plain", "garbage", "huge", "origin", "health", "no-upstream"],
)
def test_what_is_not_upgraded_gets_an_http_answer(gateway, request_bytes, status):
    settings = {"origins": ["https://app.test"], "health_path": "/up"}
    gw = gateway(relay_to(f"127.0.0.1:{free_port()}", websocket=settings))
    client = gw.connect()
    client.send(request_bytes)
    assert client.read_to_end().startswith(b"HTTP/1.1 %d " % status)
    assert client.ending == "eof"
    assert not gw.events("open")


def test_pings_are_answered_between_fragments_and_reach_nobody(gateway, backend):
    upstream = backend(None)
    client, server = open_relayed(gateway(relay_to(upstream.address, timeouts=UNPROBED)), upstream)
    for sender, receiver, mask in (client, server, b"mask"), (server, client, None):
        first = ws.frame(ws.TEXT, "a", fin=False, mask=mask)
        last = ws.frame(ws.CONTINUATION, "b", mask=mask)
        beats = ws.frame(ws.PING, "1", mask=mask) + ws.frame(ws.PONG, mask=mask)
        sender.send(first + beats + ws.frame(ws.PING, "2", mask=mask) + last)
        assert receiver.read(len(first + last)) == first + last
        assert [ws.read_frame(sender), ws.read_frame(sender)] == [(ws.PONG, b"1"), (ws.PONG, b"2")]


def test_a_pong_waits_for_a_frame_to_end_and_a_text_pong_for_the_message(gateway, backend):
    upstream = backend(None)
    gw = gateway(
        relay_to(upstream.address, heartbeat={"ping": "ping", "pong": "pong"}, timeouts=UNPROBED)
    )
    client, server = open_relayed(gw, upstream)
    first = ws.frame(ws.TEXT, "first", fin=False, mask=None)
    server.send(first[:4])
    assert client.read(4) == first[:4]
    client.send(ws.frame(ws.TEXT, "ping") + ws.frame(ws.PING, "?") + ws.frame(ws.TEXT, "mark"))
    assert ws.read_frame(server) == (ws.TEXT, b"mark")
    server.send(first[4:])
    assert client.read(3) == first[4:]
    assert ws.read_frame(client) == (ws.PONG, b"?")
    server.send(ws.frame(ws.CONTINUATION, "last", mask=None))
    assert ws.read_frame(client) == (ws.CONTINUATION, b"last")
    assert ws.read_frame(client) == (ws.TEXT, b"pong")


def test_a_reaped_client_and_its_upstream_get_the_reason(gateway, backend):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address, timeouts={"heartbeat": "900ms"}))
    client, server = open_relayed(gw, upstream)
    assert ws.read_frame(client)[0] == ws.PING
    goodbye = (ws.CLOSE, close_payload(1001, "heartbeat_timeout"))
    assert next_but_pings(client) == goodbye
    assert client.age() >= 0.9
    assert ws.read_frame(server) == goodbye
    assert client.read_to_end() == server.read_to_end() == b""


def test_shutdown_sends_1001(gateway):
    gw = gateway({"listeners": [SERVED]})
    client = open_served(gw)
    gw.signal(signal.SIGTERM)
    assert ws.read_frame(client) == (ws.CLOSE, close_payload(1001, "shutdown"))
    client.close()
    assert gw.wait() == 0


def test_a_relayed_close_is_the_last_frame_after_earlier_replies(gateway, backend):
    upstream = backend(None)
    gw = gateway(relay_to(upstream.address))
    client, server = open_relayed(gw, upstream)
    close = close_payload(1000)
    client.send(ws.frame(ws.TEXT, "a") + ws.frame(ws.CLOSE, close) + ws.frame(ws.PING))
    assert [ws.read_frame(server), ws.read_frame(server)] == [(ws.TEXT, b"a"), (ws.CLOSE, close)]
    replies = ws.frame(ws.TEXT, "a", mask=None) + ws.frame(ws.CLOSE, close, mask=None)
    server.send(replies)
    server.close()
    assert client.read_to_end() == replies
    assert client.ending == "eof"


def test_the_server_answers_a_close_and_ends_the_connection(gateway):
    gw = gateway({"listeners": [{**SERVED, "timeouts": {"linger": "10m"}}]})
    client = open_served(gw)
    close = close_payload(3000, "bye")
    late = ws.frame(ws.PING) + ws.frame(ws.TEXT, "late") + ws.frame(ws.CLOSE)
    client.send(ws.frame(ws.TEXT, "a") + ws.frame(ws.CLOSE, close) + late)
    replies = ws.frame(ws.TEXT, "a", mask=None) + ws.frame(ws.CLOSE, close, mask=None)
    assert client.read_to_end() == replies
    assert client.ending == "eof"


def test_a_bad_frame_closes_only_its_connection_after_the_echo_before_it(gateway):
    gw = gateway({"listeners": [{**SERVED, "limits": {"max_message": "1KiB"}}]})
    bystander = open_served(gw)
    part = b"x" * 1000
    faults = [
        (ws.frame(ws.TEXT, "a", mask=None), 1002),
        (ws.frame(3), 1002),
        (ws.frame(ws.CONTINUATION, "a"), 1002),
        (ws.frame(ws.CLOSE, close_payload(1005)), 1002),
        (ws.frame(ws.TEXT, b"\xed\xa0\x80", fin=False), 1007),
        (b"\x82\xff\x7f" + b"\xff" * 11, 1009),
        (ws.frame(ws.BINARY, part, fin=False) + ws.frame(ws.CONTINUATION, part), 1009),
    ]
    for fault, code in faults:
        with open_served(gw) as client:
            client.send(ws.frame(ws.TEXT, "ok") + fault + ws.frame(ws.PING))
            assert ws.read_frame(client) == (ws.TEXT, b"ok")
            assert ws.read_frame(client) == (ws.CLOSE, close_payload(code, "protocol_error"))
            assert client.read_to_end() == b""
    gw.wait_events(len(faults), "close", reason="protocol_error")
    bystander.send(ws.frame(ws.BINARY, b"x" * 1024))
    assert ws.read_frame(bystander) == (ws.BINARY, b"x" * 1024)


def test_a_message_of_the_default_limit_is_echoed(gateway):
    client = open_served(gateway({"listeners": [SERVED]}))
    body = b"*" * (16 << 20)
    client.send(ws.frame(ws.TEXT, body, mask=bytes(4)))
    assert next_but_pings(client) == (ws.TEXT, body)


def test_messages_become_events_under_the_name_in_the_query(gateway):
    identity = {"from": "query", "name": "id", "trust_client": True}
    gw = gateway({"listeners": [{**SERVED, "messages": "event", "identity": identity}]})
    client = gw.connect()
    frames = ws.frame(ws.TEXT, "hé", fin=False) + ws.frame(ws.CONTINUATION, "!")
    for byte in ws.request("/?id=a%20b") + frames + ws.frame(ws.BINARY, b"\xff"):
        client.send(bytes([byte]))
        time.sleep(0.001)
    text, binary = gw.wait_events(2, "message", identity="a b")
    assert (text["text"], binary["base64"]) == ("hé!", "/w==")
