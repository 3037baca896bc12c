"""An event that the receiver will not take is set aside, and holds up no other."""

import json

import pytest
from harness import run_cli, wait_until
from harness.hooks import Answer, Hook
from harness.messages import distinct, numbered, publish, publishing, wait_delivered
from harness.presence import assert_complete


def refusing(status):
    return lambda request: Answer(status if b"poison" in request.body else 200)


def texts(events):
    return [event["text"] for event in events if event["type"] == "message"]


def wait_text(hook, text):
    wait_until(lambda: text in texts(hook.events()), f"the message {text}")


def undelivered(g):
    listed = g.admin("GET", "/events/undelivered").text
    printed = run_cli("events", "--undelivered", "--json", "--admin", g.admin_address)
    assert (printed.returncode, printed.stdout) == (0, listed), printed.stderr
    return [json.loads(line) for line in listed.splitlines()]


@pytest.mark.parametrize("status", [400, 413, 500])
def test_one_refused_event_gives_a_gap_and_batches_grow_back(gateway, own, any_state, status):
    hook = own(Hook(refusing(status)))
    g = gateway(publishing(hook, any_state))
    client, lines = own(g.connect()), numbered(100)
    publish(client, [*lines[:50], "poison", *lines[50:]])
    wait_text(hook, lines[-1])
    wait_delivered(g)

    events = distinct(hook.events())
    assert texts(events) == lines
    assert_complete(events)
    (gap,), (aside,) = hook.events("gap"), undelivered(g)
    assert (aside["text"], aside["seq"], aside["seq"]) == ("poison", gap["from"], gap["to"])
    assert g.metric("idlegate_sink_set_aside_total", sink="webhook") == 1
    assert len(g.logged("set aside|sets aside")) == 1 and "poison" not in g.log

    before, more = len(hook.accepted), numbered(5000, first=100)
    publish(client, more)
    wait_text(hook, more[-1])
    assert max(len(request.json) for request in hook.accepted[before:]) >= 100


@pytest.mark.parametrize("status", [400, 500])
def test_a_run_of_refused_events_is_set_aside_without_a_wait_for_each(gateway, own, status):
    hook = own(Hook(refusing(status)))
    g = gateway(publishing(hook))
    # With a back-off for each, these would take longer than the test waits.
    poisons = [f"poison {number}" for number in range(30)]
    publish(own(g.connect()), ["before", *poisons, "after"])
    wait_text(hook, "after")
    wait_delivered(g)
    assert texts(distinct(hook.events())) == ["before", "after"]
    assert texts(undelivered(g)) == poisons
    events = distinct(hook.events())
    if status == 500:
        # The last message was the probe, and so overtook those that were refused.
        events.sort(key=lambda event: event.get("seq") or event["from"])
    assert_complete(events)


def test_what_was_set_aside_outlasts_a_restart(gateway, own, tmp_path):
    hook = own(Hook(refusing(400)))
    config = publishing(hook, tmp_path / "state")
    g = gateway(config)
    publish(own(g.connect()), ["poison", "after"])
    wait_text(hook, "after")
    assert g.stop() == 0
    assert texts(undelivered(gateway(config))) == ["poison"]


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_receiver_that_refuses_everything_loses_nothing(gateway, own, status):
    hook = own(Hook())
    g = gateway(publishing(hook))
    wait_until(hook.events, "the first event")
    hook.answer = lambda _: Answer(status)
    lines = numbered(4)
    publish(own(g.connect()), lines)
    g.wait_metric("idlegate_sink_failures_total", 6, sink="webhook")
    hook.answer = lambda _: Answer()
    wait_delivered(g)
    assert texts(hook.events()) == lines
    assert_complete(hook.events())
    assert undelivered(g) == hook.events("gap") == []


class Deduplicating:
    """Answers a batch that is all repeats with `repeat`, and any other as `new` says."""

    def __init__(self, repeat, new):
        self.repeat, self.new, self.seen = repeat, new, set()

    def __call__(self, request):
        keys = {(event["boot"], event.get("seq"), event.get("to")) for event in request.json}
        if keys <= self.seen:
            return Answer(self.repeat)
        answer = self.new(request)
        if answer.status == 200:
            self.seen |= keys
        return answer


@pytest.mark.parametrize("status", [400, 500])
def test_a_receiver_that_fails_during_a_run_loses_nothing_more(gateway, own, status):
    hook = own(Hook(refusing(status)))
    g = gateway(publishing(hook))
    client = own(g.connect())
    publish(client, ["before", "poison", "after"])
    wait_text(hook, "after")
    hook.answer = lambda _: Answer(status)
    requests, lines = len(hook.requests), numbered(4)
    publish(client, lines)
    wait_until(lambda: len(hook.requests) >= requests + 8, "several probes")
    hook.answer = refusing(status)
    wait_delivered(g)
    assert texts(distinct(hook.events())) == ["before", "after", *lines]
    assert texts(undelivered(g)) == ["poison"]
    # The fourth request was the probe, and its refusal brought the back-off back.
    probe, retry = hook.requests[requests + 3], hook.requests[requests + 4]
    assert retry.arrived - probe.arrived >= 0.125


def test_a_receiver_that_accepts_only_repeats_loses_nothing(gateway, own):
    receiver = Deduplicating(200, refusing(500))
    hook = own(Hook(receiver))
    g = gateway(publishing(hook))
    client, lines = own(g.connect()), numbered(3)
    publish(client, lines[:1])
    wait_text(hook, lines[0])
    receiver.new = lambda _: Answer(500)
    publish(client, lines[1:])
    wait_until(lambda: any(b'"gap"' in request.body for request in hook.requests), "the last probe")
    receiver.new = refusing(500)
    wait_delivered(g)
    assert texts(distinct(hook.events())) == lines
    assert undelivered(g) == hook.events("gap") == []


@pytest.mark.parametrize("status", [400, 500])
def test_after_a_takeover_probes_keep_the_order(succession, own, status):
    hook = own(Hook(Deduplicating(409, refusing(status))))
    client = own(succession.next(publishing(hook)).connect())
    publish(client, ["before"])
    wait_text(hook, "before")
    succession.replace()
    lines = numbered(9)
    publish(client, ["poison", *lines[:4], "poison", *lines[4:]])
    wait_until(lambda: lines[-1] in texts(hook.events()), "the last message", 90)
    assert texts(hook.events()) == ["before", *lines]
    assert_complete(hook.events())
