"""The webhook."""

import base64
import hmac
import threading
import time

import pytest
from harness import PATIENCE, wait_until
from harness.hooks import Answer, Hook
from harness.presence import assert_complete, named_listener, sign_in

KEY = bytes(range(32))


def posting_to(hook, messages="echo", stdout=True, **webhook):
    events = {"stdout": stdout, "history": 0, "webhook": {"url": hook.url, **webhook}}
    return {"listeners": [named_listener(messages)], "events": events, "state": "off"}


@pytest.mark.parametrize(
    "secret, key", [("whsec_" + base64.b64encode(KEY).decode(), KEY), ("plain", b"plain")]
)
def test_batches_are_signed_and_flushed_at_shutdown(gateway, own, secret, key):
    hook = own(Hook())
    g = gateway(posting_to(hook, secret=secret))
    with sign_in(g, "ann"):
        assert g.stop() == 0
    assert [event["type"] for event in g.events()] == "start open online close offline".split()
    assert hook.events() == g.events()
    for request in hook.requests:
        timestamp = request.headers["webhook-timestamp"]
        content = f"{request.headers['webhook-id']}.{timestamp}.".encode() + request.body
        signature = base64.b64encode(hmac.digest(key, content, "sha256")).decode()
        assert request.headers["webhook-signature"] == f"v1,{signature}"
        assert abs(int(timestamp) - time.time()) < 300


def test_https_is_verified(gateway, own, certs):
    hook = own(Hook(tls=certs.server_context()))
    gateway(posting_to(hook)).wait_log("webhook failed.*certificate")
    assert not hook.requests
    g = gateway(posting_to(hook), env={"SSL_CERT_FILE": str(certs.ca)})
    wait_until(lambda: hook.events() == [g.wait_event("start")])


def test_a_receiver_that_fails_for_a_while_gets_everything_in_order(gateway, own):
    failures = [Answer(500), Answer(429, headers={"Retry-After": "2"}), Answer(301)]
    hook = own(Hook(lambda _: failures.pop(0) if failures else Answer(202)))
    g = gateway(posting_to(hook))
    for index in range(20):
        sign_in(g, index).close()
    g.wait_events(81)
    wait_until(lambda: hook.events() == g.events())
    tries = hook.requests[:4]
    assert len({(request.headers["webhook-id"], request.body) for request in tries}) == 1
    assert tries[1].arrived - tries[0].arrived >= 0.125
    assert tries[2].arrived - tries[1].arrived >= 2
    assert g.metric("idlegate_sink_failures_total", sink="webhook") == 3


def test_batches_shrink_to_what_the_receiver_takes(gateway, own):
    hook = own(Hook(lambda _: Answer(503)))
    g = gateway(posting_to(hook))
    for index in range(50):
        sign_in(g, index).close()
    g.wait_events(201)
    hook.answer = lambda request: Answer(413 if len(request.body) > 5000 else 200)
    wait_until(lambda: hook.events() == g.events())


def test_an_outage_longer_than_the_log_gives_a_gap(gateway, own):
    back = threading.Event()
    hook = own(Hook(lambda _: Answer(200 if back.wait(10) else 503)))
    # Each event carries the node's name, which makes the log quick to fill.
    config = posting_to(hook, stdout=False)
    g = gateway({**config, "node": "n" * 20000})
    for index in range(500):
        sign_in(g, index).close()
    wait_until(lambda: g.metric("idlegate_events_total") == 2001)
    back.set()
    wait_until(lambda: g.metric("idlegate_sink_queued_events") == 0)
    (gap,) = hook.events("gap")
    assert gap["to"] - gap["from"] + 1 == g.metric("idlegate_sink_dropped_total", sink="webhook")
    assert hook.events()[-1]["seq"] == 2001
    assert_complete(hook.events())


@pytest.mark.threaded
def test_a_full_webhook_pauses_senders_and_closes_nobody(gateway, own):
    back = threading.Event()
    hook = own(Hook(lambda _: Answer(200 if back.wait(10) else 503)))
    config = posting_to(hook, "event", stdout=False)
    config["listeners"][0]["timeouts"] = {"heartbeat": "1s", "write": "1s"}
    g = gateway(config)
    lines = [f"{index} " + "m" * 100000 for index in range(400)]
    stream = "\n".join(["ID ann", *lines, ""]).encode()
    with g.connect() as client:
        sender = threading.Thread(target=client.send, args=(stream,))
        sender.start()
        wait_until(lambda: g.metric("idlegate_messages_paused"))
        time.sleep(2.5)
        assert g.metric("idlegate_events_total", type="close") == 0
        assert g.metric("idlegate_events_total", type="message") < len(lines)
        back.set()
        sender.join()
    wait_until(lambda: g.metric("idlegate_events_total", type="close"))
    wait_until(lambda: g.metric("idlegate_sink_queued_events") == 0)
    assert [event["text"] for event in hook.events("message")][1:] == lines


def test_an_unread_stdout_gets_a_gap_while_the_webhook_gets_every_message(gateway, own):
    hook = own(Hook())
    g = gateway(posting_to(hook, "event", {"types": "all"}), unread=["stdout"])
    with g.connect() as client:
        client.send("ID ann\n" + ("m" * 100000 + "\n") * 400)
    wait_until(lambda: g.metric("idlegate_sink_delivered_total", sink="webhook") == 406)
    assert len(hook.events("message")) == 401
    g.stdout.resume()
    g.wait_event(seq=406)
    (gap,) = g.events("gap")
    assert gap["to"] - gap["from"] + 1 == g.metric("idlegate_sink_dropped_total", sink="stdout")
    assert_complete(g.events())


def test_a_takeover_neither_loses_nor_repeats_a_batch(gateway, own, tmp_path):
    hook = own(Hook(lambda _: Answer(503)))
    config = {**posting_to(hook), "handoff": tmp_path / "handoff"}
    old = gateway(config)
    with sign_in(old, "ann"):
        old.wait_event("online")
        new = gateway(config, arguments=["--takeover"])
        assert old.wait() == 0
        hook.answer = lambda _: Answer()
    new.wait_events(2)
    wait_until(lambda: hook.events() == old.events() + new.events())
    assert hook.accepted[0].headers["webhook-id"] == hook.requests[0].headers["webhook-id"]
    assert_complete(hook.events())


def test_a_hung_receiver_does_not_hold_up_the_exit(gateway, own):
    release = threading.Event()
    hook = own(Hook(lambda _: release.wait(2 * PATIENCE) and Answer()))
    g = gateway({**posting_to(hook), "drain": "500ms"})
    assert g.stop() == 0
    assert g.logged("events that webhook has not taken")
    release.set()
