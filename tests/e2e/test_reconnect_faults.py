"""`reconnect` where the next upstream is sick, or a reload or a peer gets in the way."""

import contextlib
import shutil
import time

import pytest
from harness import free_port, wait_until, websocket
from harness.backends import echo
from harness.certificates import Authority
from harness.deploys import drain, holding, upstreams, wait_state
from harness.scenes import is_echoed

LOGIN = {"replay": 1, "swallow": 1}


def reload(gw, config):
    gw.write_config(config)
    assert gw.admin("POST", "/reload").status == 200


def fails_on(*words):
    """A WebSocket server that answers 500 to a request that has all of these words."""

    def script(peer):
        request = peer.read_until(b"\r\n\r\n")
        if all(word in request for word in words):
            return peer.send("HTTP/1.1 500 Oops\r\n\r\n")
        if b"Upgrade" not in request:
            return peer.send("HTTP/1.1 200 OK\r\n\r\n")
        peer.send(websocket.response(request.decode()))
        peer.read_to_end()

    return script


def test_a_few_replays_that_fail_do_not_hold_up_the_rest(gateway, backend, own):
    old = backend(fails_on(b"/bad", b"Resumed"), port=free_port())
    gw = gateway(holding("websocket", old, reconnect={"within": "10s", "rate": "200/s"}))
    for index in range(100):
        websocket.upgrade(own(gw.connect()), "/good" if index % 5 else "/bad")
    old.close()
    gw.wait_metric("idlegate_held_sessions", 100)
    backend(fails_on(b"/bad", b"Resumed"), port=old.port)
    gw.wait_events(80, "reconnect")
    assert not gw.events("close")


def test_held_clients_follow_new_ones_to_an_upstream_that_fails_its_check(gateway, backend, own):
    only = backend(fails_on(b"/health"))
    gw = gateway(holding("websocket", only, health={"interval": "100ms", "path": "/health"}))
    wait_state(gw, only, "down")
    websocket.upgrade(own(gw.connect()), "/first")
    next(peer for peer in only.peers if b"/first" in peer.received).half_close()
    gw.wait_event("reconnect")


def test_a_redial_trusts_what_the_latest_reload_does(gateway, backend, own, tmp_path):
    first, second = Authority(tmp_path / "first"), Authority(tmp_path / "second")
    trusted = shutil.copy(first.ca, tmp_path / "trusted.pem")
    old = backend(port=free_port(), tls=first.server_context())
    gw = gateway(holding("line", old, upstream_tls={"ca": str(trusted)}))
    client = own(gw.connect())
    assert is_echoed(client)
    shutil.copy(second.ca, trusted)
    assert gw.admin("POST", "/reload").status == 200
    old.close()
    backend(port=old.port, tls=second.server_context())
    gw.wait_event("reconnect")
    assert is_echoed(client, "again")


@pytest.mark.parametrize("script", [None, fails_on()], ids=["hangs", "fails"])
def test_a_reload_to_a_sick_upstream_leaves_sessions_where_they_are(gateway, backend, own, script):
    well, sick = backend(fails_on(b"/bad")), backend(script)
    gw = gateway(holding("websocket", well))
    websocket.upgrade(own(gw.connect()))
    reload(gw, {**holding("websocket", sick, {"connect": "1s"}), "drain": "0s"})
    wait_state(gw, sick, "down")
    assert upstreams(gw)[well.address]["sessions"] == 1 and len(well.peers) == 1
    assert gw.metric("idlegate_held_sessions") == 0


def test_an_upstream_that_closes_on_every_login_is_passed_over(gateway, backend, own):
    old, sick, well = backend(), backend(lambda peer: peer.read_line()), backend()
    gw = gateway(holding("line", [old, sick, well], reconnect=LOGIN, balance="first"))
    clients = [own(gw.connect()) for _ in range(10)]
    assert all(map(is_echoed, clients))
    drain(gw, old)
    gw.wait_events(10, "reconnect", to=well.address)
    assert sick.peers and not gw.events("close")


def test_clients_outlast_a_port_proxy_with_nothing_behind_it(gateway, backend, own):
    behind = [echo]
    proxy = backend(lambda peer: behind[0](peer))
    gw = gateway(holding("line", proxy, reconnect=LOGIN))
    clients = [own(gw.connect()) for _ in range(10)]
    assert all(map(is_echoed, clients))
    behind[0] = lambda peer: peer.read_line()
    for peer in list(proxy.peers):
        peer.half_close()
    wait_until(lambda: proxy.received.count(b"hello") >= 10 * 5, "four more logins of each")
    behind[0] = echo
    assert all(is_echoed(client, "again") for client in clients)


def test_a_reload_of_within_reaches_a_client_that_is_held(gateway, backend, own):
    old = backend()
    gw = gateway(holding("line", old, reconnect={"within": "1h"}))
    assert is_echoed(own(gw.connect()))
    old.close()
    gw.wait_metric("idlegate_held_sessions")
    reload(gw, holding("line", old, reconnect={"within": "1s"}))
    gw.wait_event("close", reason="upstream_unreachable")


def test_a_login_that_is_finished_while_held_arrives_after_its_client_left(gateway, backend, own):
    old = backend(port=free_port())
    gw = gateway(holding("line", old, reconnect={"replay": 2}))
    client = own(gw.connect())
    assert is_echoed(client, "user")
    old.close()
    gw.wait_metric("idlegate_held_sessions")
    client.send_line("password")
    client.half_close()
    assert client.stays_quiet(0.2)
    new = backend(port=old.port)
    wait_until(lambda: new.received == b"user\npassword\n", "the whole login")


def test_an_unfinished_line_moves_whole_and_ends_no_line_on_the_old_upstream(gateway, backend, own):
    old, new = backend(None), backend()
    gw = gateway(holding("line", [old, new], balance="first"))
    client = own(gw.connect())
    client.send("unfin")
    served = old.accept()
    drain(gw, old)
    wait_until(lambda: gw.events("reconnect"), "the move", 30)
    assert (served.read_to_end(), served.ending) == (b"unfin", "reset")
    client.send("ished\n")
    assert client.read_line() == "unfinished"


def stream_on(peer):
    with contextlib.suppress(OSError):
        for _ in range(100_000):
            peer.send(b"t" * 999 + b"\n")


def test_an_upstream_that_streams_on_to_a_slow_reader_is_left(gateway, backend, own):
    old, new = backend(stream_on), backend()
    gw = gateway(holding("line", [old, new], reconnect={"within": "1s"}, balance="first"))
    client = own(gw.connect(receive_buffer=32768))
    client.read_some()
    drain(gw, old)
    until = time.monotonic() + 40
    while not gw.events("reconnect"):
        assert time.monotonic() < until and client.read_some()
        time.sleep(0.02)


def test_a_half_closed_session_does_not_keep_a_drain_from_ending(gateway, backend, own):
    only = backend(None)
    gw = gateway(holding("line", only, {"half_close": "1h"}))
    client = own(gw.connect())
    client.send_line("request")
    client.half_close()
    assert only.accept().read_to_end() == b"request\n"
    drain(gw, only)
    wait_until(lambda: gw.events("close", reason="upstream_drained"), "the close", 30)
