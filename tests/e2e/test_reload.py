"""A reload switches as a whole or not at all, and live sessions follow its timing."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Crowd, CrowdBackend, connect, wait_until
from harness.scenes import PING_PONG


def echo(name="main", heartbeat="5m", **more):
    return {
        "name": name,
        "protocol": "line",
        "messages": "echo",
        "timeouts": {"heartbeat": heartbeat},
        **more,
    }


def reload(g, config):
    g.write_config(config)
    response = g.admin("POST", "/reload")
    assert response.status == 200, response.text


def echoes(client, text="hello"):
    client.send_line(text)
    return client.read_line() == text


def test_a_shorter_timeout_counts_from_a_live_sessions_last_activity(gateway, own):
    g = gateway({"listeners": [echo()]})
    client = own(g.connect())
    assert echoes(client)
    time.sleep(1)
    g.write_config({"listeners": [echo(heartbeat="2m")]})
    g.signal(signal.SIGHUP)
    g.wait_log("reloaded")
    (session,) = g.admin("GET", "/sessions").json["sessions"]
    assert 0 < session["deadline"]["in_ms"] <= 119_001

    reload(g, {"listeners": [echo(heartbeat="2s")]})
    client.read_to_end()
    assert client.age() >= 2
    g.wait_event("close", reason="heartbeat_timeout")


def test_a_session_is_not_reaped_for_a_ping_that_it_was_never_sent(gateway):
    g = gateway({"listeners": [echo()]})
    with g.connect() as client:
        assert echoes(client)
        time.sleep(2.1)
        reload(g, {"listeners": [{**echo(heartbeat="2s"), "heartbeat": {"interval": "200ms"}}]})
        for _ in range(3):
            assert client.read_line() == "PING"
            client.send_line("PONG")
        assert not g.events("close")


def test_live_sessions_keep_their_framing_and_upstream(gateway, backend, own):
    first, second = backend(), backend()
    relay = {
        "protocol": "line",
        "timeouts": {"heartbeat": "5m"},
        "upstream": first.address,
        "heartbeat": PING_PONG,
    }
    g = gateway({"listeners": [relay]})
    old = own(g.connect())
    assert echoes(old, "one")
    reload(g, {"listeners": [{**relay, "upstream": second.address, "line": {"delimiter": "#"}}]})

    new = own(g.connect())
    new.send("PING#two#")
    assert new.read(9) == b"PONG#two#"
    old.send_line("PING")
    assert old.read_line() == "PONG" and echoes(old, "three")
    assert (first.received, second.received) == (b"one\nthree\n", b"two#")


def test_listeners_come_and_go(gateway, own):
    g = gateway({"listeners": [echo("stays"), echo("goes")]})
    staying, going = own(g.connect("stays")), own(g.connect("goes"))
    assert echoes(staying) and echoes(going)
    reload(g, {"listeners": [echo("comes"), echo("stays")]})

    g.wait_log(r"\(comes\)")
    assert echoes(own(g.connect("comes"))) and echoes(staying)
    assert going.read_to_end() == b""
    assert g.wait_event("close")["listener"] == "goes"
    with pytest.raises(ConnectionRefusedError):
        connect(g.address("goes"))


def test_a_certificate_rotates_under_live_sessions(gateway, certs, own):
    g = gateway({"listeners": [echo(tls=certs.server._asdict())]})
    old = own(g.connect(tls=certs.client_context()))
    reload(g, {"listeners": [echo(tls=certs.issue("renewed", "DNS:localhost")._asdict())]})
    new = own(g.connect(tls=certs.client_context()))
    assert new.sock.getpeercert()["subject"] == ((("commonName", "renewed"),),)
    assert echoes(old) and echoes(new)


def test_the_token_and_the_log_follow_a_reload(gateway):
    g = gateway({"admin": {"token": "old"}, "listeners": [echo()]})
    g.write_config({"admin": {"token": "new"}, "log": {"format": "json"}, "listeners": [echo()]})
    as_before = {"Authorization": "Bearer old"}
    assert g.admin("POST", "/reload", headers=as_before).status == 200
    assert g.admin("GET", "/sessions", headers=as_before).status == 401
    assert g.admin("GET", "/sessions").status == 200
    g.wait_log('"message":"reloaded')


def test_a_failed_reload_leaves_the_old_settings_whole(gateway, certs, own, tmp_path):
    g = gateway({"listeners": [echo()]})
    client = own(g.connect())
    assert echoes(client)
    descriptors = g.descriptors()
    hasty = [echo(heartbeat="1ms"), echo("added")]
    wrong_key = {**certs.server._asdict(), "key": certs.issue("other").key}
    faults = {
        f"{g.config_path}:3:1: not valid YAML": "listeners:\n  - {listen: [\n",
        "in use": {"listeners": [*hasty, echo("busy", listen=g.admin_address)]},
        wrong_key["key"]: {"listeners": [*hasty, echo("secure", tls=wrong_key)]},
        "No such file": None,
    }
    needing_a_restart = {
        "workers": {"workers": 3},
        "node": {"node": "renamed"},
        "admin.listen": {"admin": None},
        "events.history": {"events": {"history": 1}},
        "events.max_size": {"events": {"max_size": "8MiB"}},
        "events.stdout": {"events": {"stdout": {"types": "open"}}},
        "state": {"state": tmp_path / "state"},
        "handoff": {"handoff": tmp_path / "handoff"},
    }
    for key, change in needing_a_restart.items():
        faults[f"{key}: changing this needs a restart"] = {**change, "listeners": hasty}

    for cause, config in faults.items():
        g.write_config(config) if config else g.config_path.unlink()
        response = g.admin("POST", "/reload")
        assert response.status >= 400 and cause in response.text
        wait_until(lambda: cause in g.log)
    assert g.metric("idlegate_reload_failures_total") == len(faults)
    assert echoes(client) and not g.logged("added")
    wait_until(lambda: g.descriptors() == descriptors, "the new sockets to be closed")


@pytest.mark.threaded
def test_reloads_that_overlap_each_get_an_answer(gateway, own):
    g = gateway({"listeners": [echo()]})
    client = own(g.connect())

    def ask(_):
        g.signal(signal.SIGHUP)
        return g.admin("POST", "/reload").status

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask, range(40))) == {200}
    assert echoes(client)


@pytest.mark.heavy
def test_100_reloads_under_9000_sessions_drop_none(gateway, own):
    upstream, crowd = own(CrowdBackend()), own(Crowd())

    def config(heartbeat):
        timeouts = {"heartbeat": heartbeat}
        listener = {"protocol": "line", "upstream": upstream.address, "heartbeat": PING_PONG}
        return {"listeners": [{**listener, "timeouts": timeouts}]}

    g = gateway(config("5m"))
    crowd.join(g.address(), 9000, lambda index: f"{index}\n")
    g.wait_events(9000, "open")
    for turn in range(100):
        for member in crowd.members[turn::100]:
            member.send("again\n")
        reload(g, config(f"{200 + turn}s"))
    expected = [f"{index}\nagain\n".encode() for index in range(9000)]
    wait_until(lambda: [member.received for member in crowd.members] == expected)
    assert len(crowd.alive()) == 9000 and not g.events("close")

    reload(g, config("3s"))
    crowd.wait_ended()
    assert min(member.ended - member.last_sent for member in crowd.members) >= 3
    g.wait_events(9000, "close", reason="heartbeat_timeout")
