"""A cluster is upgraded from the last release, one node at a time."""

import signal

import pytest
from harness import wait_until
from harness.cluster import JOINED, Follower, by_order, member, wait_streamed, wait_transitions
from harness.presence import assert_complete, sign_in, stream, transitions, wait_online


@pytest.fixture
def mixed(gateway, redis, released):
    """mixed(**identity) returns Redis, a node of the last release, and one of this."""

    def start(**identity):
        server = redis()
        old = gateway(member(server.url, "old", **identity), binary=released)
        new = gateway(member(server.url, "new", **identity))
        for node in old, new:
            node.wait_log(JOINED)
        return server, old, new

    return start


def test_both_releases_share_presence_commands_and_the_stream(mixed):
    redis, old, new = mixed(duplicates="replace")
    for turn, (one, other) in enumerate([(old, new), (new, old)], 1):
        with sign_in(one, "ann") as first:
            wait_online(other, ["ann"])
            assert other.admin("POST", "/presence/ann/send", "hi").status == 200
            assert first.read_line() == "hi"
            wait_transitions(redis, "ann", (["online", "offline"] * turn)[:-1])
            with sign_in(other, "ann") as second:
                first.read_to_end()
                one.wait_event("close", reason="replaced")
                assert one.admin("DELETE", "/presence/ann").status == 200
                second.read_to_end()
        wait_transitions(redis, "ann", ["online", "offline"] * turn)
    assert old.stop() == new.stop() == 0
    for name, node in ("old", old), ("new", new):
        assert [event for event in stream(redis) if event["node"] == name] == node.events()


@pytest.mark.parametrize("dies", ["old", "new"])
def test_either_release_takes_the_others_identities_offline(mixed, dies):
    redis, old, new = mixed()
    victim, survivor = (old, new) if dies == "old" else (new, old)
    with sign_in(victim, "ann"):
        wait_transitions(redis, "ann", ["online"])
        victim.kill()
    survivor.wait_event("offline", identity="ann", reason="node_lost")
    wait_transitions(redis, "ann", ["online", "offline"])


def test_a_reader_ends_true_while_clients_hop_between_releases(mixed):
    redis, old, new = mixed()
    follower = Follower(redis, new)
    for turn in range(300):
        sign_in((old, new)[turn % 2], turn % 3).close()
    with sign_in(old, "0"), sign_in(new, "1"):
        wait_online(new, ["0", "1"])
        wait_until(lambda: follower.online() == ["0", "1"])
    assert old.stop() == new.stop() == 0
    assert_complete([event for event in stream(redis) if event["node"] == "new"])
    for name in "012":
        seen = transitions(by_order(old, new), name)
        assert seen == ["online", "offline"] * (len(seen) // 2)


def test_an_offline_that_the_old_release_overtook_becomes_a_gap(gateway, redis, released):
    server = redis()
    server.cli("ACL", "SETUSER", "new", "on", ">secret", "~*", "&*", "+@all")
    old = gateway(member(server.url, "old"), binary=released)
    new = gateway(member(f"redis://new:secret@{server.address}", "new"))
    with sign_in(new, "ann"):
        wait_transitions(server, "ann", ["online"])
        server.cli("ACL", "SETUSER", "new", "-xadd")
    late = new.wait_event("offline")
    with sign_in(old, "ann"):
        old.wait_event("online")
        server.cli("ACL", "SETUSER", "new", "+xadd")
        wait_streamed(server, new)
        last = stream(server)[-1]
        assert (last["type"], last["from"], last["to"]) == ("gap", late["seq"], late["seq"])
        assert transitions(stream(server), "ann")[-1] == "online"


@pytest.mark.parametrize("redis_is", ["up", "hung", "down"])
def test_a_takeover_from_the_old_release_keeps_presence(succession, redis, released, redis_is):
    server = redis()
    old = succession.next(member(server.url, "a"), binary=released)
    with sign_in(old, "stays") as stays, sign_in(old, "leaves") as leaves:
        old.wait_events(2, "online")
        if redis_is == "hung":
            server.process.send_signal(signal.SIGSTOP)
        elif redis_is == "down":
            server.cli("SAVE")
            server.close()
            old.wait_log("Redis is unavailable")
        leaves.close()
        with sign_in(old, "comes"):
            new = succession.replace()
            if redis_is == "hung":
                server.process.send_signal(signal.SIGCONT)
            elif redis_is == "down":
                server.start()
            wait_online(new, ["comes", "stays"])
            assert new.admin("POST", "/presence/stays/send", "hi").status == 200
            assert stays.read_line() == "hi"
    assert new.stop() == 0
    for name in "stays", "leaves", "comes":
        assert transitions(stream(server), name) == ["online", "offline"]
    assert_complete(succession.events())
    if redis_is != "hung":
        assert stream(server) == succession.events()
