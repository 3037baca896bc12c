"""What a stop or a crash does to messages that have not been delivered."""

import re
import signal
import time

import pytest
from harness import wait_until
from harness.messages import (
    Receiver,
    distinct,
    fill_log,
    numbered,
    publish,
    publishing,
    send_lines,
    wait_delivered,
)
from harness.presence import assert_complete


def of_boot(events, boot):
    return [event for event in distinct(events) if event["boot"] == boot]


@pytest.mark.threaded
@pytest.mark.parametrize("end, status", [("stop", 0), ("kill", -signal.SIGKILL)])
def test_messages_outlast_restarts_under_their_own_numbers(gateway, own, tmp_path, end, status):
    hook = own(Receiver(up=False))
    config = {**publishing(hook, tmp_path / "state", stdout={"types": "all"}), "drain": "1s"}
    printed = []
    for first in 0, 5000:
        g = gateway(config)
        publish(own(g.connect()), numbered(5000, first=first))
        printed += g.wait_events(5000, "message", boot=g.wait_event("start")["boot"])
        g.let_rest()
        assert getattr(g, end)() == status

    hook.up = True
    last = gateway(config)
    hook.wait_event("start", boot=last.wait_event("start")["boot"])
    assert [event for event in hook.taken if event["type"] == "message"] == printed
    boots = [event["boot"] for event in hook.taken if event["type"] == "start"]
    assert len(set(boots)) == 3
    assert hook.taken == [event for boot in boots for event in of_boot(hook.taken, boot)]
    for boot in boots:
        assert_complete(of_boot(hook.taken, boot))


@pytest.mark.heavy
def test_a_message_read_100_ms_before_a_crash_is_delivered(gateway, own, tmp_path):
    hook = own(Receiver(up=False))
    config, lines = publishing(hook, tmp_path / "state"), numbered(5)
    for line in lines:
        g = gateway(config)
        publish(own(g.connect()), [line])
        time.sleep(0.1)
        g.kill()
    hook.up = True
    gateway(config)
    hook.wait_event("message", text=lines[-1])
    assert hook.texts() == lines
    messages = [event for event in hook.taken if event["type"] == "message"]
    assert [event["seq"] for event in messages] == [3] * 5
    assert len({event["boot"] for event in messages}) == 5


def test_a_clean_restart_repeats_nothing(gateway, own, tmp_path):
    hook = own(Receiver())
    config, printed = publishing(hook, tmp_path / "state", stdout={"types": "all"}), []
    for turn in range(3):
        g = gateway(config)
        publish(own(g.connect()), numbered(100))
        assert g.stop() == 0
        printed += g.events()
    assert hook.taken == printed == distinct(printed)


def test_a_stop_that_loses_messages_says_how_many_and_fails(gateway, own):
    g = gateway({**publishing(own(Receiver(up=False))), "drain": "1s"})
    publish(own(g.connect()), numbered(5000))
    assert g.stop() == 1
    assert re.search(r"error.*\b5,?000 messages", g.log)


def test_at_a_stop_a_client_whose_bytes_are_left_unread_is_reset(gateway, own, tmp_path):
    hook = own(Receiver(up=False))
    config = {**publishing(hook, tmp_path / "state", max_size="8MiB"), "drain": "1s"}
    g = gateway(config)
    finished = own(g.connect())
    publish(finished, ["read"])
    senders = {own(fill_log(g)[0]): None}
    for size in 1, 100, 2000:
        sender = own(g.connect())
        senders[sender] = numbered(size)
        send_lines(sender, senders[sender])
    addresses = {sender: sender.address for sender in senders}
    g.wait_events(5, "open")
    assert g.stop() == 0
    for client in finished, *senders:
        client.read_to_end()
    assert finished.ending == "eof"

    hook.up = True
    hook.wait_event("start", boot=gateway(config).wait_event("start")["boot"])
    assert "read" in hook.texts()
    for sender, lines in senders.items():
        assert sender.ending == "reset" or hook.texts(address=addresses[sender]) == lines


@pytest.mark.threaded
def test_a_stop_uses_the_drain_to_read_paused_senders(gateway, own, any_state):
    hook = own(Receiver(up=False, delay=0.05))
    g = gateway({**publishing(hook, any_state, max_size="8MiB"), "drain": "25s"})
    own(fill_log(g)[0])
    senders, lines = [own(g.connect()) for _ in range(10)], numbered(2000)
    for sender in senders:
        send_lines(sender, lines)
    wait_until(
        lambda: not any(sender.unacknowledged() for sender in senders), "the lines to arrive"
    )
    g.wait_events(11, "open")
    addresses = [sender.address for sender in senders]
    g.signal(signal.SIGTERM)
    hook.up = True
    assert g.wait() == 0
    for sender, address in zip(senders, addresses):
        assert hook.texts(address=address) == lines
        assert (sender.read_to_end(), sender.ending) == (b"", "eof")


def test_a_sink_that_is_removed_holds_nothing_back(gateway, own, tmp_path):
    hook = own(Receiver(up=False))
    config = {**publishing(hook, tmp_path / "state", max_size="8MiB"), "drain": "1s"}
    g = gateway(config)
    own(fill_log(g)[0])
    assert g.stop() == 0
    g = gateway({**config, "events": {"max_size": "8MiB"}})
    with g.connect() as client:
        publish(client, numbered(200, 100_000))
        g.wait_events(200, "message", address=client.address)


def test_a_backlog_over_a_lowered_max_size_is_still_delivered(gateway, own, tmp_path):
    hook = own(Receiver(up=False))
    g = gateway({**publishing(hook, tmp_path / "state"), "drain": "1s"})
    lines = numbered(200, 100_000)
    publish(own(g.connect()), lines)
    assert g.stop() == 0
    g = gateway(publishing(hook, tmp_path / "state", max_size="8MiB"))
    hook.up = True
    wait_delivered(g)
    assert hook.texts() == lines
