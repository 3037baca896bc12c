"""Drain and shed close evenly, so that clients do not come back as one wave."""

import time

import pytest
from harness import Crowd, wait_until
from harness.admin_api import DEVICES, curl

COUNT = 200


@pytest.fixture
def crowded(gateway, own):
    """A gateway whose clients are silent after their first line."""
    g, crowd = gateway({"listeners": [DEVICES]}), own(Crowd())
    crowd.join(g.address(), COUNT, lambda number: f"ID {number}\n")
    g.wait_events(COUNT, "open")
    return g, crowd


def assert_no_wave(members, asked, span):
    """Closes never run ahead of an even pace. A busy machine can only make them late."""
    ends = sorted(member.ended - asked for member in members)
    workers = 2
    assert all(end >= (place - workers) / len(ends) * span for place, end in enumerate(ends))


@pytest.mark.threaded
def test_drain_closes_everyone_evenly_and_the_process_stays(crowded):
    g, crowd = crowded
    asked = time.monotonic()
    assert curl(g, "POST", "/drain", {"over": "2s"}).json == {"sessions": COUNT, "over": "2s"}
    assert curl(g, "GET", "/readyz").status == 503
    crowd.wait_ended()
    assert_no_wave(crowd.members, asked, 0.9 * 2)
    assert len(g.wait_events(COUNT, "close", reason="shutdown")) == COUNT
    with pytest.raises(ConnectionRefusedError):
        g.connect()
    assert curl(g, "GET", "/healthz").status == 200
    assert curl(g, "POST", "/drain").json == {"sessions": 0, "over": "5s"}


def test_a_drain_is_planned_evenly_to_its_end_and_can_be_hastened(crowded):
    g, crowd = crowded
    curl(g, "POST", "/drain", {"over": "20s"})

    def planned():
        deadlines = [s["deadline"] for s in g.admin("GET", "/sessions?limit=1000").json["sessions"]]
        return all(each["reason"] == "shutdown" for each in deadlines) and deadlines

    left = sorted(deadline["in_ms"] for deadline in wait_until(planned))
    assert left[-1] <= 20_000
    assert left[-1] - left[-50] == pytest.approx(49 * 18_000 / COUNT, rel=0.4)
    curl(g, "POST", "/drain", {"over": "0s"})
    crowd.wait_ended(timeout=10)


@pytest.mark.threaded
def test_shed_closes_its_share_evenly_and_the_gateway_stays_ready(crowded):
    g, crowd = crowded
    asked = time.monotonic()
    answer = curl(g, "POST", "/shed", {"percent": 30, "over": "2s"})
    assert answer.json == {"sessions": 60, "over": "2s"}
    wait_until(lambda: len(crowd.alive()) <= COUNT - 60)
    assert_no_wave([member for member in crowd.members if member.ended], asked, 2)
    assert len(g.wait_events(60, "close", reason="shed")) == 60
    assert g.metric("idlegate_sessions") == COUNT - 60
    assert curl(g, "GET", "/readyz").status == 200
