"""Named clients, and checks on runs of events."""

import json

from .scenes import PING_PONG
from .waiting import wait_until


def named_listener(messages="echo", **identity):
    """A listener whose clients say `ID name` first."""
    return {
        "protocol": "line",
        "messages": messages,
        "timeouts": {"heartbeat": "5m"},
        "identity": {"from": "first_frame", "prefix": "ID ", "trust_client": True, **identity},
    }


def relaying_named(upstream, **identity):
    """The configuration of a named_listener() that relays to a backend."""
    listener = {**named_listener(**identity), "upstream": upstream.address, "heartbeat": PING_PONG}
    del listener["messages"]
    return {"listeners": [listener]}


def sign_in(gateway, name, listener=0):
    """Returns a client of a named_listener() that echoes, once it is admitted."""
    client = gateway.connect(listener)
    client.send_line(f"ID {name}")
    assert client.read_line() == f"ID {name}"
    return client


def transitions(events, identity):
    """The types of that identity's `online` and `offline` events."""
    kinds = [event["type"] for event in events if event.get("identity") == identity]
    return [kind for kind in kinds if kind in ("online", "offline")]


def numbers_covered(events):
    """Each `seq` that the events carry or that their gaps name, in order."""
    covered = []
    for event in events:
        gap = event["type"] == "gap"
        covered += range(event["from"], event["to"] + 1) if gap else [event["seq"]]
    return covered


def assert_complete(events):
    covered = numbers_covered(events)
    assert covered and covered == list(range(1, len(covered) + 1))


def online(gateway):
    """The identities of a whole snapshot, or None while it is unavailable."""
    names, query = [], ""
    while (response := gateway.admin("GET", f"/presence?limit=1000{query}")).status == 200:
        names += [record["identity"] for record in response.json["identities"]]
        if not response.json["next"]:
            return names
        query = f"&after={response.json['next']}"
    return None


def wait_online(gateway, names):
    wait_until(lambda: online(gateway) == sorted(names), f"presence to be {sorted(names)[:9]}")


def stream(redis, after="-", key="idlegate:events"):
    """The events in the shared stream."""
    entries = json.loads(redis.cli("--json", "XRANGE", key, after, "+"))
    return [json.loads(fields[1]) for _, fields in entries]
