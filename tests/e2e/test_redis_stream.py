"""The stream in Redis: its size, its readers, and the order of several nodes' events in it."""

import contextlib
import json

import pytest
from harness import Crowd, wait_until
from harness.cluster import JOINED, STREAM, Follower, Group, by_order, member, wait_streamed
from harness.presence import (
    assert_complete,
    named_listener,
    numbers_covered,
    sign_in,
    stream,
    transitions,
    wait_online,
)

MIB = 1 << 20
FULL = "events wait for the Redis stream"


def sender(url, name="a", max_size=None, **more):
    """A node whose second listener publishes its clients' messages."""
    config = {**member(url, name), "state": "off", **more}
    listener = {**named_listener("event"), "name": "senders"}
    del listener["identity"]
    config["listeners"].append({**listener, "limits": {"max_message": "16MiB"}})
    if max_size:
        config["events"]["redis"]["max_size"] = max_size
    return config


def send_kilobytes(node, count):
    """Returns once the node has read them all."""
    closed = len(node.events("close"))
    with node.connect(1) as client:
        client.send("".join(f"{index:<999}\n" for index in range(count)))
    wait_until(lambda: any(e["bytes_in"] == count * 1000 for e in node.events("close")[closed:]))


def numbers(events):
    return [int(event["text"]) for event in events if event["type"] == "message"]


def visit(node, name):
    """Signs in and out, and returns once the cluster has decided on both."""
    count = len(node.events("offline", identity=name))
    sign_in(node, name).close()
    node.wait_events(count + 1, "offline", identity=name)


def stream_size(redis):
    return int(redis.cli("MEMORY", "USAGE", STREAM, "SAMPLES", 0))


def test_messages_do_not_fill_a_redis_that_has_little_memory(gateway, redis):
    server = redis("--maxmemory", "64mb")
    g = gateway(sender(server.url))
    send_kilobytes(g, 80000)
    with sign_in(g, "ann"):
        g.wait_event("online")
        wait_online(g, ["ann"])
        wait_streamed(server, g)
    kept = numbers(stream(server))
    assert len(kept) > 10000 and kept == list(range(80000 - len(kept), 80000))
    assert not g.logged("OOM")


def test_a_redis_that_its_stream_has_filled_recovers(gateway, redis):
    server = redis()
    fill = "for _ = 1, 20000 do redis.call('XADD', KEYS[1], '*', 'event', ARGV[1]) end"
    server.cli("EVAL", fill, 1, STREAM, '"' + "x" * 1000 + '"')
    server.cli("CONFIG", "SET", "maxmemory", "16mb")
    assert "OOM" in server.cli("SET", "key", "value")
    g = gateway(member(server.url, "a"))
    with sign_in(g, "ann"):
        wait_online(g, ["ann"])


def test_the_stream_keeps_within_its_size(gateway, redis):
    server = redis()
    g = gateway(sender(server.url, max_size="2MiB"))
    send_kilobytes(g, 10000)
    wait_streamed(server, g)
    assert MIB < stream_size(server) <= 2 * MIB
    assert numbers(stream(server))[-1] == 9999


@pytest.mark.parametrize("limit", ["max_size", "maxmemory"])
def test_what_a_group_has_not_read_waits_and_presence_goes_on(gateway, redis, limit):
    server = redis("--maxmemory", "8mb" if limit == "maxmemory" else 0)
    group = Group(server)
    g = gateway(sender(server.url, max_size="4MiB" if limit == "max_size" else None))
    send_kilobytes(g, 12000)
    g.wait_log(FULL)
    assert stream_size(server) <= 4 * MIB
    assert g.metric("idlegate_sink_up", sink="redis") == 0
    visit(g, "bob")
    with sign_in(g, "ann"):
        wait_online(g, ["ann"])
        group.read_until(lambda events: transitions(events, "ann"))
    assert numbers(group.events) == list(range(12000))
    assert transitions(group.events, "bob") == ["online", "offline"]
    assert_complete(group.events)


@pytest.mark.parametrize(
    "max_size, arguments",
    [("2MiB", []), (None, ["--maxmemory", "6mb"]), (None, ["--proto-max-bulk-len", "2mb"])],
)
def test_an_event_that_is_too_large_is_set_aside(gateway, redis, max_size, arguments):
    server = redis(*arguments)
    g = gateway(sender(server.url, max_size=max_size))
    with g.connect(1) as client:
        client.send(f"1\n{'2' * 3 * MIB}\n3\n")
    g.wait_event("close")
    wait_streamed(server, g)
    assert numbers(stream(server)) == [1, 3]
    assert_complete(stream(server))
    assert g.metric("idlegate_sink_set_aside_total", sink="redis") == 1
    assert "2" * 3 * MIB in g.admin("GET", "/events/undelivered").text


@pytest.mark.heavy
def test_the_largest_event_reaches_a_stream_that_has_room(gateway, redis):
    server = redis()
    g = gateway(sender(server.url, max_size="256MiB"))
    text = "\x01" * (16 * MIB - 1)
    with g.connect(1) as client:
        client.send(f"{text}\nlast\n")
    g.wait_event("close")
    wait_streamed(server, g)
    # redis-cli is slow to write that much as JSON.
    events = map(json.loads, server.cli("--raw", "XRANGE", STREAM, "-", "+").split("\n")[2::3])
    assert [event["text"] for event in events if event["type"] == "message"] == [text, "last"]


@pytest.fixture
def blocked(gateway, redis, tmp_path):
    """Redis, a group, and the nodes a and b. The stream is full, and a is far behind."""
    server = redis()
    group = Group(server)
    a = gateway(sender(server.url, "a", "1MiB", state=tmp_path / "state", drain="1s"))
    b = gateway(sender(server.url, "b", "1MiB"))
    b.wait_log(JOINED)
    with sign_in(a, "early") as early:
        a.wait_event("online")
        send_kilobytes(a, 5000)
        a.wait_log(FULL)
        early.close()
        a.wait_event("offline")
    return server, group, a, b


def test_a_node_that_is_ahead_waits_for_the_events_of_one_that_is_behind(blocked):
    redis, group, a, b = blocked
    for node in b, a, b, a:
        visit(node, "early")
    group.read_until(lambda events: len(transitions(events, "early")) == 10)
    assert [event for event in group.events if "order" in event] == by_order(a, b)
    for name in "ab":
        assert_complete([event for event in group.events if event["node"] == name])


@pytest.mark.parametrize("returns", [True, False])
def test_readers_end_true_when_a_node_dies_before_it_has_streamed(blocked, returns):
    redis, group, a, b = blocked
    visit(a, "brief")
    with sign_in(a, "lost"):
        wait_online(b, ["lost"])
        follower = Follower(redis, b)
        a.kill()
    with sign_in(b, "early" if returns else "other"):
        b.wait_event("offline", identity="lost", reason="node_lost")
        group.read_until(
            lambda events: transitions(events, "brief") and "offline" in transitions(events, "lost")
        )
        gap = [event["type"] for event in group.events].index("gap")
        assert group.events[gap]["node"] == "a"
        assert transitions(group.events[:gap], "early") == ["online"]
        last_word = ["online" if returns else "offline"]
        group.read_until(lambda events: transitions(events[gap:], "early") == last_word)
        assert transitions(group.events, "brief") == ["offline"]
        wait_until(lambda: follower.online() == ["early" if returns else "other"])
        b.wait_event("gap")
    wait_until(lambda: redis.cli("EXISTS", "idlegate:unstreamed", "idlegate:debtors") == "0")


def test_an_earlier_boots_events_reach_the_stream_once(blocked, gateway):
    redis, group, a, b = blocked
    # Another node would give up on a restart that takes longer than a lease.
    b.kill()
    assert a.stop() == 0
    again = gateway(a.config_path.read_text())
    visit(again, "early")
    group.read_until(lambda events: len(transitions(events, "early")) == 4)
    assert numbers(group.events) == list(range(5000))
    assert transitions(group.events, "early") == ["online", "offline"] * 2
    for node in a, again:
        boot = node.events("start")[-1]["boot"]
        events = [event for event in group.events if event["boot"] == boot]
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))


def test_an_offline_that_finds_no_room_in_redis_becomes_a_gap(gateway, redis):
    server = redis("--maxmemory", "4mb")
    group = Group(server)
    g = gateway(sender(server.url, max_size="64KiB"))
    for first in range(0, 2500, 500):
        with contextlib.closing(Crowd()) as crowd:
            crowd.join(g.address(), 500, lambda index: f"ID {first + index}\n")
            g.wait_events(first + 500, "online")
    last = g.wait_events(2500, "offline")[-1]
    assert int(server.cli("ZCARD", "idlegate:unstreamed")) == 4096
    group.read_until(lambda events: last["seq"] in numbers_covered(events))
    assert_complete(group.events)
    assert "gap" in {event["type"] for event in group.events}


@pytest.mark.heavy
def test_nobody_waits_for_an_offline_that_a_full_log_dropped(gateway, redis, tmp_path):
    server = redis()
    group = Group(server)
    config = sender(server.url, "a", "1MiB", state=tmp_path / "state")
    config["events"]["max_size"] = "8MiB"
    config["listeners"].append({**named_listener(), "name": "anonymous"})
    del config["listeners"][2]["identity"]
    a, b = gateway(config), gateway(sender(server.url, "b", "1MiB"))
    b.wait_log(JOINED)
    # More than the stream holds and the sink reads ahead.
    send_kilobytes(a, 4500)
    a.wait_log(FULL)
    for turn in range(60):
        # Clear of the messages, which the log keeps.
        if turn == 5:
            visit(a, "ann")
        clients = [a.connect(2) for _ in range(500)]
        for client in clients:
            client.send_line("x")
        for client in clients:
            client.read_line()
            client.reset()
    with sign_in(b, "ann"):
        group.read_until(lambda events: any(e["node"] == "b" and "order" in e for e in events))
        assert transitions(group.events, "ann") == ["online"]
        assert_complete([event for event in group.events if event["node"] == "a"])
