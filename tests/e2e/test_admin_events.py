"""GET /events: order, replay, gaps and slow readers."""

import itertools

import pytest
from harness import wait_until
from harness.admin_api import DEVICES, EventStream, curl, join

TALKERS = {**DEVICES, "messages": "event"}


@pytest.mark.threaded
def test_fifty_streams_each_get_what_stdout_gets(gateway, own):
    g = gateway({"listeners": [TALKERS]})
    streams = [own(EventStream(g)) for _ in range(50)]
    with join(g, "a") as client:
        client.send("".join(f"message {number}\n" for number in range(200)))
        client.send_line("x" * 100_000)
    g.wait_event("close")
    g.wait_event("offline")
    expected = g.events()[1:]
    for stream in streams:
        assert stream.until(seq=expected[-1]["seq"]) == expected


def test_a_stream_resumes_after_its_last_id(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    first = own(EventStream(g))
    own(join(g, "a"))
    seen = first.until(type="online")
    own(join(g, "b"))

    def replayed(last_event_id):
        return own(EventStream(g, last_event_id)).until(type="online", identity="b")

    g.wait_event("online", identity="b")
    everything = g.events()
    assert everything[:1] + seen + replayed(first.last_id) == everything
    assert replayed(seen[-1]["seq"]) == replayed(first.last_id)
    # The ids of an earlier boot start over, with `start`.
    assert replayed(0) == replayed("00000000:2") == replayed(10**9) == everything


def test_a_snapshot_and_its_events_miss_nobody(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    own(join(g, "early"))
    snapshot = curl(g, "GET", "/presence").json
    own(join(g, "late"))
    stream = own(EventStream(g, f"{snapshot['boot']}:{snapshot['seq']}"))
    assert [record["identity"] for record in snapshot["identities"]] == ["early"]
    assert stream.until(type="online")[-1]["identity"] == "late"


def test_a_slow_reader_gets_a_gap_and_slows_nobody(gateway, own):
    g = gateway({"events": {"stdout": False}, "listeners": [TALKERS]})
    slow, quick = own(EventStream(g, receive_buffer=4096)), own(EventStream(g))
    client = own(g.connect())
    client.send_line("ID a")
    heard = []
    for batch in range(60):  # 48 MB, which is more than a log in memory holds.
        client.send(f"{'x' * 8000}\n" * 99 + f"end {batch}\n")
        heard += quick.until(text=f"end {batch}")
    assert [event["seq"] for event in heard] == list(range(2, len(heard) + 2))

    events = slow.until(text="end 59")
    covered = [
        range(event["from"], event["to"] + 1) if event["type"] == "gap" else [event["seq"]]
        for event in events
    ]
    assert list(itertools.chain(*covered)) == [event["seq"] for event in heard]
    gaps = sum(event["type"] == "gap" for event in events)
    assert g.metric("idlegate_admin_event_gaps_total") == gaps > 0


def test_streams_are_limited_and_a_reader_that_leaves_frees_its_place(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    streams = [own(EventStream(g)) for _ in range(96)]
    assert curl(g, "GET", "/events").status == 429
    streams.pop().close()
    wait_until(lambda: g.metric("idlegate_admin_event_streams") == 95)
    assert own(EventStream(g)).response.status == 200


def test_at_shutdown_a_stream_gets_the_last_close_and_a_clean_end(gateway, own):
    g = gateway({"listeners": [DEVICES]})
    own(join(g, "a"))
    stream = own(EventStream(g, 0))
    assert g.stop() == 0
    assert list(stream) == g.events()
    assert g.events("close", reason="shutdown")
