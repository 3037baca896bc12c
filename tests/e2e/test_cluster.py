"""Two gateways that share events and presence through a real Redis."""

import json
import os
import signal
import time

import pytest
from harness import ROOT, Crowd, free_port, wait_until
from harness.cluster import JOINED, by_order, member, wait_streamed, wait_transitions
from harness.presence import (
    assert_complete,
    online,
    sign_in,
    stream,
    transitions,
    wait_online,
)


@pytest.fixture
def cluster(gateway, redis):
    """cluster(**identity) returns Redis and the gateways a and b."""

    def start(*redis_arguments, **identity):
        server = redis(*redis_arguments)
        nodes = [gateway(member(server.url, name, **identity)) for name in "ab"]
        for node in nodes:
            node.wait_log(JOINED)
        return server, *nodes

    return start


def test_any_node_answers_for_an_identity(cluster):
    redis, a, b = cluster()
    with sign_in(a, "ann") as first, sign_in(b, "ann") as second, sign_in(a, "bob") as bob:
        wait_until(lambda: len(b.admin("GET", "/presence/ann").json.get("sessions", [])) == 2)
        wait_online(b, ["ann", "bob"])
        assert b.admin("GET", "/presence/bob").json["sessions"][0]["node"] == "a"
        wait_transitions(redis, "bob", ["online"])
        page = b.admin("GET", "/presence?limit=1").json
        assert (len(page["identities"]), page["next"]) == (1, "ann")

        assert b.admin("POST", "/presence/ann/send", "hi").json == {"sessions": 2}
        assert first.read_line() == second.read_line() == "hi"
        assert b.admin("POST", "/presence/bob/send", "two\nlines").status == 409
        assert b.admin("DELETE", "/presence/bob").json == {"sessions": 1}
        assert bob.read_to_end() == b""
        assert a.wait_event("offline", identity="bob")["reason"] == "kicked"
        assert b.admin("DELETE", "/presence/bob").status == 404
        wait_streamed(redis, a)
        assert transitions(stream(redis, "(" + page["stream_id"]), "bob") == ["offline"]
        assert a.stop() == b.stop() == 0

    assert transitions(stream(redis), "ann") == ["online", "offline"]
    for name, node in ("a", a), ("b", b):
        assert [event for event in stream(redis) if event["node"] == name] == node.events()
        assert_complete(node.events())
    assert redis.cli("EXISTS", "idlegate:presence", "idlegate:online", "idlegate:leases") == "0"


@pytest.mark.threaded
def test_the_reconnect_race_across_nodes_ends_online_1000_times(cluster):
    redis, a, b = cluster(duplicates="replace")
    old = sign_in(a, "meter")
    for node, other in [(b, a), (a, b)] * 500:
        new = sign_in(node, "meter")
        old.read_to_end()
        old.close()
        assert online(other) == ["meter"]
        old = new
    with old:
        for node in a, b:
            node.wait_events(500, "close", reason="replaced")
        assert old.stays_quiet(0.2)
        assert transitions(stream(redis), "meter") == ["online"]
        assert transitions(by_order(a, b), "meter") == ["online"]


def test_online_and_offline_alternate_while_clients_hop_between_nodes(cluster):
    redis, a, b = cluster()
    for turn in range(300):
        sign_in((a, b)[turn % 2], turn % 3).close()
    for node in a, b:
        node.wait_events(150, "close")
        assert node.stop() == 0
    for name in "012":
        streamed = [e for e in stream(redis) if "order" in e and e["identity"] == name]
        assert streamed == [e for e in by_order(a, b) if e["identity"] == name]
        seen = transitions(stream(redis), name)
        assert seen and seen == ["online", "offline"] * (len(seen) // 2)


def test_refuse_holds_across_nodes(cluster, own):
    _, a, b = cluster(duplicates="refuse")
    crowd = own(Crowd())
    for node in [a, b] * 20:
        crowd.join(node.address(), 1, lambda _: "ID ann\n")
    wait_until(lambda: all(client.ended or client.received for client in crowd.members))
    (admitted,) = [client for client in crowd.members if client.received]
    wait_online(a, ["ann"])
    admitted.sock.shutdown(1)
    wait_online(a, [])
    sign_in(b, "ann").close()


def test_a_killed_nodes_identities_go_offline_unless_they_moved(cluster, own):
    redis, a, b = cluster()
    names = [f"lost{index}" for index in range(600)]
    own(Crowd()).join(a.address(), len(names), lambda index: f"ID {names[index]}\n")
    with sign_in(a, "moved"):
        wait_online(b, [*names, "moved"])
        a.wait_events(len(names) + 1, "online")
        wait_streamed(redis, a)
        a.kill()
    with sign_in(b, "moved"):
        assert b.admin("DELETE", "/presence/lost0").status in (404, 503)
        gone = b.wait_events(len(names), "offline", reason="node_lost")
        assert sorted(event["identity"] for event in gone) == sorted(names)
        assert online(b) == ["moved"]
        assert transitions(stream(redis), "moved") == ["online"]
        assert_complete(b.events())


def test_a_node_that_stalls_past_its_lease_comes_back(cluster):
    redis, a, b = cluster()
    with sign_in(a, "ann") as client:
        wait_transitions(redis, "ann", ["online"])
        a.signal(signal.SIGSTOP)
        b.wait_event("offline", identity="ann")
        a.signal(signal.SIGCONT)
        wait_online(b, ["ann"])
        wait_transitions(redis, "ann", ["online", "offline", "online"])
        assert client.stays_quiet(0.05)


def test_a_grace_outlives_a_node_that_shuts_down(cluster):
    redis, a, b = cluster(offline_grace="4s")
    with sign_in(a, "moves"), sign_in(a, "quits"):
        left = time.monotonic()
        assert a.stop() == 0
    with sign_in(b, "moves"):
        assert b.wait_event("offline")["identity"] == "quits"
        assert time.monotonic() - left >= 4
        assert transitions(stream(redis), "moves") == ["online"]
        assert b.stop() == 0
    assert transitions(stream(redis), "moves") == ["online", "offline"]


@pytest.mark.parametrize("loss", ["restart", "flush", "old snapshot"])
def test_state_that_redis_lost_is_rebuilt_and_marked(cluster, loss):
    redis, a, b = cluster()
    if loss == "old snapshot":
        for node in a, b:
            node.wait_event("start")
        wait_streamed(redis, a, b)
        redis.cli("SAVE")
    with sign_in(a, "stays") as stays, sign_in(b, "also"), sign_in(a, "leaves") as leaves:
        for node, count in (a, 2), (b, 1):
            node.wait_events(count, "online")
        wait_streamed(redis, a, b)
        written = a.events()[-1]["seq"]
        if loss == "flush":
            redis.cli("FLUSHALL")
            a.wait_log("rebuilding")
        else:
            redis.close()
            a.wait_log("Redis is unavailable")
            assert a.admin("GET", "/presence").status == 503
            assert a.admin("POST", "/presence/stays/send", "hi").status == 200
            assert stays.read_line() == "hi"
        leaves.close()
        with sign_in(b, "comes"):
            b.wait_event("open", identity="comes")
            if loss != "flush":
                redis.start()
            wait_online(a, ["also", "comes", "stays"])
            a.wait_event("offline")
            b.wait_event("online", identity="comes")
            (gap,) = wait_until(
                lambda: [e for e in stream(redis) if (e["type"], e["node"]) == ("gap", "a")]
            )
            assert (gap["from"], gap["to"]) == (2 if loss == "old snapshot" else 1, written)
            for name in "stays", "also", "comes":
                assert transitions(by_order(a, b), name) == ["online"]
            assert transitions(by_order(a, b), "leaves") == ["online", "offline"]
            assert stays.stays_quiet(0.05)


def test_a_redis_that_hangs_past_the_leases_takes_nobody_offline(cluster):
    redis, a, b = cluster(duplicates="replace")
    with sign_in(a, "stays"), sign_in(a, "moves") as old:
        wait_online(b, ["moves", "stays"])
        redis.process.send_signal(signal.SIGSTOP)
        with sign_in(b, "moves") as new, sign_in(b, "comes"):
            b.wait_event("open", identity="comes")
            time.sleep(6.5)
            redis.process.send_signal(signal.SIGCONT)
            old.read_to_end()
            wait_online(a, ["comes", "moves", "stays"])
            assert new.stays_quiet(1.5)
            for name in "comes", "moves", "stays":
                wait_transitions(redis, name, ["online"])
            assert_complete(b.events())
            numbers = [e["seq"] for e in stream(redis) if e["node"] == "b" and "seq" in e]
            assert numbers == sorted(set(numbers))


def test_a_gateway_starts_before_redis_and_delivers_its_messages_later(gateway, redis):
    server = redis()
    server.close()
    g = gateway({**member(server.url, "a", messages="event"), "state": "off"})
    with g.connect() as client:
        client.send("ID ann\n" + "".join(f"{index}\n" for index in range(5000)))
        g.wait_metric("idlegate_events_total", 5001, type="message")
        server.start()
        g.wait_event("online")
        wait_streamed(server, g)
        assert [event for event in stream(server) if event["type"] != "message"] == g.events()
        assert_complete(stream(server))
        assert len(stream(server)) == 5004


def test_a_takeover_keeps_the_lease_and_presence(gateway, redis, tmp_path):
    server = redis()
    config = {**member(server.url, "a"), "handoff": tmp_path / "handoff"}
    generations, b = [gateway(config)], gateway(member(server.url, "b"))
    with sign_in(generations[0], "ann") as ann:
        for turn in range(3):
            sign_in(generations[-1], turn).close()
            generations.append(gateway(config, arguments=["--takeover"]))
            assert generations[-2].wait() == 0
        wait_online(b, ["ann"])
        assert b.admin("POST", "/presence/ann/send", "hi").status == 200
        assert ann.read_line() == "hi"
        assert generations[-1].stop() == 0
    events = [event for generation in generations for event in generation.events()]
    assert events == [event for event in stream(server) if event["node"] == "a"]
    assert [event["seq"] for event in events] == list(range(1, 18))


def test_a_takeover_can_bring_a_single_node_into_a_cluster(gateway, redis, tmp_path):
    server = redis()
    config = {**member(server.url, "a"), "handoff": tmp_path / "handoff"}
    alone = gateway({**config, "events": None})
    with sign_in(alone, "ann"):
        joined = gateway(config, arguments=["--takeover"])
        assert alone.wait() == 0
        wait_online(joined, ["ann"])
        assert [(gap["from"], gap["to"]) for gap in wait_until(lambda: stream(server))] == [(1, 3)]
    joined.wait_event("offline")
    assert transitions(alone.events() + joined.events(), "ann") == ["online", "offline"]


@pytest.mark.heavy
def test_an_outage_longer_than_every_buffer_ends_in_a_gap_and_true_presence(gateway, redis):
    server = redis()
    g = gateway(member(server.url, "a"))
    with sign_in(g, "stays"), sign_in(g, "leaves") as leaves:
        wait_online(g, ["leaves", "stays"])
        server.cli("CONFIG", "SET", "maxmemory", 1)
        g.wait_log("Redis is unavailable.*OOM")
        for _ in range(90):
            clients = [g.connect() for _ in range(500)]
            for index, client in enumerate(clients):
                client.send_line(f"ID {index}")
            for client in clients:
                client.read_line()
                client.reset()
        leaves.close()
        with sign_in(g, "comes"):
            g.wait_event("open", identity="comes")
            server.cli("CONFIG", "SET", "maxmemory", 0)
            g.wait_event("offline", identity="leaves")
            wait_online(g, ["comes", "stays"])
            assert g.events("gap")
            assert_complete(g.events())
            assert transitions(g.events(), "stays") == ["online"]
            wait_until(lambda: any(event["type"] == "gap" for event in stream(server)))


def test_tls_password_database_and_prefix(gateway, redis, certs):
    port = free_port()
    server = redis(
        *("--tls-port", port, "--tls-auth-clients", "no", "--tls-ca-cert-file", certs.ca),
        *("--tls-cert-file", certs.server.certificate, "--tls-key-file", certs.server.key),
        *("--user", "gw", "on", ">hunter@2", "~site:*", "&site:*", "+@all"),
    )

    def start(password):
        config = member(f"rediss://gw:{password}@localhost:{port}/3", "a", messages="event")
        config["events"]["redis"]["prefix"] = "site"
        return gateway(
            {**config, "drain": "1s", "state": "off"}, env={"SSL_CERT_FILE": str(certs.ca)}
        )

    refused = start("hunter3")
    refused.wait_log("password was refused")
    assert "hunter" not in refused.log
    g = start("hunter%402")
    with g.connect() as client:
        client.send_line("ID ann\n" + "m" * 3000000)
        wait_until(lambda: server.cli("-n", 3, "XLEN", "site:events") == "5")
        assert online(g) == ["ann"]


def load_sample(server, name):
    """Each character in the sample stands for one byte."""
    for command in json.loads((ROOT / "tests/events/samples" / name).read_text()):
        server.cli(*(os.fsdecode(word.encode("latin-1")) for word in command))


def test_the_stored_layout_of_what_a_node_has_yet_to_stream_is_understood(gateway, redis):
    server = redis()
    load_sample(server, "redis-1.json")
    load_sample(server, "redis-1-unstreamed.json")
    gateway(member(server.url, "b"))
    for name in "meter-8", "meter-9":
        wait_transitions(server, name, ["offline"])
    assert any((event["type"], event["boot"]) == ("gap", "6f1c9a2e") for event in stream(server))
    keys = [f"idlegate:{key}" for key in ("unstreamed", "owed:6f1c9a2e", "debtors", "unsaid")]
    wait_until(lambda: server.cli("EXISTS", *keys) == "0", "the keys to be cleared")


def test_the_stored_layout_of_version_1_is_understood_and_no_other(gateway, redis):
    server = redis()
    load_sample(server, "redis-1.json")
    server.cli("HSET", "idlegate:meta", "version", 2)
    g = gateway(member(server.url, "b"))
    g.wait_log("layout version 2")
    assert len(stream(server)) == 1

    server.cli("HSET", "idlegate:meta", "version", 1)
    wait_online(g, ["meter-7"])
    record = g.admin("GET", "/presence/meter-7").json
    assert record["since"] == "2027-01-02T09:00:00.123Z"
    assert record["sessions"] == [{"id": "6f1c9a2e-1b", "node": "gw-1"}]
    with sign_in(g, "new"):
        boot = g.wait_event("online")["boot"]
        old, new = (
            json.loads(server.cli("HGET", "idlegate:presence", name)) for name in ("meter-7", "new")
        )
        assert old.keys() == new.keys()
        assert old["nodes"]["6f1c9a2e"].keys() == new["nodes"][boot].keys()
        assert g.wait_event("offline", identity="meter-7")["reason"] == "node_lost"
