"""Each sink gets the types of event that it asks for."""

import pytest
from harness.messages import Receiver, numbered, publish, publishing, send_lines

EVERY_TYPE = "start open online message message close offline".split()


def types_after_a_visit(gateway, hook, config):
    """What stdout and the webhook get."""
    g = gateway(config)
    with g.connect(1) as client:
        send_lines(client, ["ID ann", "hello"])
        g.wait_metric("idlegate_events_total", 2, type="message")
        assert g.stop() == 0
    return [[event["type"] for event in events] for events in (g.events(), hook.taken)]


def test_stdout_leaves_out_the_messages_that_the_webhook_takes(gateway, own):
    hook = own(Receiver())
    printed, posted = types_after_a_visit(gateway, hook, publishing(hook))
    assert printed == [kind for kind in EVERY_TYPE if kind != "message"]
    assert posted == EVERY_TYPE


def test_stdout_has_the_messages_that_the_webhook_leaves_out(gateway, own):
    hook = own(Receiver())
    config = publishing(hook)
    config["events"]["webhook"]["types"] = ["online", "offline"]
    assert types_after_a_visit(gateway, hook, config) == [EVERY_TYPE, ["online", "offline"]]


def test_stdout_prints_only_what_it_lists(gateway, own):
    hook = own(Receiver())
    config = publishing(hook, stdout={"types": ["message", "close"]})
    assert types_after_a_visit(gateway, hook, config) == [
        ["message", "message", "close"],
        EVERY_TYPE,
    ]


def test_a_webhook_that_takes_no_messages_holds_no_sender_back(gateway, own):
    hook = own(Receiver(up=False))
    config = publishing(hook)
    config["events"]["webhook"]["types"] = "close"
    g = gateway(config)
    with g.connect() as client:
        send_lines(client, ["m" * 100_000] * 500)
    g.wait_event("close")
    assert len(g.events("message")) == 500
    hook.up = True
    hook.wait_event("close")
    assert {event["type"] for event in hook.taken} <= {"gap", "close"}


def taking(hook, state, types):
    config = {**publishing(hook, state), "drain": "100ms"}
    config["events"]["webhook"]["types"] = types
    return config


@pytest.mark.parametrize("types, skipped", [(["start", "message"], 0), (["start"], 20)])
def test_a_restart_with_fewer_types_says_what_it_skips(gateway, own, tmp_path, types, skipped):
    hook = own(Receiver(up=False))
    g = gateway(taking(hook, tmp_path / "state", ["start", "message"]))
    publish(own(g.connect()), numbered(20))
    assert g.stop() == 0

    hook.up = True
    g = gateway(taking(hook, tmp_path / "state", types))
    hook.wait_event("start", boot=g.wait_event("start")["boot"])
    publish(own(g.connect()), ["new"])
    g.wait_metric("idlegate_events_total", 1, type="message")
    assert g.metric("idlegate_sink_dropped_total", sink="webhook") == skipped
    assert g.stop() == 0
    for line in "webhook no longer takes events of type message,", "webhook skipped 20 waiting":
        assert len(g.logged(line)) == (1 if skipped else 0)


def test_a_takeover_with_fewer_types_says_what_it_skips(succession, own, any_state):
    hook = own(Receiver(up=False))
    old = succession.next(taking(hook, any_state, ["message"]))
    publish(own(old.connect()), numbered(20))
    old.wait_metric("idlegate_events_total", 20, type="message")
    new = succession.next(taking(hook, any_state, ["close"]))
    hook.up = True
    new.wait_log("webhook skipped 20 waiting")
