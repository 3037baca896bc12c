"""Timeouts that the auth hook or the admin API sets for one session."""

import time

from harness.hooks import Answer, Hook
from harness.scenes import is_echoed, serving

HOUR = 3_600_000


def deadlines(gw):
    return [session["deadline"] for session in gw.admin("GET", "/sessions").json["sessions"]]


def test_a_lifetime_from_the_hook_has_no_jitter(gateway, own):
    hook = own(Hook(lambda _: Answer(body={"timeouts": {"lifetime": "1h"}})))
    gw = gateway(serving("line", timeouts={"heartbeat": "1d"}, auth={"url": hook.url}))
    clients = [gw.connect() for _ in range(10)]
    assert all(map(is_echoed, clients))
    found = deadlines(gw)
    assert [deadline["reason"] for deadline in found] == ["lifetime"] * 10
    assert all(HOUR - 1000 * clients[0].age() - 1 <= each["in_ms"] <= HOUR for each in found)


def test_a_lifetime_counts_from_when_it_is_set_also_after_a_takeover(succession):
    gw = succession.next(serving("line", timeouts={"heartbeat": "1d", "lifetime_jitter": "0%"}))
    client = gw.connect()
    assert is_echoed(client)
    time.sleep(2)
    path, before = "/sessions/" + gw.wait_event("open")["session"], time.monotonic()
    shown = gw.admin("PATCH", path, {"timeouts": {"lifetime": "1h"}}).json
    assert shown["overrides"] == {"lifetime": "1h"}
    for deadline in shown["deadline"], *deadlines(succession.replace()):
        assert HOUR - 1000 * (time.monotonic() - before) - 1 <= deadline["in_ms"] <= HOUR
    assert shown["deadline"]["in_ms"] >= HOUR - 1


def test_a_deadline_for_one_session_replaces_the_default_of_raw(gateway):
    gw = gateway(serving("raw"))
    client = gw.connect()
    assert is_echoed(client)
    assert deadlines(gw)[0]["reason"] == "idle_timeout"
    path = "/sessions/" + gw.wait_event("open")["session"]
    shown = gw.admin("PATCH", path, {"timeouts": {"heartbeat": "1h"}}).json
    assert shown["deadline"]["reason"] == "heartbeat_timeout"
