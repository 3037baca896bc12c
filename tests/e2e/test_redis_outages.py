"""What each sink hears when Redis hangs, or comes back with older data."""

import signal

import pytest
from harness import wait_until
from harness.cluster import JOINED, Follower, by_order, member, wait_streamed
from harness.hooks import Hook
from harness.presence import assert_complete, sign_in, stream, transitions, wait_online

AWAY = "Redis is unavailable"


def wait_gaps(redis, *names):
    """Each of those nodes has rebuilt its presence, and has said so in the stream."""
    wait_until(lambda: {e["node"] for e in stream(redis) if e["type"] == "gap"} >= set(names))


def test_other_sinks_neither_wait_nor_lose_anything_while_redis_hangs(gateway, redis):
    server = redis()
    g = gateway(member(server.url, "a"))
    g.wait_log(JOINED)
    server.process.send_signal(signal.SIGSTOP)
    with sign_in(g, "ann"), sign_in(g, "bob"):
        g.wait_log(AWAY)
        server.process.send_signal(signal.SIGCONT)
        g.wait_events(2, "online")
        wait_streamed(server, g)
        kinds = [event["type"] for event in g.events()]
        assert kinds == ["start", "open", "open", "online", "online"]
        assert stream(server) == g.events()


def test_events_are_published_before_a_hung_redis_is_given_up(gateway, redis):
    server = redis()
    g = gateway(member(server.url, "a"))
    g.wait_log(JOINED)
    # Not speed but order is compared, and the try is repeated for a machine that stalls.
    for turn in range(3):
        server.process.send_signal(signal.SIGSTOP)
        with sign_in(g, f"first{turn}"):
            g.wait_event("open", identity=f"first{turn}")
            with sign_in(g, f"second{turn}"):
                g.wait_event("open", identity=f"second{turn}")
                given_up = g.metric("idlegate_sink_up", sink="redis") == 0
                server.process.send_signal(signal.SIGCONT)
        if not given_up:
            return
        g.wait_metric("idlegate_sink_up", sink="redis")
    pytest.fail("each event waited until Redis was given up")


@pytest.fixture
def pair(gateway, redis, own):
    """Redis, and the nodes a and b, each with its webhook as `hook`."""
    server, nodes = redis(), []
    for name in "ab":
        config, hook = member(server.url, name), own(Hook())
        config["events"]["webhook"] = {"url": hook.url}
        nodes.append(gateway(config))
        nodes[-1].hook = hook
        nodes[-1].wait_log(JOINED)
    return server, *nodes


def restart_redis(redis, first, second):
    """From its snapshot, so that one node is back before the other."""
    second.stall()
    redis.start()
    first.wait_log(JOINED, 2)
    second.signal(signal.SIGCONT)
    second.wait_log(JOINED, 2)


def assert_heard(nodes, identity, expected):
    """Once the nodes have stopped, so that nothing more can come."""
    for sinks in nodes, [node.hook for node in nodes]:
        assert transitions(by_order(*sinks), identity) == expected


@pytest.mark.parametrize("returns_to, first", [("a", "a"), ("b", "a"), ("b", "b")])
def test_who_left_after_a_snapshot_of_redis_comes_online_again(pair, returns_to, first):
    redis, a, b = pair
    node = {"a": a, "b": b}[returns_to]
    with sign_in(a, "ann"), sign_in(a, "bob"):
        a.wait_events(2, "online")
        wait_streamed(redis, a, b)
        redis.cli("SAVE")
        follower = Follower(redis, b)
    a.wait_events(2, "offline")
    wait_streamed(redis, a)
    wait_until(lambda: follower.online() == [])
    redis.close()
    for each in a, b:
        each.wait_log(AWAY)
    with sign_in(node, "ann"):
        restart_redis(redis, *((a, b) if first == "a" else (b, a)))
        wait_until(lambda: transitions(by_order(a, b), "ann")[-1] == "online", "ann's return")
        wait_online(b, ["ann"])
        wait_gaps(redis, "a")
        wait_until(lambda: follower.online() == ["ann"])
    assert a.stop() == b.stop() == 0
    assert_heard([a, b], "ann", ["online", "offline"] * 2)
    assert_heard([a, b], "bob", ["online", "offline"])
    assert transitions(stream(redis), "bob") == ["online"]
    assert_complete(a.events())
    assert not a.events("gap") and not b.events("gap")


@pytest.mark.parametrize("first", ["a", "b"])
def test_who_moved_after_a_snapshot_of_redis_goes_offline_once(pair, first):
    redis, a, b = pair
    names = "leaves", "stays"

    def wait_holders(*expected):
        # A node's answer follows those to its own changes, so each knows that Redis has them.
        def holders(node, name):
            return sorted(
                s["node"] for s in node.admin("GET", f"/presence/{name}").json["sessions"]
            )

        wait_until(lambda: all(holders(n, i) == list(expected) for n in (a, b) for i in names))

    old = [sign_in(a, name) for name in names]
    a.wait_events(2, "online")
    redis.cli("SAVE")
    with sign_in(b, "leaves") as leaves, sign_in(b, "stays"):
        wait_holders("a", "b")
        for client in old:
            client.close()
        wait_holders("b")
        redis.close()
        for each in a, b:
            each.wait_log(AWAY)
        leaves.close()
        b.wait_event("close")
        restart_redis(redis, *((a, b) if first == "a" else (b, a)))
        wait_gaps(redis, "a", "b")
        wait_online(a, ["stays"])
    assert a.stop() == b.stop() == 0
    for name in names:
        assert_heard([a, b], name, ["online", "offline"])


@pytest.mark.parametrize("data", ["none", "older"])
def test_who_moved_while_redis_was_losing_data_is_not_announced_twice(pair, data):
    redis, a, b = pair
    if data == "older":
        redis.cli("SAVE")
    # Each way, so that it does not matter which node reconnects first.
    with sign_in(a, "ann"), sign_in(b, "bob"):
        for node in a, b:
            node.wait_event("online")
        redis.close()
        for node in a, b:
            node.wait_log(AWAY)
        with sign_in(b, "ann"), sign_in(a, "bob"):
            redis.start()
            wait_gaps(redis, "a", "b")
    assert a.stop() == b.stop() == 0
    for name in "ann", "bob":
        assert_heard([a, b], name, ["online", "offline"])


def test_a_dead_node_in_a_snapshot_of_redis_hides_no_arrival(pair):
    redis, a, b = pair
    with sign_in(a, "ann"):
        a.wait_event("online")
        redis.cli("SAVE")
    a.wait_event("offline")
    a.kill()
    redis.close()
    with sign_in(b, "ann"):
        redis.start()
        wait_until(lambda: b.hook.events("online"), "ann's return")
        assert [event["type"] for event in b.hook.events()][-2:] == ["gap", "online"]
        wait_online(b, ["ann"])
