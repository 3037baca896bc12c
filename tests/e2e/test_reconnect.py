"""A client stays while its upstream is replaced."""

import contextlib
import time

import pytest
from harness import free_port, run_cli, wait_until, websocket
from harness.deploys import drain, holding, resume, upstreams
from harness.scenes import PING_PONG, is_echoed, send_until_blocked
from harness.websocket import CLOSE, PING, PONG, TEXT, frame, read_frame


@pytest.fixture
def pair(backend):
    return backend(None), backend(None)


def accept_session(upstream):
    """The next connection that sends anything, which a probe does not."""
    while not (peer := upstream.accept()).stays_quiet(30) and not peer.received:
        pass
    return peer


def open_websocket(gw, upstream, own, request=None, answer=None):
    client = own(gw.connect())
    client.send(websocket.request("/chat?token=secret", request))
    served = accept_session(upstream)
    websocket.accept(served, answer)
    client.read_until(b"\r\n\r\n")
    return client, served


def open_line(gw, upstream, own, first="hello"):
    client = own(gw.connect())
    client.send_line(first)
    served = accept_session(upstream)
    assert served.read_line() == first
    return client, served


@pytest.mark.parametrize("forward", [False, True])
def test_a_held_client_is_answered_and_loses_nothing(succession, backend, own, forward):
    old = backend(port=free_port())
    named = {"from": "first_frame", "prefix": "ID ", "trust_client": True}
    keys = {"identity": named, "heartbeat": {**PING_PONG, "forward": forward}}
    gw = succession.next(holding("line", old, reconnect={"replay": 1, "swallow": 1}, **keys))
    client = own(gw.connect())
    assert is_echoed(client, "ID meter") and is_echoed(client)
    old.close()
    gw.wait_metric("idlegate_held_sessions")
    client.send("one\nPING\ntw")
    assert client.read_line() == "PONG"
    assert gw.admin("GET", "/sessions").json["sessions"][0]["held"]
    assert gw.admin("POST", "/reload").status == 200
    gw = succession.replace()
    client.send("o\n")

    new = backend(port=old.port)
    assert [client.read_line() for _ in range(2)] == ["one", "two"]
    assert new.received == b"ID meter\none\ntwo\n"
    event = gw.wait_event("reconnect", identity="meter", reason="upstream_closed", clean=True)
    assert event["from"] == event["to"] == old.address and event["held_ms"] > 0
    assert not succession.events("offline") and gw.metric("idlegate_held_sessions") == 0


def test_a_planned_move_waits_for_the_reply_and_replays_the_upgrade(gateway, pair, own):
    gw = gateway(holding("websocket", list(pair), balance="first", proxy_protocol={"send": "v1"}))
    offers = {"Sec-WebSocket-Protocol": "a, b", "Sec-WebSocket-Extensions": "permessage-deflate"}
    forged = {"X-Idlegate-Resumed": "somebody"}
    client, old = open_websocket(gw, pair[0], own, offers | forged, {"Sec-WebSocket-Protocol": "b"})
    assert b"Extensions" not in old.received and b"Resumed" not in old.received
    client.send(frame(TEXT, "request"))
    assert read_frame(old) == (TEXT, b"request")
    drain(gw, pair[0])
    assert old.stays_quiet(0.3)
    old.send(frame(TEXT, "reply", mask=None))
    assert read_frame(old)[0] == CLOSE
    client.send(frame(TEXT, "held") + frame(PING, "p"))
    assert [read_frame(client) for _ in range(2)] == [(TEXT, b"reply"), (PONG, b"p")]
    old.send(frame(TEXT, "last", mask=None) + frame(CLOSE, b"\x03\xe8", mask=None))

    new = pair[1].accept()
    head = websocket.accept(new)
    assert head.splitlines()[:2] == old.received.decode("latin-1").splitlines()[:2]
    assert f"X-Idlegate-Resumed: {gw.wait_event('open')['session']}\r\n" in head
    assert "Sec-WebSocket-Protocol: b, a\r\n" in head
    assert read_frame(new) == (TEXT, b"held")
    new.send(frame(TEXT, "first", mask=None))
    assert [read_frame(client)[1] for _ in range(2)] == [b"last", b"first"]
    gw.wait_event("reconnect", reason="upstream_drained", to=pair[1].address, clean=True)
    assert "secret" not in gw.log


def test_a_reload_moves_sessions_off_a_removed_upstream_once_another_works(gateway, backend, own):
    old, port = backend(), free_port()
    gw = gateway(holding("line", old))
    client = own(gw.connect())
    assert is_echoed(client)
    gw.write_config(holding("line", f"127.0.0.1:{port}"))
    assert gw.admin("POST", "/reload").status == 200
    new = backend(port=port)
    gw.wait_event("reconnect", to=new.address, clean=True)
    assert is_echoed(client, "again") and new.received == b"again\n"


def test_the_only_backend_is_deployed_behind_a_drain(gateway, backend, own):
    only = backend()
    gw = gateway(holding("line", only))
    client = own(gw.connect())
    assert is_echoed(client)
    assert run_cli("drain", "--upstream", only.address, "--admin", gw.admin_address).returncode == 0
    client.send_line("meanwhile")
    assert client.stays_quiet(0.3)
    resume(gw, only)
    assert client.read_line() == "meanwhile"


@pytest.mark.parametrize("code, stays", [(1001, True), (1012, True), (1000, False), (4003, False)])
def test_only_a_close_for_a_restart_is_kept_from_the_client(gateway, pair, own, code, stays):
    gw = gateway(holding("websocket", pair[0]))
    client, old = open_websocket(gw, pair[0], own)
    old.send(frame(CLOSE, code.to_bytes(2, "big"), mask=None))
    if stays:
        websocket.accept(accept_session(pair[0]))
        gw.wait_event("reconnect")
        assert client.stays_quiet(0.1)
    else:
        assert read_frame(client) == (CLOSE, code.to_bytes(2, "big"))


def test_a_refused_replay_closes_the_client_and_a_failed_one_is_tried_again(gateway, pair, own):
    gw = gateway(holding("websocket", pair[0]))
    client, old = open_websocket(gw, pair[0], own)
    old.close()
    for status in 503, 401:
        while b"Upgrade" not in (served := accept_session(pair[0])).read_until(b"\r\n\r\n"):
            served.close()
        served.send(f"HTTP/1.1 {status} No\r\n\r\n")
    assert read_frame(client) == (CLOSE, b"\x03\xf0denied")
    gw.wait_event("close", reason="denied")


def test_a_backend_that_bans_a_client_gets_rid_of_it(gateway, backend, own):
    banned = set()

    def script(peer):
        name = peer.read_line()
        peer.send_line("BANNED" if name in banned else "WELCOME")
        while name not in banned:
            if peer.read_line() == "spam":
                banned.add(name)

    upstream = backend(script)
    gw = gateway(holding("line", upstream, reconnect={"replay": 1, "swallow": 1}))
    bystander, spammer = own(gw.connect()), own(gw.connect())
    bystander.send_line("ann")
    spammer.send_line("bob")
    assert bystander.read_line() == spammer.read_line() == "WELCOME"
    spammer.send_line("spam")
    assert spammer.read_to_end() == b"BANNED\n"
    assert upstream.received.count(b"bob\n") == 2
    assert [event["address"] for event in gw.wait_events(1, "close")] == [spammer.address]


def test_a_backend_that_crashes_on_every_start_causes_no_loop(gateway, backend, own):
    upstream = backend(port=free_port())
    gw = gateway(holding("line", upstream, reconnect={"within": "3s", "replay": 1, "swallow": 1}))
    assert all(is_echoed(own(gw.connect())) for _ in range(10))
    logins, started = 0, time.monotonic()
    while len(gw.events("close")) < 10:
        assert time.monotonic() < started + 60
        upstream.close()
        logins += upstream.received.count(b"hello")
        time.sleep(0.2)
        upstream = backend(lambda peer: peer.read_line(), port=upstream.port)
        time.sleep(0.2)
    assert logins <= 10 * 8


def test_after_within_clients_close_apart_and_one_with_frames_is_reset(gateway, backend, own):
    upstream = backend()
    gw = gateway(holding("line", upstream, reconnect={"within": "2s"}))
    clients = [own(gw.connect()) for _ in range(10)]
    assert all(map(is_echoed, clients))
    lost = time.monotonic()
    upstream.close()
    gw.wait_metric("idlegate_held_sessions", 10)
    clients[0].send_line("held")
    gw.wait_event("close")
    assert time.monotonic() - lost >= 2
    assert [client.read_to_end() or client.ending for client in clients] == ["reset"] + ["eof"] * 9
    gw.wait_events(10, "close", reason="upstream_unreachable")
    assert time.monotonic() - lost >= 2.7


def test_a_client_that_is_left_with_half_a_frame_is_reset(gateway, pair, own):
    gw = gateway(holding("line", pair[0]))
    client, served = open_line(gw, pair[0], own)
    served.send("half a li")
    served.close()
    assert (client.read_to_end(), client.ending) == (b"half a li", "reset")


@pytest.mark.parametrize("leave", ["half_close", "reset"])
def test_the_frames_of_a_client_that_leaves_while_held_arrive(gateway, backend, own, leave):
    old = backend(port=free_port())
    gw = gateway(holding("line", old, identity={"from": "first_frame", "trust_client": True}))
    client, idle = own(gw.connect()), own(gw.connect())
    assert is_echoed(client, "ann") and is_echoed(idle, "bob")
    old.close()
    gw.wait_metric("idlegate_held_sessions", 2)
    client.send("last words\nPING\n")
    assert client.read_line() == "PONG"
    getattr(client, leave)()
    idle.close()
    gw.wait_events(2, "offline")
    gw.wait_event("close", identity="bob", reason="client_closed")
    new = backend(port=old.port)
    gw.wait_event(
        "close", identity="ann", reason=gw.wait_event("offline", identity="ann")["reason"]
    )
    wait_until(lambda: new.received == b"last words\n", "the held frame")


@pytest.mark.parametrize("secure", [False, True])
def test_what_a_dead_upstream_never_acknowledged_goes_to_the_next(
    gateway, backend, certs, own, secure
):
    tls = {"tls": certs.server_context()} if secure else {}
    old, new = backend(None, receive_buffer=4096, **tls), backend(None, **tls)
    keys = {"upstream_tls": {"ca": certs.ca}} if secure else {}
    gw = gateway(holding("line", [old, new], balance="first", **keys))
    client, served = open_line(gw, old, own)
    lines = [f"{number:099}" for number in range(3000)]
    client.send("".join(line + "\n" for line in lines))
    gw.wait_metric("idlegate_bytes_total", 60_000, direction="in")
    old.stop_listening()
    served.close()
    rest = new.accept()
    first = int(rest.read_line())
    # The old one's host took what its small buffer holds.
    assert 0 < first < 200
    assert [rest.read_line() for _ in lines[first + 1 :]] == lines[first + 1 :]  # noqa: E203
    gw.wait_event("reconnect", reason="upstream_reset", clean=False)


@pytest.mark.own_network
def test_frames_for_a_host_that_has_vanished_go_to_the_next(network, gateway, backend, own):
    cables = network()
    old, new = backend(), backend()
    gw = gateway(holding("line", [old, new], {"write": "1s"}, balance="first"))
    client = own(gw.connect())
    assert is_echoed(client)
    cables.cut_off(old.address)
    client.send("one\ntwo\n")
    assert [client.read_line() for _ in range(2)] == ["one", "two"]
    gw.wait_event("reconnect", reason="upstream_stalled")


def test_a_greedy_held_client_is_not_read_past_the_buffer(gateway, backend, own):
    old = backend(port=free_port())
    gw = gateway(holding("line", old))
    client = own(gw.connect())
    assert is_echoed(client)
    old.close()
    gw.wait_metric("idlegate_held_sessions")
    with contextlib.suppress(TimeoutError):
        send_until_blocked(client, b"x" * 99 + b"\n")
    assert 64 << 10 <= gw.metric("idlegate_buffered_bytes") <= 80 << 10


def test_openings_count_towards_max_buffered_and_take_half_at_most(gateway, backend, own):
    upstream = backend()
    gw = gateway({**holding("line", upstream, reconnect={"replay": 1}), "max_buffered": "1MiB"})
    assert all(is_echoed(own(gw.connect()), "x" * 100_000) for _ in range(8))
    gw.wait_log("kept openings take half of max_buffered")
    assert 500_000 <= gw.metric("idlegate_buffered_bytes") <= 512 << 10
    assert upstreams(gw)[upstream.address]["sessions"] == 8


@pytest.mark.parametrize("protocol", ["raw", "mqtt"])
def test_a_protocol_that_cannot_reconnect_says_why(tmp_path, protocol):
    path = tmp_path / "server.yaml"
    path.write_text(
        f"listeners: [{{listen: 'a:1', protocol: {protocol}, upstream: 'b:1', reconnect: true}}]"
    )
    assert (
        f"reconnect: cannot work with protocol: {protocol}, since"
        in run_cli("check", "-c", path).stderr
    )
