"""Nodes that share a Redis, and readers of its stream."""

import json

from .presence import named_listener, stream, transitions
from .waiting import wait_until

JOINED = "sharing events and presence"
STREAM = "idlegate:events"


def member(url, name, **identity):
    return {
        "node": name,
        "listeners": [named_listener(**identity)],
        "events": {"redis": {"url": url}},
    }


def by_order(*nodes):
    """The `online` and `offline` events that the nodes' own sinks got, in the cluster's order."""
    events = [event for node in nodes for event in node.events() if "order" in event]
    return sorted(events, key=lambda event: event["order"])


def wait_streamed(redis, *nodes):
    """Waits until the stream has each node's events so far."""
    for node in nodes:
        last = [event for event in node.events() if "seq" in event][-1]
        query = "HGET", f"idlegate:node:{last['boot']}", "seq"
        wait_until(lambda: int(redis.cli(*query) or 0) >= last["seq"], "the stream to catch up")


def wait_transitions(redis, identity, expected):
    wait_until(lambda: len(transitions(stream(redis), identity)) >= len(expected), f"{expected}")
    assert transitions(stream(redis), identity) == expected


class Follower:
    """Keeps a list of who is online as the manual says: a snapshot, and then the stream."""

    def __init__(self, redis, node):
        self._redis, self._node = redis, node
        self._take_snapshot()

    def online(self):
        """The list, after the entries that are there."""
        entries = self._redis.cli("--json", "XRANGE", STREAM, "(" + self._last_id, "+")
        for self._last_id, (_, text) in json.loads(entries):
            event = json.loads(text)
            if event["type"] == "gap":
                self._take_snapshot()
                break
            if event["type"] == "online":
                self._names.add(event["identity"])
            elif event["type"] == "offline":
                self._names.discard(event["identity"])
        return sorted(self._names)

    def _take_snapshot(self):
        def first_page():
            response = self._node.admin("GET", "/presence?limit=1000")
            return response.status == 200 and response.json

        page = wait_until(first_page, "a snapshot")
        self._names = {record["identity"] for record in page["identities"]}
        self._last_id = page["stream_id"]


class Group:
    """A consumer group that reads only when it is told to. `events` holds what it has read."""

    def __init__(self, redis):
        self._redis = redis
        self.events = []
        redis.cli("XGROUP", "CREATE", STREAM, "app", "0", "MKSTREAM")

    def read_until(self, condition):
        def read():
            command = "XREADGROUP", "GROUP", "app", "one", "NOACK", "STREAMS", STREAM, ">"
            for _, entries in json.loads(self._redis.cli("-2", "--json", *command)) or []:
                self.events += [json.loads(fields[1]) for _, fields in entries]
            return condition(self.events)

        wait_until(read, "the group to read it")
