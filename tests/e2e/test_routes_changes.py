"""Routes through reloads, takeovers and the loss of their upstreams."""

import shutil
import time

import pytest
from harness import wait_until, websocket
from harness.routes import (
    ask,
    echoes_line,
    echoes_message,
    lines,
    outcome,
    reload,
    routed,
    status_of,
    tls_client,
    upgrades,
    web,
)


def upstream_states(g):
    listed = g.admin("GET", "/upstreams").json["upstreams"]
    return {(it.get("route"), it["address"]): (it["state"], it["sessions"]) for it in listed}


def joined(g, path, **options):
    client = g.connect(**options)
    assert ask(client, path) == 101
    return client


def test_a_reload_adds_removes_renames_and_reorders_routes(gateway, backend, own):
    upstream = backend(upgrades)
    by_host, by_path = web("by-host", host="a.test"), web("by-path", path="/a")
    g = gateway(routed(by_host, by_path, web("old", path="/b", upstream=upstream.address)))
    stayer, orphan = own(joined(g, "/a")), own(joined(g, "/b"))
    assert (outcome(g, "/a", "a.test"), outcome(g, "/c")) == ("by-host", 404)

    renamed = web("new", path="/b", upstream=upstream.address)
    reload(g, routed(by_path, by_host, renamed, web("added", path="/c")))
    assert echoes_message(stayer) and echoes_message(orphan)
    assert upstream_states(g) == {
        ("new", upstream.address): ("up", 0),
        ("old", upstream.address): ("removed", 1),
    }
    assert g.metric("idlegate_sessions", route="old") == 1
    assert g.metric("idlegate_sessions", route="by-path") == 1
    assert [outcome(g, "/a", "a.test"), outcome(g, "/b"), outcome(g, "/c")] == [
        "by-path",
        "new",
        "added",
    ]

    orphan.close()
    g.wait_event("close", route="old")
    wait_until(lambda: not any('route="old"' in key for key in g.metrics()))


def test_a_session_is_retimed_by_the_route_of_its_name(gateway, own):
    g = gateway(routed(web("a", path="/a"), web("b", path="/b"), web("gone", path="/c")))
    a, b, c = (own(joined(g, path)) for path in ("/a", "/b", "/c"))
    reload(g, routed(web("b", path="/a", timeouts={"idle": "200ms"}), web("a", path="/b")))
    assert g.wait_event("close", reason="idle_timeout")["address"] == b.address
    assert echoes_message(a) and echoes_message(c)


def test_a_listener_gains_routes_and_loses_them(gateway, own):
    plain = {"listeners": [web("port")]}
    g = gateway(plain)
    first = own(joined(g, "/"))
    reload(g, routed(web("chat", path="/chat")))
    second, undecided = own(joined(g, "/chat")), own(g.connect())
    assert outcome(g, "/") == 404
    g.wait_metric("idlegate_accepted_total", 4)
    reload(g, plain)
    assert ask(undecided, "/chat") == 101
    assert all(map(echoes_message, [first, second, undecided]))
    assert outcome(g, "/") is None


def test_a_request_that_ends_after_a_reload_meets_the_new_routes(gateway, own):
    g = gateway(routed(web("all"), timeouts={"handshake": "5m"}))
    client, request = own(g.connect()), websocket.request("/a")
    client.send(request[:-2])
    g.wait_metric("idlegate_buffered_bytes")
    reload(g, routed(web("only-b", path="/b"), timeouts={"handshake": "5m"}))
    client.send(request[-2:])
    assert status_of(client) == 404


def test_a_routes_sessions_move_when_their_upstream_drains_or_dies(gateway, backend, own):
    first, second, third = backend(upgrades), backend(upgrades), backend(upgrades)
    pool = {"upstream": [it.address for it in (first, second, third)], "balance": "first"}
    g = gateway(routed(web("moves", path="/m", reconnect=True, **pool), web("closes", **pool)))
    mover, other = own(joined(g, "/m")), own(joined(g, "/"))

    drained = g.admin("POST", f"/upstreams/{first.address}/drain", {"over": "100ms"})
    assert drained.json["sessions"] == 2
    g.wait_event("reconnect", route="moves", to=second.address)
    g.wait_event("close", route="closes", reason="upstream_drained", address=other.address)
    assert echoes_message(mover)
    second.close()
    g.wait_event("reconnect", route="moves", to=third.address)
    assert echoes_message(mover)
    assert g.metric("idlegate_reconnects_total", route="moves") == 2


def test_a_drain_is_spread_over_the_sessions_of_all_routes(gateway, backend, own):
    upstream = backend(upgrades)
    g = gateway(routed(*(web(f"r{n}", path=f"/{n}", upstream=upstream.address) for n in range(20))))
    for number in range(20):
        own(joined(g, f"/{number}"))
    started = time.monotonic()
    g.admin("POST", f"/upstreams/{upstream.address}/drain", {"over": "1s"})
    g.wait_events(20, "close", reason="upstream_drained")
    assert time.monotonic() - started >= 0.7


def test_routes_take_up_a_changed_authority_for_their_upstreams(gateway, backend, certs, tmp_path):
    authority = tmp_path / "ca.pem"
    shutil.copy(certs.issue("another").certificate, authority)
    upstream = backend(upgrades, tls=certs.server_context())
    secured = {"upstream": upstream.address, "upstream_tls": {"ca": authority}}
    g = gateway(routed(web("a", path="/a", **secured), web("b", path="/b", **secured)))
    shutil.copy(certs.ca, authority)
    g.wait_log("port/a: upstream_tls: took up the changed files")
    assert (outcome(g, "/a"), outcome(g, "/b")) == ("a", "b")
    assert g.metric("idlegate_certificate_expiry_seconds", route="b") > 0


@pytest.mark.parametrize("secure", [False, True])
def test_a_takeover_keeps_routes_and_unfinished_requests(succession, backend, certs, own, secure):
    spare, upstream = backend(upgrades), backend(upgrades)
    tls = {"tls": {**certs.server._asdict(), "client_ca": certs.ca}} if secure else {}
    context = tls_client(certs, pair=certs.issue("meter-7")) if secure else None
    named = {"identity": {"from": "certificate"}} if secure else {}
    pool = {"upstream": [spare.address, upstream.address], "reconnect": True}
    routes = [web("chat", path="/chat", **pool), web("late", host="late.test", **named)]
    keys = {"timeouts": {"handshake": "5m"}, **tls}
    old = succession.next(routed(*routes, lines("gone"), **keys))
    old.admin("POST", f"/upstreams/{spare.address}/drain")
    chatter, device = own(joined(old, "/chat", tls=context)), own(old.connect(tls=context))
    assert echoes_line(device)
    request = websocket.request("/", {"Host": "late.test"})
    silent, halfway, astray = (
        own(old.connect(tls=context, server_name="late.test")) for _ in range(3)
    )
    halfway.send(request[:30])
    old.wait_metric("idlegate_accepted_total", 5)
    old.wait_metric("idlegate_buffered_bytes", 30)

    succession.replace(routed(*routes, **keys))
    new = succession.replace()
    assert echoes_message(chatter) and echoes_line(device)
    assert upstream_states(new) == {
        ("chat", spare.address): ("draining", 0),
        ("chat", upstream.address): ("up", 1),
    }
    assert [new.metric("idlegate_sessions", route=name) for name in ("chat", "gone")] == [1, 1]
    halfway.send(request[30:])
    silent.send(request)
    assert status_of(halfway) == status_of(silent) == 101
    new.wait_events(2, "open", route="late", **({"identity": "meter-7"} if secure else {}))
    assert ask(astray, "/", "other.test") == (421 if secure else 404)

    new.admin("POST", f"/upstreams/{spare.address}/resume")
    upstream.close()
    new.wait_event("reconnect", route="chat", to=spare.address)
    assert echoes_message(chatter)
    succession.finish()


def test_a_client_with_no_route_yet_is_served_by_a_successor_without_routes(succession, own):
    old = succession.next(routed(web("chat", path="/chat"), timeouts={"handshake": "5m"}))
    client, request = own(old.connect()), websocket.request("/other")
    client.send(request[:30])
    old.wait_metric("idlegate_buffered_bytes")
    succession.replace({"listeners": [web("port")]})
    client.send(request[30:])
    assert status_of(client) == 101


def test_routes_take_over_from_release_0_1(succession, backend, released, own):
    upstream = backend(upgrades)
    plain = {"listeners": [web("port", upstream=upstream.address)]}
    client = own(joined(succession.next(plain, binary=released), "/"))
    new = succession.replace(routed(web("chat", path="/chat", upstream=upstream.address)))
    assert echoes_message(client)
    assert (outcome(new, "/chat"), outcome(new, "/")) == ("chat", 404)
    assert new.metrics()['idlegate_sessions{listener="port"}'] == 1
