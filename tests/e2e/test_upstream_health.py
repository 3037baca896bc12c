"""A sick upstream costs no client its session, and its state is true."""

import ssl
import time

import harness
import pytest
from harness import free_port, mqtt, run_cli, wait_until, websocket
from harness.deploys import drain, resume, upstreams, wait_state
from harness.scenes import is_echoed, serving


def welcomes(peer):
    websocket.accept(peer)
    peer.read_to_end()


def answers(status):
    def script(peer):
        peer.read_until(b"\r\n\r\n")
        peer.send(f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\n\r\n")

    return script


SICKNESSES = {
    "it answered 503": answers(503),
    "it closed before it answered": lambda peer: None,
    "no answer within timeouts.upstream": harness.record,
}


@pytest.mark.parametrize("cause", SICKNESSES)
def test_every_client_is_served_beside_a_sick_upstream(gateway, backend, own, cause):
    sick, well = backend(SICKNESSES[cause]), backend(welcomes)
    gw = gateway(serving("websocket", [sick, well], {"upstream": "2s"}))
    started = time.monotonic()
    for _ in range(100):
        assert " 101 " in websocket.upgrade(own(gw.connect()))
    gw.wait_log(f"upstream {sick.address} has failed: {cause}")
    assert upstreams(gw)[sick.address]["cause"] == cause
    assert upstreams(gw)[well.address]["sessions"] == 100
    # It is tried once for each back-off, of which there are at most four a second.
    tried = sum(b"Upgrade" in peer.received for peer in sick.peers)
    assert tried <= 1 + 4 * (time.monotonic() - started)


def test_a_refusal_reaches_the_client_and_so_does_the_last_upstreams_failure(gateway, backend, own):
    refusing, well = backend(answers(403)), backend(welcomes)
    gw = gateway(serving("websocket", [refusing, well], balance="first"))
    assert " 403 " in websocket.upgrade(own(gw.connect()))
    assert upstreams(gw)[refusing.address]["state"] == "up"
    gw = gateway(
        serving("websocket", [backend(answers(503)), backend(answers(500))], balance="first")
    )
    assert " 500 " in websocket.upgrade(own(gw.connect()))


def test_an_unavailable_broker_is_passed_over(gateway, backend, mosquitto, own):
    unavailable = backend(lambda peer: (mqtt.read_packet(peer), peer.send(b"\x20\x02\x00\x03")))
    gw = gateway(serving("mqtt", [unavailable, mosquitto()]))
    client = own(gw.connect())
    client.send(mqtt.connect("meter"))
    assert client.read(4) == mqtt.connack()


def test_the_next_upstream_gets_the_proxy_header_too(gateway, backend, own):
    well = backend(None)
    sending = {"proxy_protocol": {"send": "v1"}, "balance": "first"}
    gw = gateway(serving("websocket", [backend(answers(503)), well], **sending))
    client = own(gw.connect())
    client.send(websocket.request())
    assert well.accept().read_line().endswith(f" {client.sock.getsockname()[1]} {gw.port()}")


def test_an_upstream_that_refuses_our_certificate_is_set_aside(
    gateway, backend, certs, own, tmp_path
):
    strict = certs.server_context()
    strict.verify_mode = ssl.CERT_REQUIRED
    strict.load_verify_locations(harness.Authority(tmp_path / "other").ca)
    refusing = backend(lambda peer: (peer.sock.do_handshake(), peer.read_to_end()), tls=strict)
    tls = {"ca": certs.ca, **certs.issue("gateway")._asdict()}
    gw = gateway(serving("raw", refusing, upstream_tls=tls))
    own(gw.connect()).send("hello")
    gw.wait_log(f"upstream {refusing.address} has failed: TLS .* unknown ca")


def test_counts_survive_a_reload_and_a_removed_upstream_is_shown_until_empty(gateway, backend, own):
    a, b, c = backend(), backend(), backend()
    gw = gateway(serving("raw", [a, b]))

    def join(count):
        clients = [own(gw.connect()) for _ in range(count)]
        assert all(map(is_echoed, clients))
        return clients

    def reload(pool):
        gw.write_config(serving("raw", pool))
        assert gw.admin("POST", "/reload").status == 200

    earlier = join(100)
    reload([a, b, c])
    join(48)
    assert [upstreams(gw)[each.address]["sessions"] for each in (a, b, c)] == [50, 50, 48]

    reload([b, c])
    assert upstreams(gw)[a.address]["state"] == "removed"
    assert gw.metric("idlegate_upstream_connections", upstream=a.address) == 50
    assert all(map(is_echoed, earlier))
    for client in earlier:
        client.close()
    wait_until(lambda: a.address not in upstreams(gw), "the empty upstream to go")


def test_a_death_and_a_return_are_seen_with_no_new_client(gateway, backend, own):
    first = backend(port=free_port())
    gw = gateway(serving("raw", first))
    assert all(is_echoed(own(gw.connect())) for _ in range(4))
    first.close()
    assert wait_state(gw, first, "down")["cause"] == "Connection refused"
    second = backend(port=first.port)
    wait_state(gw, second, "up")
    assert gw.logged("is down: Connection refused") and gw.wait_log("is up again")


def test_a_sick_upstream_is_up_once_it_stops_failing_plain_requests(gateway, backend, own):
    status = [503]
    sick = backend(lambda peer: answers(status[0])(peer))
    gw = gateway(serving("websocket", sick))
    assert " 503 " in websocket.upgrade(own(gw.connect()))
    wait_until(lambda: len(sick.peers) >= 3, "two probes")
    assert upstreams(gw)[sick.address]["state"] == "down"
    status[0] = 426
    wait_state(gw, sick, "up")


@pytest.mark.parametrize("secure", [False, True])
def test_an_active_check_takes_an_upstream_out_and_back(gateway, backend, certs, own, secure):
    status = [200]

    def script(peer):
        if peer.read_line() == "GET /up HTTP/1.1":
            return answers(status[0])(peer)
        peer.send_line("checked")

    tls = {"tls": certs.server_context()} if secure else {}
    checked = backend(script, **tls)
    spare = backend(lambda peer: peer.read_line() and peer.send("HTTP/1.1 200 OK\n"), **tls)
    keys = {"upstream_tls": {"ca": certs.ca}} if secure else {}
    health = {"interval": "50ms", "path": "/up"}
    gw = gateway(serving("raw", [checked, spare], balance="first", health=health, **keys))
    status[0] = 503
    assert wait_state(gw, checked, "down")["cause"] == "it answered 503 to GET /up"
    assert not is_echoed(own(gw.connect()), "checked")
    status[0] = 204
    wait_state(gw, checked, "up")
    assert is_echoed(own(gw.connect()), "checked")


@pytest.mark.own_network
def test_health_and_the_clock_of_a_connect_survive_a_takeover(network, succession, backend, own):
    cables = network()
    silent, well = backend(), backend()
    cables.cut_off(silent.address)
    old = succession.next(serving("raw", [silent, well], {"connect": "2s"}, balance="first"))
    client = own(old.connect())
    client.send_line("hello")
    # A clock that started again with each takeover would never run out.
    for _ in range(20):
        if not client.stays_quiet(0.5):
            break
        succession.replace()
    assert not client.stays_quiet(0.01)
    since = upstreams(succession.current)[silent.address]["since"]
    after = upstreams(succession.replace())[silent.address]
    assert (after["state"], after["since"][:19]) == ("down", since[:19])


def test_a_drain_closes_sessions_that_cannot_move_and_lasts_until_resumed(succession, backend, own):
    a, b = backend(welcomes), backend(welcomes)
    gw = succession.next(serving("websocket", [a, b], balance="first"))
    client = own(gw.connect())
    websocket.upgrade(client)
    assert drain(gw, a) == {"sessions": 1, "over": "0s"}
    assert websocket.read_frame(client) == (websocket.CLOSE, b"\x03\xf4upstream_drained")
    gw.wait_event("close", reason="upstream_drained")

    assert gw.admin("POST", "/reload").status == 200
    gw = succession.replace()
    websocket.upgrade(own(gw.connect()))
    assert (len(a.peers), gw.metric("idlegate_upstream_draining", upstream=a.address)) == (1, 1)
    resume(gw, a)
    websocket.upgrade(own(gw.connect()))
    assert len(a.peers) == 2
    assert gw.admin("POST", "/upstreams/127.0.0.1:1/drain").status == 404


def test_resuming_calls_the_rest_of_a_drain_off(gateway, backend, own):
    only = backend()
    gw = gateway(serving("raw", only))
    clients = [own(gw.connect()) for _ in range(40)]
    assert all(map(is_echoed, clients))
    drain(gw, only, "1m")
    gw.wait_event("close")
    resume(gw, only)
    kept = wait_until(lambda: upstreams(gw)[only.address]["sessions"], "a session to be left")
    assert clients[-1].stays_quiet(4.2)
    assert upstreams(gw)[only.address]["sessions"] >= kept - 1


def test_the_commands_list_drain_and_resume(gateway, backend, own):
    only = backend()
    gw = gateway(serving("raw", only, name="game"))
    client = own(gw.connect())
    assert is_echoed(client)

    def run(*arguments):
        return run_cli(*arguments, "--admin", gw.admin_address)

    assert run("upstreams").stdout.splitlines()[1].split()[:5] == [
        "game",
        only.address,
        only.address,
        "up",
        "1",
    ]
    assert run("drain", "--upstream", "").returncode == 2
    drained = run("drain", "--upstream", only.address)
    assert (drained.stdout, "100%" in drained.stderr) == ("drained 1 session\n", True)
    assert "draining" in run("upstreams").stdout
    assert run("resume", "--upstream", only.address).stdout == f"resumed {only.address}\n"
    assert "no listener has" in run("resume", "--upstream", "nowhere:1").stderr
